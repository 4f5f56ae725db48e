//! Leases that end without an answer from their worker.

use super::finish::{self, Ending};
use super::job::{self, Failure, Job};
use super::lock;
use super::settle::todo;
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::news;
use crate::text::Text;

statements! {
    OF_WORKER: whole_table = "SELECT id, token FROM queue_ext.job WHERE worker = $1";
}

/// The view `queue_jobs` shows the same words until the job is put back.
pub const LAPSED: &str = "lease expired";

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The time ran out. The receipt holds until the job is claimed again.
    Lapsed,
    WorkerExpired,
}

fn failure(job: &Job, cause: Cause) -> Failure {
    let (at, error) = match (cause, job.lease_until) {
        (Cause::Lapsed, Some(until)) => (until, LAPSED),
        _ => (clock::now(), "lease expired by queue_expire_worker"),
    };
    Failure { at, error: Some(error.as_bytes().into()) }
}

/// Ends the lease of a locked job.
pub fn expire(job: &Job, cause: Cause) {
    if job.is_out_of_attempts() {
        bury(job, cause);
    } else {
        put_back(job, cause);
        todo::touch_group(job);
    }
}

/// The job keeps its place in the queue.
pub(super) fn put_back(job: &Job, cause: Cause) -> Job {
    news::count(&job.queue, |counts| counts.retried += 1);
    let token = job.token.filter(|_| cause == Cause::Lapsed);
    job::replace(job, Job { token, ..job.queued(job.run_at) }, Some(failure(job, cause)))
}

pub(super) fn bury(job: &Job, cause: Cause) {
    finish::finish(std::slice::from_ref(job), &Ending::Dead(failure(job, cause)));
}

/// Voids a worker's receipts, and returns how many leases it had.
pub fn expire_worker(worker: &Text) -> usize {
    let mut claims: Vec<(i64, Option<i64>)> =
        OF_WORKER.all(Latest, &[worker], |row| (row.get(), row.get()));
    claims.sort_unstable();
    let ids = claims.iter().map(|&(id, _)| id).collect();
    let (running, put_back): (Vec<Job>, Vec<Job>) =
        lock::all(ids, |job| claims.binary_search(&(job.id, job.token)).is_ok())
            .into_iter()
            .partition(Job::has_lease);
    running.iter().for_each(|job| expire(job, Cause::WorkerExpired));
    put_back.iter().for_each(|job| _ = job::replace(job, job.queued(job.run_at), None));
    running.len()
}
