//! Asking about work without changing it: one job's outcome, and a queue's depth.

use crate::job::{Job, LEASE_EXPIRED, State, lane_sql, settings};
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Transaction, statements};
use crate::pg::varlena::{Json, LazyText};
use crate::shared::queue_key::QueueKey;

statements! {
    OUTCOME = "SELECT", Job::columns(), ", result, errors -> -1 ->> 'error' FROM queue_ext.job WHERE id = $1";
    COUNT_READY = "
        SELECT count(*) FROM (
            SELECT FROM queue_ext.job
            WHERE due_at <= $2 AND", lane_sql::in_queue(), "AND shelf <> 's'
              AND (lease_until IS NULL OR lease_until <= $2 AND attempt < coalesce(max_attempts, $3))
            LIMIT $4
        ) ready";
}

/// The row of `queue_result`.
pub struct Outcome<'a> {
    pub state: &'static str,
    pub is_final: bool,
    pub result: Option<Json<'a>>,
    pub error: Option<&'a [u8]>,
}

pub fn outcome<T>(id: i64, mut use_it: impl FnMut(Outcome) -> T) -> T {
    let found = OUTCOME.first(Transaction, &[&id], |row| {
        let job = Job::read(row);
        let (state, result) = (job.state(clock::now()), row.get());
        let error = match state {
            State::Ready if job.has_lease() => Some(LEASE_EXPIRED.as_bytes()),
            _ => row.get::<Option<LazyText>>().map(LazyText::bytes),
        };
        use_it(Outcome { state: state.name(), is_final: job.shelf.is_finished(), result, error })
    });
    found.unwrap_or_else(|| {
        use_it(Outcome { state: "gone", is_final: true, result: None, error: None })
    })
}

pub fn depth(queue: &QueueKey, at_most: Option<i64>) -> i64 {
    let (now, max_attempts) = (clock::now(), settings::of(queue).max_attempts);
    COUNT_READY.one(Transaction, &[&queue.name, &now, &max_attempts, &at_most], |row| row.get())
}
