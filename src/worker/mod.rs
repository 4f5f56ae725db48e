//! The background worker: a launcher, its short visits to each database, and their chores.

mod buckets;
mod launcher;
mod leases;
pub mod retention;
mod schedules;
mod sleepers;
mod sweep;
mod timers;
mod visit;

use std::ffi::CStr;

use serde::Serialize;

use crate::pg::bgworker;
use crate::store::settle::leftovers;
use crate::time::Time;

/// What one batch of a chore did.
#[derive(Clone, Copy)]
pub struct Progress {
    count: usize,
    /// When there is more to do: `DAWN` if the batch was full.
    next: Time,
}

impl Progress {
    const NOTHING: Self = Self { count: 0, next: Time::NEVER };

    fn and(self, other: Self) -> Self {
        Self { count: self.count + other.count, next: self.next.min(other.next) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Chore {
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
    const ALL: [Self; 7] = [
        Self::Schedules,
        Self::Leases,
        Self::Sleepers,
        Self::Leftovers,
        Self::Buckets,
        Self::Sweep,
        Self::Retention,
    ];

    fn name(self) -> &'static CStr {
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

    /// Changes about `limit` rows at most.
    fn run(self, limit: usize) -> Progress {
        match self {
            Self::Schedules => schedules::tick(limit),
            Self::Leases => leases::file_and_expire(limit),
            Self::Sleepers => sleepers::wake(limit),
            Self::Leftovers => Progress { count: leftovers::adopt_at_commit(), next: Time::NEVER },
            Self::Buckets => buckets::move_jobs(limit),
            Self::Sweep => sweep::next_lanes(limit),
            Self::Retention => retention::remove_old(limit),
        }
    }
}

pub fn register() {
    bgworker::keep_running("queue_ext launcher", "queue_ext_launcher");
}

/// The result of `queue_maintain()`.
#[derive(Serialize)]
pub struct Report {
    schedules_ticked: usize,
    leases_expired: usize,
    jobs_woken: usize,
    leftovers_settled: usize,
    lanes_swept: usize,
    jobs_moved: usize,
    jobs_removed: usize,
}

/// Does every chore to its end in the caller's transaction. Running jobs are not filed, since
/// their acks would have to wait for that transaction.
pub fn maintain() -> Report {
    let run = |chore: Chore| chore.run(usize::MAX).count;
    Report {
        schedules_ticked: run(Chore::Schedules),
        leases_expired: leases::expire_all(),
        jobs_woken: run(Chore::Sleepers),
        leftovers_settled: run(Chore::Leftovers),
        lanes_swept: sweep::all_lanes(),
        jobs_moved: run(Chore::Buckets),
        jobs_removed: run(Chore::Retention),
    }
}
