//! The rate limit of a queue or of a group. Tokens are spent under the claim lock, or the group's rate lock.
//!
//! Updating one row would hold its lock until commit. So a claim appends the token bucket's new level,
//! and the next reads the newest, committed or not.
//!
//! Tokens come back by the monotonic clock. Only for a level that an earlier run of the server wrote
//! is there nothing but the wall clock to go by.

use std::cell::RefCell;

use super::token_bucket::{Level, Rate};
use crate::job::group_rules::GroupRules;
use crate::job::queue::PerQueue;
use crate::job::sequence::Sequence;
use crate::job::settings::Settings;
use crate::pg::clock::Uptime;
use crate::pg::spi::Snapshot::{Dirty, Latest};
use crate::pg::spi::statements;
use crate::shared;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Time;

statements! {
    NEWEST = "
        SELECT seq, at, spent, server_start, uptime FROM queue_ext.rate
        WHERE queue = $1 AND group_key = $2 ORDER BY seq DESC LIMIT 1";
    APPEND = "
        WITH superseded AS (
            DELETE FROM queue_ext.rate WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM queue_ext.rate WHERE queue = $1 AND group_key = $2 AND seq >= $3
                FOR UPDATE SKIP LOCKED))
        )
        INSERT INTO queue_ext.rate (queue, group_key, seq, at, spent, server_start, uptime)
        VALUES ($1, $2, $4, $5, $6, $7, $8)";
}

/// A claim deletes no row that is further behind, where there may be any number of dead ones.
const LOOK_BACK: i64 = 64;

thread_local! {
    /// This connection's last row for each queue's own limit: its next append deletes the rows from there on.
    static LAST_ROW: RefCell<PerQueue<i64>> = const { RefCell::new(PerQueue::new()) };
}

pub struct RateLimit {
    queue: QueueKey,
    /// Empty for the queue's own limit.
    group: Text,
    pub rate: Rate,
    pub level: Level,
    pub last_spent_at: Time,
    uptime: Uptime,
    newest_seq: i64,
    /// The wall clock was set back. Spending no token then has them count from now, and not from when it
    /// has caught up.
    pub is_from_the_future: bool,
}

impl RateLimit {
    /// `None` if the queue has none.
    pub fn of_queue(queue: &QueueKey, settings: &Settings, now: Time) -> Option<Self> {
        let rate = Rate { limit: settings.rate_limit?, period: settings.rate_period };
        Some(Self::read(queue, Text::default(), rate, now))
    }

    pub fn of_group(queue: &QueueKey, group: &Text, rules: &GroupRules, now: Time) -> Option<Self> {
        let rate = Rate { limit: rules.rate_limit?, period: rules.rate_period.duration() };
        Some(Self::read(queue, group.clone(), rate, now))
    }

    fn read(queue: &QueueKey, group: Text, rate: Rate, now: Time) -> Self {
        let uptime = Uptime::now();
        let mut newest_seq = 0;
        let newest = NEWEST.first(Dirty, &[&queue.name, &group], |row| {
            let (at, spent): (Time, f64);
            (newest_seq, at, spent) = (row.get(), row.get(), row.get());
            let (server_start, micros): (Option<Time>, Option<i64>) = (row.get(), row.get());
            let age = server_start
                .zip(micros)
                .and_then(|(server_start, micros)| uptime.since(Uptime { server_start, micros }));
            Level { at: age.map_or(at, |age| now - age), spent }
        });
        let newest = newest.unwrap_or(Level::FULL);
        let (level, is_from_the_future) = (rate.refilled(newest, now), newest.at > now);
        let (queue, last_spent_at) = (queue.clone(), newest.at);
        Self { queue, group, rate, level, last_spent_at, uptime, newest_seq, is_from_the_future }
    }

    pub fn available(&self) -> usize {
        self.rate.available(self.level)
    }

    pub fn next_token(&self) -> Time {
        self.rate.next_token(self.level)
    }

    pub fn spend(&self, tokens: usize) {
        let is_queues_own = self.group.is_empty();
        let last_row = LAST_ROW.with_borrow(|rows| rows.get(&self.queue).copied());
        let from = last_row.filter(|_| is_queues_own).unwrap_or(0);
        // Without a worker to tidy up, it goes back all the way.
        let from = if shared::exists() { from.max(self.newest_seq - LOOK_BACK) } else { from };
        let spent = self.level.spent + tokens as f64;
        let (name, seq, at) = (&self.queue.name, Sequence::Limit.take(1), self.level.at);
        let Uptime { server_start, micros } = self.uptime;
        APPEND.run(Latest, &[name, &self.group, &from, &seq, &at, &spent, &server_start, &micros]);
        if is_queues_own {
            LAST_ROW.with_borrow_mut(|rows| rows.put(&self.queue, seq));
        }
    }
}
