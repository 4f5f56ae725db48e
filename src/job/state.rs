//! The states that users see. They are not stored, since time alone changes some of them.

use super::row::Job;
use super::shelf::Shelf;
use crate::time::Time;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Scheduled,
    Blocked,
    Ready,
    Running,
    Done,
    Dead,
    Cancelled,
}

impl State {
    pub const ALL: [Self; 7] = [
        Self::Scheduled,
        Self::Blocked,
        Self::Ready,
        Self::Running,
        Self::Done,
        Self::Dead,
        Self::Cancelled,
    ];

    pub fn can_be_on(self, shelf: Shelf) -> bool {
        match self {
            Self::Scheduled => shelf.is_in_a_lane(),
            Self::Blocked => !shelf.is_finished(),
            Self::Ready | Self::Running => matches!(shelf, Shelf::Queued | Shelf::Leased),
            Self::Done => shelf.is_done(),
            Self::Dead => shelf == Shelf::Dead,
            Self::Cancelled => shelf == Shelf::Cancelled,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Scheduled => "scheduled",
            Self::Blocked => "blocked",
            Self::Ready => "ready",
            Self::Running => "running",
            Self::Done => "done",
            Self::Dead => "dead",
            Self::Cancelled => "cancelled",
        }
    }
}

impl Job {
    /// The view `queue_ext.job_state` has this rule in SQL, and `queue_depth` and a claim each have
    /// the part for `Ready`. `pg_test/contract/test_declarations.py` compares them for every case.
    pub fn state(&self, now: Time) -> State {
        match self.shelf {
            // A claim takes a lapsed job without waiting for anyone to put it back.
            _ if self.has_lapsed(now) && !self.is_out_of_attempts() && !self.lease_is_capped() => {
                State::Ready
            }
            _ if self.has_lease() => State::Running,
            Shelf::Sleeping if self.run_at <= now => State::Blocked,
            Shelf::Queued | Shelf::Leased | Shelf::Sleeping if self.due_at > now => {
                if self.awaiting.is_some() { State::Blocked } else { State::Scheduled }
            }
            Shelf::Queued | Shelf::Leased => State::Ready,
            Shelf::Sleeping | Shelf::Parked | Shelf::Blocked => State::Blocked,
            Shelf::Done { .. } => State::Done,
            Shelf::Dead => State::Dead,
            Shelf::Cancelled => State::Cancelled,
        }
    }
}
