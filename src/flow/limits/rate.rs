//! A queue's rate limit. All of it happens under the claim lock.
//!
//! Updating one row would hold its lock until commit. So a claim appends the token bucket's new level,
//! and the next reads the newest, committed or not.

use std::cell::RefCell;

use super::token_bucket::{Level, Rate};
use crate::job::queue::PerQueue;
use crate::job::sequence::Sequence;
use crate::job::settings::Settings;
use crate::pg::spi::Snapshot::{Dirty, Latest};
use crate::pg::spi::statements;
use crate::shared::queue_key::QueueKey;
use crate::time::Time;

statements! {
    NEWEST = "SELECT at, spent FROM queue_ext.rate WHERE queue = $1 ORDER BY seq DESC LIMIT 1";
    APPEND = "
        WITH superseded AS (
            DELETE FROM queue_ext.rate WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM queue_ext.rate WHERE queue = $1 AND seq >= $2 FOR UPDATE SKIP LOCKED))
        )
        INSERT INTO queue_ext.rate (queue, seq, at, spent)
        VALUES ($1, $3, $4, $5)";
}

thread_local! {
    /// This connection's last row for each queue: its next append deletes the rows from there on.
    static LAST_ROW: RefCell<PerQueue<i64>> = const { RefCell::new(PerQueue::new()) };
}

pub struct RateLimit {
    queue: QueueKey,
    rate: Rate,
    level: Level,
}

impl RateLimit {
    /// `None` if the queue has none.
    pub fn read(queue: &QueueKey, settings: &Settings, now: Time) -> Option<Self> {
        let rate = Rate { limit: settings.rate_limit?, period: settings.rate_period };
        let newest =
            NEWEST.first(Dirty, &[&queue.name], |row| Level { at: row.get(), spent: row.get() });
        let level = rate.refilled(newest.unwrap_or(Level::FULL), now);
        Some(Self { queue: queue.clone(), rate, level })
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
        let seq = Sequence::Limit.take(1);
        APPEND.run(Latest, &[&self.queue.name, &from, &seq, &self.level.at, &spent]);
        LAST_ROW.with_borrow_mut(|rows| rows.put(&self.queue, seq));
    }
}
