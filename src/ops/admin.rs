//! An operator's changes to jobs: retry, cancel, delete and purge.

use std::ops::ControlFlow::Continue;

use crate::flow::{dedupe, dependencies};
use crate::job::{Change, Job, State, lock, write};
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::queue_key::QueueKey;

statements! {
    IN_QUEUE = "SELECT", Job::columns(), "FROM queue_ext.job WHERE queue = $1 ORDER BY id";
}

const PURGE_BATCH: usize = 1000;

/// Revives a dead or cancelled job, or makes a scheduled one due.
pub fn retry(id: i64) -> bool {
    let now = clock::now();
    let applies =
        |job: &Job| matches!(job.state(now), State::Scheduled | State::Dead | State::Cancelled);
    let Some(job) = lock::one(id, applies) else {
        return false;
    };
    let change = if job.shelf.is_finished() {
        Change::Revive {
            keeps_dedupe_key: job
                .dedupe_key
                .as_ref()
                .is_some_and(|key| dedupe::take_back(&job, key)),
            needs: dependencies::unmet(&job.depends_on()),
        }
    } else {
        Change::Reschedule { run_at: now }
    };
    write::one(job, change);
    true
}

/// Its dependents follow when the transaction commits.
pub fn cancel(id: i64) -> bool {
    change(vec![id], |job| !job.shelf.is_finished(), &Change::Cancel) > 0
}

pub fn delete(id: i64) -> bool {
    change(vec![id], |_| true, &Change::Delete) > 0
}

/// Removes the queue's jobs in one state, or all of them.
pub fn purge(queue: &QueueKey, state: Option<State>) -> usize {
    let now = clock::now();
    let wanted = |job: &Job| state.is_none_or(|state| job.state(now) == state);
    let (mut ids, mut removed) = (Vec::new(), 0);
    IN_QUEUE.scan(Latest, &[&queue.name], |row| {
        ids.extend(Some(Job::read(row)).filter(wanted).map(|job| job.id));
        if ids.len() == PURGE_BATCH {
            removed += change(std::mem::take(&mut ids), wanted, &Change::Delete);
        }
        Continue(())
    });
    removed + change(ids, wanted, &Change::Delete)
}

/// Changes those of the jobs that are `wanted`, and returns how many they are.
fn change(ids: Vec<i64>, wanted: impl Fn(&Job) -> bool, change: &Change) -> usize {
    let jobs = lock::all(ids, wanted);
    let count = jobs.len();
    write::each(jobs, change);
    count
}
