//! Cancelling the waiting jobs that have expired. Claims pass them over meanwhile.

use super::budget::{Budget, Progress};
use super::timers::Route;
use crate::job::timer_floor::Timer;
use crate::job::{Change, Job, aside};
use crate::pg::clock;
use crate::time::Time;

const EXPIRING: Route = Route::when_due(&[Timer::Expiry], |walks| &mut walks.expiry);

/// A job that was claimed a moment ago is still in the index. Its attempt may finish.
pub(super) fn cancel_due(budget: Budget) -> Progress {
    let change = |job: &Job| (!job.has_lease()).then(|| Change::for_expired(clock::now()));
    EXPIRING.change_due(budget, change).progress
}

/// For `queue_health`: since when a job has been waiting to be cancelled.
pub fn behind_since() -> Time {
    let since = EXPIRING
        .first_due(|job| !job.has_lease() && !aside::list::is_resting(job.id, clock::now()));
    since + 2 * EXPIRING.state().rest_in_a_pass()
}
