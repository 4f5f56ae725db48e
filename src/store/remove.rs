//! Deleting and purging jobs.

use std::ops::ControlFlow::Continue;

use super::finish::{self, Ending};
use super::job::{self, Job, columns};
use super::lock;
use super::settle::todo;
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::queue_key::QueueKey;

statements! {
    DELETE = "DELETE FROM queue_ext.job WHERE ctid = ANY ($1)";
    IN_QUEUE = "SELECT", columns!(), "FROM queue_ext.job WHERE queue = $1 ORDER BY id";
}

const BATCH: usize = 1000;

pub fn delete(id: i64) -> bool {
    let jobs = lock::all(vec![id], |_| true);
    remove(&jobs);
    !jobs.is_empty()
}

/// Removes the queue's jobs in one state, or all of them.
pub fn purge(queue: &QueueKey, state: Option<&str>) -> usize {
    let now = clock::now();
    let wanted = |job: &Job| state.is_none_or(|state| job.state(now) == state);
    let (mut ids, mut removed) = (Vec::new(), 0);
    let mut flush = |ids: Vec<i64>| {
        let jobs = lock::all(ids, wanted);
        remove(&jobs);
        removed += jobs.len();
    };
    IN_QUEUE.scan(Latest, &[&queue.name], |row| {
        ids.extend(Some(Job::read(row)).filter(wanted).map(|job| job.id));
        if ids.len() == BATCH {
            flush(std::mem::take(&mut ids));
        }
        Continue(())
    });
    flush(ids);
    removed
}

/// Removes locked jobs that have been kept long enough. For a dependent that was being pushed
/// meanwhile they are no longer stored, which counts as done.
pub fn forget(jobs: &[Job]) {
    for job in jobs.iter().filter(|job| !job.shelf.is_done()) {
        todo::note(|todo| todo.done.add(job.id));
    }
    delete_rows(jobs);
}

/// Removes locked jobs. For their groups and dependents, those that are not done count as cancelled.
fn remove(jobs: &[Job]) {
    for job in jobs.iter().filter(|job| !job.shelf.is_done()) {
        finish::note_ended(job, &Ending::Cancelled);
    }
    delete_rows(jobs);
}

pub(super) fn delete_rows(jobs: &[Job]) {
    if !jobs.is_empty() {
        DELETE.run(Latest, &[&job::tids(jobs)]);
        jobs.iter().for_each(note_removed);
    }
}

pub(super) fn note_removed(job: &Job) {
    if let Some(key) = &job.dedupe_key {
        todo::note(|todo| _ = todo.keys.insert((job.queue.clone(), key.clone())));
    }
}
