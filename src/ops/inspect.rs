//! Asking about work without changing it: one job's outcome, and a queue's depth.

use std::ops::ControlFlow::{Break, Continue};

use super::claim::Candidate;
use crate::flow::outside;
use crate::job::lane_sql::span_scan;
use crate::job::{Job, LEASE_EXPIRED, State, lane_sql, settings};
use crate::pg::spi::{Snapshot::Transaction, statements};
use crate::pg::varlena::{Json, LazyText};
use crate::pg::{clock, xact};
use crate::scope::Scope;
use crate::shared::lane::{Key, LaneId, Span};
use crate::shared::queue_key::QueueKey;
use crate::time::Time;
use crate::txn::{prepared, scan};

span_scan!(WAITING = Candidate::columns(), "shelf <> 's'");

statements! {
    /// A transaction that has changed a newer version than its snapshot's may see both that and its own.
    OUTCOME = "SELECT", Job::columns(), ", result, errors -> -1 ->> 'error' FROM queue_ext.job WHERE id = $1
        ORDER BY age(xmin) LIMIT 1";
    COUNT_READY = "
        SELECT count(*) FROM (
            SELECT FROM queue_ext.job
            WHERE due_at <= $2 AND", lane_sql::in_queue(), "AND shelf <> 's'
              AND (expires_at IS NULL OR expires_at > $2)
              AND (lease_until IS NULL OR lease_until <= $2 AND attempt < coalesce(max_attempts, $3)
                                          AND (lease_until < started_at + timeout) IS NOT FALSE)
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

pub fn outcome<T>(id: i64, scope: &Scope, mut use_it: impl FnMut(Outcome) -> T) -> T {
    let found = OUTCOME.first(Transaction, &[&id], |row| {
        let job = Some(Job::read(row)).filter(|job| job.is_in(scope))?;
        let (state, result) = (job.state(clock::now()), row.get());
        let error = match state {
            State::Ready if job.has_lease() => Some(LEASE_EXPIRED.as_bytes()),
            _ => row.get::<Option<LazyText>>().map(LazyText::bytes),
        };
        Some(use_it(Outcome {
            state: state.name(),
            is_final: job.shelf.is_finished(),
            result,
            error,
        }))
    });
    found.flatten().unwrap_or_else(|| {
        use_it(Outcome { state: "gone", is_final: true, result: None, error: None })
    })
}

/// The lanes leave out a job that a claim has passed because an open transaction has it locked.
pub fn depth(queue: &QueueKey, at_most: Option<i64>) -> i64 {
    prepared::resolve();
    let (now, max_attempts) = (clock::now(), settings::of(queue).max_attempts);
    let from_index = || {
        COUNT_READY.one(Transaction, &[&queue.name, &now, &max_attempts, &at_most], |row| row.get())
    };
    // The lanes may have passed jobs that an old snapshot sees, and nobody tells them of the changes
    // that a subscription applies.
    let trusts_lanes = xact::is_read_committed() && !outside::is_on_hold();
    let from_lanes = || count_in_lanes(queue, at_most.unwrap_or(i64::MAX), max_attempts, now);
    trusts_lanes.then(from_lanes).flatten().unwrap_or_else(from_index)
}

/// `None` unless shared memory knows where the queue's jobs are.
fn count_in_lanes(queue: &QueueKey, at_most: i64, usual_attempts: i32, now: Time) -> Option<i64> {
    let (mut count, mut after) = (0, LaneId::BEFORE_ALL);
    while count < at_most {
        let lanes = scan::due_lanes(queue, after, now)?;
        let Some(first) = lanes.first() else { break };
        after = first.end_of_priority();
        for lane in lanes {
            for span in scan::route(queue, lane, now)?.iter().filter(|span| span.first.at <= now) {
                let due = Span { last: span.last.min(Key::last_at(now)), ..span };
                WAITING.scan(Transaction, (queue, lane), due, |row| {
                    let job = Candidate::read(row);
                    let is_free = job.lease_until.is_none_or(|until| until <= now);
                    count += i64::from(is_free && job.may_run(usual_attempts, now));
                    if count < at_most { Continue(()) } else { Break(()) }
                });
            }
        }
    }
    Some(count.min(at_most))
}
