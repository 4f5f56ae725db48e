//! Handing a claimed job back.

use super::job::{self, Job};
use super::lock;
use super::settle::todo;
use crate::pg::clock;
use crate::receipt::Receipt;
use crate::time::Interval;

/// Without a delay, the job keeps its place in the queue.
pub fn release(receipt: Receipt, delay: Option<Interval>) -> bool {
    let Some(job) = lock::by_receipt(receipt) else {
        return false;
    };
    let run_at = delay.map_or(job.run_at, |delay| clock::after(clock::now(), delay));
    job::replace(&job, Job { attempt: job.attempt - 1, ..job.queued(run_at) }, None);
    todo::touch_group(&job);
    true
}
