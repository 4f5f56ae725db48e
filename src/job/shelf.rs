//! The column `shelf`, which decides the indexes that list a job and what its `due_at` means.
//! `sql/install/10_tables.sql` has the table of them.

use std::time::Duration;

use super::settings::Settings;
use crate::error::Error;
use crate::pg::row::{FromRow, Row};
use crate::pg::value::StoredAs;

#[derive(Clone, Copy, PartialEq)]
pub enum Shelf {
    /// Waiting in its lane, or running under a lease that is not indexed yet.
    Queued,
    /// Running, and indexed by the end of its lease.
    Leased,
    /// In a group, and to ask for a turn later: when it is due, or when its group has a token.
    Sleeping,
    /// Waiting for a turn in its group.
    Parked,
    /// Waiting for a dependency.
    Blocked,
    /// Each kind is kept for another length of time.
    Done {
        has_result: bool,
        has_key: bool,
    },
    Dead,
    Cancelled,
}

/// Part of the stored format.
const LETTERS: [(u8, Shelf); 11] = [
    (b'q', Shelf::Queued),
    (b'r', Shelf::Leased),
    (b's', Shelf::Sleeping),
    (b'p', Shelf::Parked),
    (b'b', Shelf::Blocked),
    (b'd', Shelf::Done { has_result: false, has_key: false }),
    (b'v', Shelf::Done { has_result: true, has_key: false }),
    (b'D', Shelf::Done { has_result: false, has_key: true }),
    (b'V', Shelf::Done { has_result: true, has_key: true }),
    (b'x', Shelf::Dead),
    (b'c', Shelf::Cancelled),
];

impl Shelf {
    pub fn all() -> impl Iterator<Item = Self> {
        LETTERS.into_iter().map(|(_, shelf)| shelf)
    }

    /// Where a job that is pushed or revived starts out. One in a group asks for its turn when the
    /// transaction commits.
    pub(super) fn first(has_unmet_dependencies: bool, has_group: bool) -> Self {
        match (has_unmet_dependencies, has_group) {
            (true, _) => Self::Blocked,
            (false, true) => Self::Parked,
            (false, false) => Self::Queued,
        }
    }

    /// Whether claims come across it.
    pub fn is_in_a_lane(self) -> bool {
        matches!(self, Self::Queued | Self::Leased | Self::Sleeping)
    }

    /// Whether a chore comes for it at a certain time.
    pub fn has_a_timer(self) -> bool {
        !matches!(self, Self::Queued | Self::Parked | Self::Blocked)
    }

    pub fn is_done(self) -> bool {
        matches!(self, Self::Done { .. })
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done { .. } | Self::Dead | Self::Cancelled)
    }

    /// Whether a dependency on this shelf holds nobody back.
    pub fn meets(self, is_tolerant: bool) -> bool {
        if is_tolerant { self.is_finished() } else { self.is_done() }
    }

    /// For how long a job on this shelf is kept. `None` is for ever.
    pub fn retention(self, settings: &Settings) -> Option<Duration> {
        match self {
            Self::Done { has_result, has_key } => {
                let keep = if has_result { settings.keep_results } else { settings.keep_done };
                Some(if has_key { keep.max(settings.dedupe_for) } else { keep })
            }
            Self::Cancelled => Some(settings.keep_results),
            Self::Dead => settings.keep_dead,
            _ => None,
        }
    }
}

impl StoredAs for Shelf {
    type Stored = u8;

    fn stored(&self) -> u8 {
        LETTERS.iter().find(|(_, shelf)| shelf == self).expect("every shelf has a letter").0
    }
}

impl FromRow<'_> for Shelf {
    fn from_row(row: &Row) -> Self {
        let stored: u8 = row.get();
        let known = LETTERS.iter().find(|(letter, _)| *letter == stored);
        known.unwrap_or_else(|| Error::version_mismatch("A job has an unknown shelf.").raise()).1
    }
}
