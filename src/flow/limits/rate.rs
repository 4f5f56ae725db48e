//! A queue's rate limit. All of it happens under the claim lock.
//!
//! Updating one row would hold its lock until commit. So a claim appends the token bucket's new level,
//! and the next reads the newest, committed or not.
//!
//! Tokens come back by the monotonic clock. Only for a level that an earlier run of the server wrote
//! is there nothing but the wall clock to go by.

use std::cell::RefCell;

use super::token_bucket::{Level, Rate};
use crate::job::queue::PerQueue;
use crate::job::sequence::Sequence;
use crate::job::settings::Settings;
use crate::pg::clock::Uptime;
use crate::pg::spi::Snapshot::{Dirty, Latest};
use crate::pg::spi::statements;
use crate::shared;
use crate::shared::queue_key::QueueKey;
use crate::time::Time;

statements! {
    NEWEST = "
        SELECT seq, at, spent, server_start, uptime FROM queue_ext.rate WHERE queue = $1
        ORDER BY seq DESC LIMIT 1";
    APPEND = "
        WITH superseded AS (
            DELETE FROM queue_ext.rate WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM queue_ext.rate WHERE queue = $1 AND seq >= $2 FOR UPDATE SKIP LOCKED))
        )
        INSERT INTO queue_ext.rate (queue, seq, at, spent, server_start, uptime)
        VALUES ($1, $3, $4, $5, $6, $7)";
}

/// A claim deletes no row that is further behind, where there may be any number of dead ones.
const LOOK_BACK: i64 = 64;

thread_local! {
    /// This connection's last row for each queue: its next append deletes the rows from there on.
    static LAST_ROW: RefCell<PerQueue<i64>> = const { RefCell::new(PerQueue::new()) };
}

pub struct RateLimit {
    queue: QueueKey,
    rate: Rate,
    level: Level,
    uptime: Uptime,
    newest_seq: i64,
    /// The wall clock was set back, so tokens count from now, and not from when it has caught up.
    pub has_started_afresh: bool,
}

impl RateLimit {
    /// `None` if the queue has none.
    pub fn read(queue: &QueueKey, settings: &Settings, now: Time) -> Option<Self> {
        let rate = Rate { limit: settings.rate_limit?, period: settings.rate_period };
        let uptime = Uptime::now();
        let mut newest_seq = 0;
        let newest = NEWEST.first(Dirty, &[&queue.name], |row| {
            let (at, spent): (Time, f64);
            (newest_seq, at, spent) = (row.get(), row.get(), row.get());
            let (server_start, micros): (Option<Time>, Option<i64>) = (row.get(), row.get());
            let age = server_start
                .zip(micros)
                .and_then(|(server_start, micros)| uptime.since(Uptime { server_start, micros }));
            Level { at: age.map_or(at, |age| now - age), spent }
        });
        let newest = newest.unwrap_or(Level::FULL);
        let (level, has_started_afresh) = (rate.refilled(newest, now), newest.at > now);
        let limit =
            Self { queue: queue.clone(), rate, level, uptime, newest_seq, has_started_afresh };
        if has_started_afresh {
            limit.spend(0);
        }
        Some(limit)
    }

    pub fn available(&self) -> usize {
        self.rate.available(self.level)
    }

    pub fn next_token(&self) -> Time {
        self.rate.next_token(self.level)
    }

    pub fn spend(&self, tokens: usize) {
        let from = LAST_ROW.with_borrow(|rows| rows.get(&self.queue).copied()).unwrap_or(0);
        // Without a worker to tidy up, it goes back all the way.
        let from = if shared::exists() { from.max(self.newest_seq - LOOK_BACK) } else { from };
        let spent = self.level.spent + tokens as f64;
        let (name, seq, at) = (&self.queue.name, Sequence::Limit.take(1), self.level.at);
        let Uptime { server_start, micros } = self.uptime;
        APPEND.run(Latest, &[name, &from, &seq, &at, &spent, &server_start, &micros]);
        LAST_ROW.with_borrow_mut(|rows| rows.put(&self.queue, seq));
    }
}
