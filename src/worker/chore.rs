//! The list of chores, and `queue_maintain()`, which does them all by hand.

use std::ffi::CStr;
use std::time::Duration;

use serde::Serialize;

use super::budget::{Budget, Progress};
use super::{
    buckets, census, expiry, history, leases, retention, schedules, sleepers, survey, sweep,
    tallies, tidy,
};
use crate::flow::{leftovers, outside};
use crate::job::aside;
use crate::shared;
use crate::txn::commit_work::Adoption;

#[derive(Clone, Copy, PartialEq)]
pub enum Chore {
    Schedules,
    Leases,
    Expiry,
    Sleepers,
    Leftovers,
    Tallies,
    History,
    Buckets,
    Census,
    Sweep,
    Retention,
    Survey,
    Tidy,
}

impl Chore {
    /// The most urgent first.
    pub const ALL: [Self; 13] = [
        Self::Schedules,
        Self::Leases,
        Self::Expiry,
        Self::Sleepers,
        Self::Leftovers,
        Self::Tallies,
        Self::History,
        Self::Buckets,
        Self::Census,
        Self::Sweep,
        Self::Retention,
        Self::Survey,
        Self::Tidy,
    ];

    pub fn name(self) -> &'static CStr {
        match self {
            Self::Schedules => c"schedules",
            Self::Leases => c"leases",
            Self::Expiry => c"expiry",
            Self::Sleepers => c"sleepers",
            Self::Leftovers => c"leftovers",
            Self::Tallies => c"tallies",
            Self::History => c"history",
            Self::Buckets => c"buckets",
            Self::Census => c"census",
            Self::Sweep => c"sweep",
            Self::Retention => c"retention",
            Self::Survey => c"survey",
            Self::Tidy => c"tidy",
        }
    }

    pub fn run(self, budget: Budget) -> Progress {
        aside::check_constraints_at_once();
        match self {
            Self::Schedules => schedules::tick(budget),
            Self::Leases => leases::index_and_expire(budget),
            Self::Expiry => expiry::cancel_due(budget),
            Self::Sleepers => sleepers::wake(budget),
            Self::Leftovers => adopt_leftovers(),
            Self::Tallies => tallies::recount_due(budget),
            Self::History => history::write_and_trim(budget),
            Self::Buckets => buckets::move_jobs(budget),
            Self::Census => census::go_on(budget),
            Self::Sweep => sweep::next_lanes(budget),
            Self::Retention => retention::remove_old(budget),
            Self::Survey => survey::go_on(budget),
            Self::Tidy => tidy::next_pages(),
        }
    }
}

/// They are settled at the commit, so only their number can be limited.
fn adopt_leftovers() -> Progress {
    let (count, next) = leftovers::adopt_if_due();
    Progress { count, next }
}

/// Settling all at once holds up other queues, so that is only for where the worker does not come.
fn adopt_leftovers_by_hand() -> usize {
    const LATELY: Duration = Duration::from_secs(15);
    let visited_at = shared::with_database(|database| database.visited_at).flatten();
    let has_worker = visited_at.is_some_and(|at| at.elapsed() < LATELY);
    leftovers::adopt_at_commit(if has_worker { Adoption::Batch } else { Adoption::All })
}

/// The result of `queue_maintain()`.
#[derive(Default, Serialize)]
pub struct Report {
    schedules_ticked: usize,
    leases_expired: usize,
    jobs_woken: usize,
    leftovers_settled: usize,
    lanes_swept: usize,
    jobs_moved: usize,
    jobs_removed: usize,
}

/// Does every chore to its end in the caller's transaction. Leases are not indexed, since
/// their jobs' acks would have to wait for that transaction.
pub fn maintain() -> Report {
    if !outside::ends_hold_by_hand() {
        return Report::default();
    }
    aside::check_constraints_at_once();
    let run = |chore: Chore| chore.run(Budget::UNLIMITED).count;
    let (schedules_ticked, leases_expired) = (schedules::tick_all(), leases::expire_all());
    run(Chore::Expiry);
    if !shared::exists() {
        tidy::all_levels();
    }
    Report {
        schedules_ticked,
        leases_expired,
        jobs_woken: run(Chore::Sleepers),
        leftovers_settled: adopt_leftovers_by_hand(),
        lanes_swept: sweep::all_lanes(),
        jobs_moved: run(Chore::Buckets),
        jobs_removed: run(Chore::Retention),
    }
}
