//! A lane is one (queue, priority, bucket): one range of the index `job_lane`. It remembers the
//! spans of keys where its jobs are, so that a claim skips the dead index entries that pile up
//! before, between and after them while VACUUM is held back. The first of those keys is its floor.
//!
//! To *publish* a key is to tell the lane that there may be a job to claim there.
//!
//! **Invariant.** Outside the spans lies no job that a claim could take, except jobs that an open
//! transaction will publish when it ends, and the lane's unindexed leases.
//!
//! 1. Before it takes its snapshot, a scan reads the spans. It also takes the lane's *ticket*, the
//!    right to raise the floor, unless another scan has it.
//! 2. A transaction that makes a job claimable publishes its key when it commits. Scans pass over a
//!    locked job, so a transaction that locks one publishes its key if it aborts, and also if it
//!    commits and leaves the job claimable.
//! 3. The ticket's holder raises the floor to the first key that it did not deal with. What was
//!    published meanwhile stays, since it may be newer than the scan's snapshot.
//! 4. A claim leaves its job's index entry where it was, so the floor passes running jobs. The lane
//!    remembers them as [`UnindexedLeases`], and publishes them when the first of those leases ends.

use std::time::Duration;

use super::spans::{self, FEW_ENTRIES, Point, Spans};
use crate::pg::shareable::shareable;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneId {
    pub priority: i16,
    pub bucket: i16,
}

impl LaneId {
    pub const BEFORE_ALL: Self = Self { priority: i16::MIN, bucket: i16::MIN };
    pub const AFTER_ALL: Self = Self { priority: i16::MAX, bucket: i16::MAX };

    /// What sorts after every lane of this one's priority.
    pub fn end_of_priority(self) -> Self {
        Self { bucket: i16::MAX, ..self }
    }
}

/// A job's place in its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub at: Time,
    pub id: i64,
}

impl Key {
    pub fn last_at(at: Time) -> Self {
        Self { at, id: i64::MAX }
    }

    pub fn first_after(time: Time) -> Self {
        Self { at: time + Duration::from_micros(1), id: i64::MIN }
    }
}

impl Point for Key {
    const START: Self = Self { at: Time::DAWN, id: i64::MIN };
    const END: Self = Self { at: Time::NEVER, id: i64::MAX };

    fn distance(self, later: Self, now: Time) -> u64 {
        const MICROS_PER_ENTRY: u64 = 16;
        let (micros, ids) = (self.at.0.abs_diff(later.at.0), self.id.abs_diff(later.id));
        let entries = match micros {
            ..1_000_000 if ids <= FEW_ENTRIES => return 0,
            0 => ids,
            _ => micros / MICROS_PER_ENTRY,
        };
        // Scans end at the present, so a gap in the future saves little.
        1 + if self.at > now { entries >> 10 } else { entries }
    }
}

pub type Span = spans::Span<Key>;

/// The spans that a scan must cover.
pub type Route = Spans<Key, 4>;

/// Where a lane has jobs with a receipt that no index lists by their lease or their worker yet.
#[derive(Clone, Copy, Debug)]
pub struct UnindexedLeases {
    pub spans: Spans<Key, 3>,
    /// When the first of the leases ends.
    pub until: Time,
}

impl Default for UnindexedLeases {
    fn default() -> Self {
        Self::NONE
    }
}

impl UnindexedLeases {
    pub const NONE: Self = Self { spans: Spans::NONE, until: Time::NEVER };

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn add(&mut self, span: Span, until: Time) {
        self.spans.add(span);
        self.until = self.until.min(until);
    }

    pub fn add_all(&mut self, other: &Self) {
        other.spans.iter().for_each(|span| self.add(span, other.until));
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Lane {
    jobs: Route,
    /// The ticket's number, and what has been published since it was taken.
    ticket: Option<(u64, Spans<Key, 2>)>,
    /// Whether any number of dead entries may come before the first job.
    pub is_cluttered: bool,
    leases: UnindexedLeases,
    /// While the background worker indexes `leases`: those that have been added since it began.
    newer_leases: Option<UnindexedLeases>,
}

shareable!(LaneId { priority, bucket });
shareable!(Key { at, id });
shareable!(UnindexedLeases { spans, until });
shareable!(Lane { jobs, ticket, is_cluttered, leases, newer_leases });

impl Lane {
    pub const EMPTY: Self = Self {
        jobs: Spans::NONE,
        ticket: None,
        is_cluttered: false,
        leases: UnindexedLeases::NONE,
        newer_leases: None,
    };

    /// Whether forgetting the lane loses nothing.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.ticket.is_none() && self.leases.is_empty()
    }

    pub fn leases(&self) -> &UnindexedLeases {
        &self.leases
    }

    pub fn covers(&self, key: Key) -> bool {
        self.jobs.covers(key)
    }

    /// The first span from `key` on in which a job may wait, or run with an unindexed lease.
    pub fn span_from(&self, key: Key) -> Option<Span> {
        let spans = self.jobs.iter().chain(self.leases.spans.iter());
        spans.filter(|span| span.last >= key).min_by_key(|span| span.first)
    }

    /// The earliest times at which there may be something to claim: a waiting job, and a lapsed one.
    pub fn due_times(&self) -> [Time; 2] {
        [self.jobs.floor().at, self.leases.until]
    }

    pub fn publish(&mut self, span: Span, now: Time) {
        self.jobs.add_at(span, now);
        if let Some((_, meanwhile)) = &mut self.ticket {
            meanwhile.add_at(span, now);
        }
    }

    pub fn add_leases(&mut self, leases: &UnindexedLeases) {
        self.leases.add_all(leases);
        self.newer_leases.iter_mut().for_each(|newer| newer.add_all(leases));
    }

    /// For the background worker. The lane goes on remembering these until `end_indexing`.
    pub fn begin_indexing(&mut self) -> UnindexedLeases {
        self.newer_leases = Some(UnindexedLeases::NONE);
        self.leases
    }

    /// The worker has committed, and has added again the leases that it had to leave.
    pub fn end_indexing(&mut self) {
        self.leases = self.newer_leases.take().unwrap_or(self.leases);
    }

    /// Begins a scan. `ticket` is a number never used before, or `None` if the scan will not raise
    /// the floor.
    pub fn begin(&mut self, ticket: Option<u64>, now: Time) -> Route {
        if self.leases.until <= now {
            // The scans that pass these jobs again will find their leases' ends anew.
            self.leases.until = Time::NEVER;
            let spans = self.leases.spans;
            spans.iter().for_each(|span| self.publish(span, now));
        }
        if self.ticket.is_none() {
            self.ticket = ticket.map(|number| (number, Spans::NONE));
        }
        self.jobs
    }

    pub fn has_ticket(&self, ticket: u64) -> bool {
        self.ticket.as_ref().is_some_and(|(number, _)| *number == ticket)
    }

    /// Ends a scan that dealt with every key below `reached`.
    pub fn end(&mut self, ticket: u64, reached: Key, is_cluttered: bool, now: Time) {
        if let Some((_, meanwhile)) = self.ticket.take_if(|(number, _)| *number == ticket) {
            self.jobs.remove_below(reached);
            meanwhile.iter().for_each(|span| self.jobs.add_at(span, now));
            self.is_cluttered = is_cluttered;
        }
    }
}

#[cfg(test)]
#[path = "lane_model.rs"]
mod model;
