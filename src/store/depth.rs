//! Counting a queue's ready jobs.

use super::job::in_its_lanes;
use super::settings;
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Transaction, statements};
use crate::shared::queue_key::QueueKey;

statements! {
    COUNT = "
        SELECT count(*) FROM (
            SELECT FROM queue_ext.job
            WHERE due_at <= $2 AND", in_its_lanes!(), "AND shelf <> 's'
              AND (lease_until IS NULL OR lease_until <= $2 AND attempt < coalesce(max_attempts, $3))
            LIMIT $4
        ) ready";
}

pub fn depth(queue: &QueueKey, at_most: Option<i64>) -> i64 {
    let max_attempts = settings::of(queue).max_attempts;
    COUNT.one(Transaction, &[&queue.name, &clock::now(), &max_attempts, &at_most], |row| row.get())
}
