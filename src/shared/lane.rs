//! A lane is one (queue, priority, bucket): one range of the index `job_lane`. Its floor lets a
//! claim start past the dead index entries that pile up while VACUUM is held back.
//!
//! To *publish* a key is to tell the lane that there may be a job to claim there.
//!
//! **Invariant.** Below the floor, and inside the gap, lies no job that a claim could take, except
//! jobs that an open transaction will publish when it ends, and the lane's unindexed leases.
//!
//! 1. Before it takes its snapshot, a scan reads the floor. It also takes the lane's *ticket*, the
//!    right to raise the floor, unless another scan has it.
//! 2. A transaction that makes a job claimable publishes its key when it commits. Scans pass over a
//!    locked job, so a transaction that locks one publishes its key if it aborts, and also if it
//!    commits and leaves the job claimable. Publishing lowers the floor and the ticket's cap.
//! 3. The ticket's holder raises the floor to the first key that it did not deal with, but not
//!    above the cap: what was published meanwhile may be newer than its snapshot.
//! 4. A claim leaves its job's index entry where it was, so the floor passes running jobs. The lane
//!    remembers them as [`UnindexedLeases`], and publishes them when the first of those leases ends.

use std::time::Duration;

use crate::pg::shareable::shareable;
use crate::time::Time;

/// A narrower gap saves less than the extra statement costs.
const NARROWEST_GAP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneId {
    pub priority: i16,
    pub bucket: i16,
}

impl LaneId {
    pub const BEFORE_ALL: Self = Self { priority: i16::MIN, bucket: i16::MIN };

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
    pub const START: Self = Self { at: Time::DAWN, id: i64::MIN };
    pub const END: Self = Self { at: Time::NEVER, id: i64::MAX };
}

/// The keys from `first` up to and including the time `last`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub first: Key,
    pub last: Time,
}

impl Span {
    pub fn of(key: Key) -> Self {
        Self { first: key, last: key.at }
    }

    pub fn from(first: Key) -> Self {
        Self { first, last: Time::NEVER }
    }

    /// The least span that covers both.
    pub fn union(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    /// Grows `span` to cover this one too.
    pub fn add_to(self, span: &mut Option<Self>) {
        *span = Some(self.union(span.unwrap_or(self)));
    }
}

/// Where a lane has running jobs that no index lists by the end of their leases yet.
#[derive(Clone, Copy, Debug)]
pub struct UnindexedLeases {
    pub span: Span,
    /// When the first of the leases ends.
    pub until: Time,
}

impl UnindexedLeases {
    /// Grows `leases` to cover these too.
    pub fn add_to(self, leases: &mut Option<Self>) {
        let other = leases.unwrap_or(self);
        *leases =
            Some(Self { span: self.span.union(other.span), until: self.until.min(other.until) });
    }
}

/// The keys later than the time `after` and below `before`. When one old job comes back, this
/// spares the scans everything between it and where the floor stood.
#[derive(Clone, Copy, Debug)]
struct Gap {
    after: Time,
    before: Key,
}

impl Gap {
    fn width(self, now: Time) -> Duration {
        self.before.at.min(now).since(self.after)
    }
}

/// The spans that a scan must cover, in order.
#[derive(Clone, Copy, Debug)]
pub struct Route(pub [Option<Span>; 2]);

impl Route {
    pub fn from(first: Key) -> Self {
        Self([(first != Key::END).then_some(Span::from(first)), None])
    }

    pub fn start(self) -> Key {
        self.0[0].map_or(Key::END, |span| span.first)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Lane {
    floor: Key,
    gap: Option<Gap>,
    /// The ticket's number and its cap.
    ticket: Option<(u64, Key)>,
    leases: Option<UnindexedLeases>,
}

shareable!(LaneId { priority, bucket });
shareable!(Key { at, id });
shareable!(Span { first, last });
shareable!(UnindexedLeases { span, until });
shareable!(Gap { after, before });
shareable!(Lane { floor, gap, ticket, leases });

impl Lane {
    pub const EMPTY: Self = Self { floor: Key::END, gap: None, ticket: None, leases: None };

    /// Whether forgetting the lane loses nothing.
    pub fn is_empty(&self) -> bool {
        self.floor == Key::END && self.ticket.is_none() && self.leases.is_none()
    }

    /// The earliest times at which there may be something to claim: a waiting job, and a lapsed one.
    pub fn due_times(&self) -> [Time; 2] {
        [self.floor.at, self.leases.map_or(Time::NEVER, |leases| leases.until)]
    }

    pub fn publish(&mut self, span: Span, now: Time) {
        let below_floor = Gap { after: span.last, before: self.floor };
        let (below_span, above_span) = match self.gap {
            Some(gap) => (
                Gap { before: gap.before.min(span.first), ..gap },
                Gap { after: gap.after.max(span.last), ..gap },
            ),
            None => (below_floor, below_floor),
        };
        self.gap = [below_floor, below_span, above_span]
            .into_iter()
            .filter(|gap| gap.width(now) >= NARROWEST_GAP)
            .max_by_key(|gap| gap.width(now));
        self.floor = self.floor.min(span.first);
        if let Some((_, cap)) = &mut self.ticket {
            *cap = span.first.min(*cap);
        }
    }

    pub fn add_leases(&mut self, leases: UnindexedLeases) {
        leases.add_to(&mut self.leases);
    }

    /// Hands the unindexed leases over to the background worker, which indexes them.
    pub fn take_leases(&mut self) -> Option<Span> {
        self.leases.take().map(|leases| leases.span)
    }

    /// Begins a scan. `ticket` is a number never used before, or `None` if the scan's snapshot may
    /// be older than this call.
    pub fn begin(&mut self, ticket: Option<u64>, now: Time) -> Route {
        if let Some(leases) = self.leases.filter(|leases| leases.until <= now) {
            // The scans that pass these jobs again will find their leases' ends anew.
            self.leases = Some(UnindexedLeases { until: Time::NEVER, ..leases });
            self.publish(leases.span, now);
        }
        self.ticket = self.ticket.or(ticket.map(|number| (number, Key::END)));
        match self.gap {
            Some(gap) => Route([
                Some(Span { first: self.floor, last: gap.after }),
                Route::from(gap.before).0[0],
            ]),
            None => Route::from(self.floor),
        }
    }

    pub fn has_ticket(&self, ticket: u64) -> bool {
        self.ticket.is_some_and(|(number, _)| number == ticket)
    }

    /// Ends a scan that dealt with every key below `reached`.
    pub fn end(&mut self, ticket: u64, reached: Key) {
        let Some((_, cap)) = self.ticket.take_if(|(number, _)| *number == ticket) else {
            return;
        };
        self.floor = self.floor.max(reached.min(cap));
        if let Some(gap) = self.gap.take_if(|gap| self.floor.at > gap.after) {
            self.floor = self.floor.max(gap.before);
        }
    }
}

#[cfg(test)]
#[path = "lane_model.rs"]
mod model;
