//! Cancelling a job. Its dependents follow when the transaction commits.

use super::finish::{self, Ending};
use super::lock;

pub fn cancel(id: i64) -> bool {
    let jobs = lock::all(vec![id], |job| !job.shelf.is_finished());
    finish::finish(&jobs, &Ending::Cancelled);
    !jobs.is_empty()
}
