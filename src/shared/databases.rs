//! When each database needs the worker next, and what its last visit left for the next.

use super::inline_text::InlineText;
use super::lane::LaneId;
use super::list::List;
use crate::pg::latch::Latch;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;
use crate::time::Time;

pub const MAX_DATABASES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Database {
    pub oid: u32,
    pub due: Time,
    pub visited_at: Option<Time>,
    /// The name of the chore that failed last, and its error, until a visit gets that chore done.
    pub failure: Option<(InlineText, InlineText)>,
    /// Whether the log already says that this database's SQL does not match the library.
    pub has_logged_mismatch: bool,
    pub throttle: Throttle,
}

/// When the chores that walk dead index entries may run again, so that they take only a small
/// share of the time.
#[derive(Clone, Copy)]
pub struct Throttle {
    pub retention_at: Time,
    pub sweep_at: Time,
    /// The last lane that the sweep has been through, after the hash of its queue's name.
    pub swept: Option<(i32, LaneId)>,
}

pub struct Databases {
    list: List<Database>,
    pub launcher: Option<Latch>,
    /// When the launcher last ran, and when it last found every worker slot taken.
    pub launcher_ran_at: Time,
    pub no_worker_slot_at: Time,
    must_wake_launcher: bool,
}

shareable!(Database { oid, due, visited_at, failure, has_logged_mismatch, throttle });
shareable!(Throttle { retention_at, sweep_at, swept });
shareable!(Databases { list, launcher, launcher_ran_at, no_worker_slot_at, must_wake_launcher });

impl Databases {
    pub fn new(slots: SharedArray<Option<Database>>) -> Self {
        Self {
            list: List::new(slots),
            launcher: None,
            launcher_ran_at: Time::DAWN,
            no_worker_slot_at: Time::DAWN,
            must_wake_launcher: false,
        }
    }

    pub fn get(&mut self, oid: u32) -> Option<&mut Database> {
        self.list.iter_mut().find(|database| database.oid == oid)
    }

    pub fn all(&self) -> impl Iterator<Item = &Database> {
        self.list.iter()
    }

    /// Asks for a visit no later than `due`. False if there are too many databases.
    pub fn call_worker(&mut self, oid: u32, due: Time) -> bool {
        if self.get(oid).is_none() {
            let throttle = Throttle { retention_at: Time::DAWN, sweep_at: Time::DAWN, swept: None };
            self.list.push(Database {
                oid,
                due: Time::NEVER,
                visited_at: None,
                failure: None,
                has_logged_mismatch: false,
                throttle,
            });
        }
        let Some(database) = self.get(oid) else {
            return false;
        };
        if due < database.due {
            database.due = due;
            self.must_wake_launcher = true;
        }
        true
    }

    /// The visit that was due could not start. The launcher knows, so it is not woken.
    pub fn found_no_worker_slot(&mut self, oid: u32, due: Time, now: Time) {
        self.no_worker_slot_at = now;
        if let Some(database) = self.get(oid) {
            database.due = database.due.min(due);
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
