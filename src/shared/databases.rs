//! When each database needs the worker next, and what its last visit left for the next.

use std::ffi::CStr;

use super::lane::LaneId;
use super::list::List;
use crate::pg::latch::Latch;
use crate::text::InlineText;
use crate::time::Time;

pub const MAX_DATABASES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Database {
    pub oid: u32,
    pub due: Time,
    pub visited_at: Option<Time>,
    /// The latest error, with its chore, until a visit gets that chore done.
    pub failure: Option<(&'static CStr, InlineText)>,
    pub paces: Paces,
}

/// The chores that walk dead index entries take only a small share of the time.
#[derive(Clone, Copy)]
pub struct Paces {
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
    rung: bool,
}

impl Databases {
    pub fn new(slots: &'static mut [Option<Database>]) -> Self {
        Self {
            list: List::new(slots),
            launcher: None,
            launcher_ran_at: Time::DAWN,
            no_worker_slot_at: Time::DAWN,
            rung: false,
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
            let paces = Paces { retention_at: Time::DAWN, sweep_at: Time::DAWN, swept: None };
            self.list.push(Database {
                oid,
                due: Time::NEVER,
                visited_at: None,
                failure: None,
                paces,
            });
        }
        let Some(database) = self.get(oid) else {
            return false;
        };
        if due < database.due {
            database.due = due;
            self.rung = true;
        }
        true
    }

    /// The visit that was due could not start. The launcher knows, so it is not rung.
    pub fn found_no_worker_slot(&mut self, oid: u32, due: Time, now: Time) {
        self.no_worker_slot_at = now;
        if let Some(database) = self.get(oid) {
            database.due = database.due.min(due);
        }
    }

    pub fn remove_where(&mut self, unwanted: impl FnMut(&Database) -> bool) {
        self.list.remove_where(unwanted);
    }

    pub(super) fn ring_launcher(&mut self) {
        self.rung = true;
    }

    /// The latch to set once the lock is released.
    pub(super) fn take_rung(&mut self) -> Option<Latch> {
        self.launcher.filter(|_| std::mem::take(&mut self.rung))
    }
}
