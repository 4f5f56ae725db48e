//! A queue's rate limit. All of it happens inside the gate.
//!
//! Updating one row would hold its lock until commit. So a claim appends the bucket's new level,
//! and the next reads the newest, committed or not.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::pg::spi::Snapshot::{Dirty, Latest};
use crate::pg::spi::statements;
use crate::shared::queue_key::QueueKey;
use crate::time::Time;
use crate::token_bucket::{Level, Rate};

statements! {
    NEWEST = "SELECT at, spent FROM queue_ext.rate WHERE queue = $1 ORDER BY seq DESC LIMIT 1";
    APPEND = "
        WITH superseded AS (
            DELETE FROM queue_ext.rate WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM queue_ext.rate WHERE queue = $1 AND seq >= $2 FOR UPDATE SKIP LOCKED))
        )
        INSERT INTO queue_ext.rate (queue, seq, at, spent)
        VALUES ($1, nextval('queue_ext.limit_seq'), $3, $4)
        RETURNING seq";
}

const MOST_REMEMBERED: usize = 1024;

thread_local! {
    /// This connection's last row for each queue: where its next tidying starts.
    static LAST_ROW: RefCell<BTreeMap<QueueKey, i64>> = const { RefCell::new(BTreeMap::new()) };
}

pub struct Bucket {
    queue: QueueKey,
    rate: Rate,
    level: Level,
}

impl Bucket {
    pub fn read(queue: &QueueKey, rate: Rate, now: Time) -> Self {
        let newest =
            NEWEST.first(Dirty, &[&queue.name], |row| Level { at: row.get(), spent: row.get() });
        Self {
            queue: queue.clone(),
            rate,
            level: rate.refilled(newest.unwrap_or(Level::FULL), now),
        }
    }

    pub fn available(&self) -> usize {
        self.rate.available(self.level)
    }

    pub fn next_token(&self) -> Time {
        self.rate.next_token(self.level)
    }

    pub fn spend(&self, tokens: usize) {
        let from = LAST_ROW.with_borrow(|rows| rows.get(&self.queue).copied()).unwrap_or(0);
        let spent = self.level.spent + tokens as f64;
        let seq =
            APPEND.one(Latest, &[&self.queue.name, &from, &self.level.at, &spent], |row| row.get());
        LAST_ROW.with_borrow_mut(|rows| {
            if rows.len() >= MOST_REMEMBERED {
                rows.clear();
            }
            rows.insert(self.queue.clone(), seq);
        });
    }
}
