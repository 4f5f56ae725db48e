//! For recently settled groups, where their jobs are in the index `job_group`.
//!
//! A group's floors are read and written only under its lock, and written only once the
//! transaction that found them has committed.

use super::spans::Spans;
use crate::pg::shareable::shareable;

pub const SLOTS: usize = 65_536;

/// Spans of job ids.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupFloor {
    /// They cover every job of the group that holds a turn.
    pub holding: Spans<i64, 2>,
    /// They cover every job that is to get one.
    pub waiting: Spans<i64, 2>,
    /// Whether `waiting` leaves out jobs that are delayed or blocked, as only a loose group may.
    pub is_for_loose_order: bool,
    /// `None` unless the jobs that hold a turn are many.
    pub holders: Option<Holders>,
}

/// Spares a commit the reading of every job that holds a turn. It is never too low.
#[derive(Clone, Copy, Debug)]
pub struct Holders {
    pub count: u32,
    /// How many more commits may go by it. Reading them now and then keeps `holding` narrow.
    pub uses_left: u32,
}

shareable!(GroupFloor { holding, waiting, is_for_loose_order, holders });
shareable!(Holders { count, uses_left });

impl GroupFloor {
    pub const UNKNOWN: Self =
        Self { holding: Spans::ALL, waiting: Spans::ALL, is_for_loose_order: false, holders: None };

    pub fn add(&mut self, other: &Self) {
        self.holding.add_all(&other.holding);
        self.waiting.add_all(&other.waiting);
    }
}
