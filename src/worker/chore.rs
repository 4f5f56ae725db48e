//! The list of chores, and `queue_maintain()`, which does them all by hand.

use std::ffi::CStr;
use std::time::Duration;

use serde::Serialize;

use super::budget::{Budget, Progress};
use super::{buckets, leases, retention, schedules, sleepers, sweep};
use crate::flow::{leftovers, outside};
use crate::job::aside;
use crate::pg::clock;
use crate::time::Time;

#[derive(Clone, Copy, PartialEq)]
pub enum Chore {
    Schedules,
    Leases,
    Sleepers,
    Leftovers,
    Buckets,
    Sweep,
    Retention,
}

impl Chore {
    /// The most urgent first.
    pub const ALL: [Self; 7] = [
        Self::Schedules,
        Self::Leases,
        Self::Sleepers,
        Self::Leftovers,
        Self::Buckets,
        Self::Sweep,
        Self::Retention,
    ];

    pub fn name(self) -> &'static CStr {
        match self {
            Self::Schedules => c"schedules",
            Self::Leases => c"leases",
            Self::Sleepers => c"sleepers",
            Self::Leftovers => c"leftovers",
            Self::Buckets => c"buckets",
            Self::Sweep => c"sweep",
            Self::Retention => c"retention",
        }
    }

    pub fn run(self, budget: Budget) -> Progress {
        aside::check_constraints_at_once();
        match self {
            Self::Schedules => schedules::tick(budget),
            Self::Leases => leases::index_and_expire(budget),
            Self::Sleepers => sleepers::wake(budget),
            Self::Leftovers => adopt_leftovers(budget),
            Self::Buckets => buckets::move_jobs(budget),
            Self::Sweep => sweep::next_lanes(budget),
            Self::Retention => retention::remove_old(budget),
        }
    }
}

/// They are settled at the commit, so only their number can be limited. After a full batch there is
/// a pause, since all of it may be locked and left over again.
fn adopt_leftovers(budget: Budget) -> Progress {
    const PAUSE: Duration = Duration::from_millis(200);
    let count = leftovers::adopt_at_commit(budget.rows);
    Progress { count, next: if count == budget.rows { clock::now() + PAUSE } else { Time::NEVER } }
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
    Report {
        schedules_ticked: schedules::tick_all(),
        leases_expired: leases::expire_all(),
        jobs_woken: run(Chore::Sleepers),
        leftovers_settled: run(Chore::Leftovers),
        lanes_swept: sweep::all_lanes(),
        jobs_moved: run(Chore::Buckets),
        jobs_removed: run(Chore::Retention),
    }
}
