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

use crate::pg::{bgworker, clock};
use crate::store::settle::leftovers;
use crate::time::Time;

/// How much one batch of a chore may do.
#[derive(Clone, Copy)]
pub struct Budget {
    rows: usize,
    until: Time,
}

impl Budget {
    const UNLIMITED: Self = Self { rows: usize::MAX, until: Time::NEVER };

    /// However late it is, a batch changes a few rows, so that it gets somewhere.
    fn is_spent(self, rows: usize) -> bool {
        const FEWEST_ROWS: usize = 10;
        rows >= self.rows || (rows >= FEWEST_ROWS && clock::now() >= self.until)
    }
}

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

    fn run(self, budget: Budget) -> Progress {
        match self {
            Self::Schedules => schedules::tick(budget),
            Self::Leases => leases::file_and_expire(budget),
            Self::Sleepers => sleepers::wake(budget),
            Self::Leftovers => Progress { count: leftovers::adopt_at_commit(), next: Time::NEVER },
            Self::Buckets => buckets::move_jobs(budget),
            Self::Sweep => sweep::next_lanes(budget),
            Self::Retention => retention::remove_old(budget),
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
    let run = |chore: Chore| chore.run(Budget::UNLIMITED).count;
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
