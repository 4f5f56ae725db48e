//! When each database needs the worker next, and what its last visit left for the next.

use std::time::Instant;

use super::inline_text::InlineText;
use super::lane::{Key, LaneId};
use super::list::List;
use super::walks::Walks;
use crate::pg::latch::Latch;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;
use crate::time::Time;

pub const MAX_DATABASES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Database {
    pub oid: u32,
    /// When the next visit is due. `None` until one is asked for.
    pub due: Option<Instant>,
    /// The earliest time of a job or a schedule that asked for it. A step forward of the wall clock
    /// brings this, and the visit with it, nearer.
    pub(super) called_for: Time,
    pub visited_at: Option<Instant>,
    /// The name of the chore that failed last, and its error, until a visit gets that chore done.
    pub failure: Option<(InlineText, InlineText)>,
    /// Whether the log already says that this database's SQL does not match the library.
    pub has_logged_mismatch: bool,
    pub throttle: Throttle,
    pub walks: Walks,
    pub leftovers: LeftoverFloor,
}

/// No row of the table `leftover`, committed or not, is due before `time`.
#[derive(Clone, Copy)]
pub struct LeftoverFloor {
    pub time: Time,
    /// The earliest that was added since the worker began to look, which it may have missed.
    cap: Time,
}

impl LeftoverFloor {
    pub const UNKNOWN: Self = Self { time: Time::DAWN, cap: Time::DAWN };

    /// Call after inserting the row.
    pub fn lower(&mut self, time: Time) {
        (self.time, self.cap) = (self.time.min(time), self.cap.min(time));
    }

    pub fn begin_raising(&mut self) -> Time {
        self.cap = Time::NEVER;
        self.time
    }

    pub fn raise(&mut self, first_found: Time) {
        self.time = first_found.min(self.cap);
    }
}

/// When the chores that walk dead index entries may run again, so that they take only a small
/// share of the time.
#[derive(Clone, Copy, Default)]
pub struct Throttle {
    pub retention_at: Option<Instant>,
    pub sweep_at: Option<Instant>,
    pub swept: Option<SweptTo>,
    pub census_at: Option<Instant>,
    pub tidy_at: Option<Instant>,
    /// How many pages have been tidied in this pass.
    pub tidied: i64,
    /// The minutes of the history before this one have been removed.
    pub history_from: Option<Time>,
    pub survey_at: Option<Instant>,
    /// When `queue_summary` last had to estimate.
    pub survey_wanted_at: Option<Instant>,
}

/// The last entry of the index `job_lane` that the sweep has been through.
#[derive(Clone, Copy)]
pub struct SweptTo {
    pub hash: i64,
    pub lane: LaneId,
    pub key: Key,
}

pub struct Databases {
    list: List<Database>,
    pub launcher: Option<Latch>,
    /// When the launcher last ran, and when it last found every worker slot taken.
    pub launcher_ran_at: Option<Instant>,
    pub no_worker_slot_at: Option<Instant>,
    must_wake_launcher: bool,
}

shareable!(Database {
    oid,
    due,
    called_for,
    visited_at,
    failure,
    has_logged_mismatch,
    throttle,
    walks,
    leftovers
});
shareable!(LeftoverFloor { time, cap });
shareable!(Throttle {
    retention_at,
    sweep_at,
    swept,
    census_at,
    tidy_at,
    tidied,
    history_from,
    survey_at,
    survey_wanted_at
});
shareable!(SweptTo { hash, lane, key });
shareable!(Databases { list, launcher, launcher_ran_at, no_worker_slot_at, must_wake_launcher });

impl Database {
    /// Returns whether the visit is now due earlier than it was.
    fn bring_forward(&mut self, due: Instant) -> bool {
        let is_earlier = self.due.is_none_or(|known| due < known);
        if is_earlier {
            self.due = Some(due);
        }
        is_earlier
    }
}

impl Databases {
    pub fn new(slots: SharedArray<Option<Database>>) -> Self {
        Self {
            list: List::new(slots),
            launcher: None,
            launcher_ran_at: None,
            no_worker_slot_at: None,
            must_wake_launcher: false,
        }
    }

    pub fn get(&mut self, oid: u32) -> Option<&mut Database> {
        self.list.iter_mut().find(|database| database.oid == oid)
    }

    pub fn all(&self) -> impl Iterator<Item = &Database> {
        self.list.iter()
    }

    /// Asks for a visit no later than when the wall clock shows `time`.
    pub fn call_worker(&mut self, oid: u32, time: Time) {
        if let Some(database) = self.get_or_add(oid).filter(|database| time < database.called_for) {
            database.called_for = time;
            self.call_worker_at(oid, time.instant());
        }
    }

    /// Asks for a visit no later than `due`. False if there are too many databases.
    pub fn call_worker_at(&mut self, oid: u32, due: Instant) -> bool {
        let Some(database) = self.get_or_add(oid) else {
            return false;
        };
        self.must_wake_launcher |= database.bring_forward(due);
        true
    }

    /// Makes the visits due whose time the wall clock has reached, by a step or otherwise.
    pub fn follow_wall_clock(&mut self, time: Time, now: Instant) {
        for database in self.list.iter_mut().filter(|database| database.called_for <= time) {
            database.bring_forward(now);
        }
    }

    /// Forgets the calls so far, since a visit is about to answer them.
    pub fn begin_visit(&mut self, oid: u32, next: Instant) {
        if let Some(database) = self.get(oid) {
            (database.due, database.called_for) = (Some(next), Time::NEVER);
        }
    }

    fn get_or_add(&mut self, oid: u32) -> Option<&mut Database> {
        if self.get(oid).is_none() {
            self.list.push(Database {
                oid,
                due: None,
                called_for: Time::NEVER,
                visited_at: None,
                failure: None,
                has_logged_mismatch: false,
                throttle: Throttle::default(),
                walks: Walks::default(),
                leftovers: LeftoverFloor::UNKNOWN,
            });
        }
        self.get(oid)
    }

    /// The visit that was due could not start. The launcher knows, so it is not woken.
    pub fn found_no_worker_slot(&mut self, oid: u32, due: Instant, now: Instant) {
        self.no_worker_slot_at = Some(now);
        if let Some(database) = self.get(oid) {
            database.bring_forward(due);
        }
    }

    pub fn remove_where(&mut self, unwanted: impl FnMut(&Database) -> bool) {
        self.list.remove_where(unwanted);
    }

    pub fn wake_launcher(&mut self) {
        self.must_wake_launcher = true;
    }

    /// The latch to set once the lock is released.
    pub(super) fn take_launcher_to_wake(&mut self) -> Option<Latch> {
        self.launcher.filter(|_| std::mem::take(&mut self.must_wake_launcher))
    }
}
