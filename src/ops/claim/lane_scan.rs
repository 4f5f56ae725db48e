//! One pass of a claim along one lane: where it starts, where it stops, and what the lane learns.

use std::ops::ControlFlow::{self, Break, Continue};

use super::scan_window;
use crate::job::floor;
use crate::pg::xact;
use crate::shared::lane::{Key, LaneId, Route, Span, UnindexedLeases};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::{FEW_ENTRIES, Point};
use crate::time::Time;
use crate::txn::scan::{self, Start};

pub struct LaneScan<'a> {
    pub queue: &'a QueueKey,
    pub lane: LaneId,
    now: Time,
    route: Option<Route>,
    /// Whether to go on to the first job that is not needed, so that the floor can be raised to it.
    pub has_ticket: bool,
    /// The running jobs that it passed over.
    pub running: UnindexedLeases,
    /// The first job that it left for another claim.
    left: Key,
}

/// What reads the jobs of a span.
pub trait Reader {
    /// Breaks with the first key that it did not deal with.
    fn read(&mut self, span: Span, scan: &mut LaneScan) -> ControlFlow<Key>;
    fn wants_more(&self) -> bool;
}

impl<'a> LaneScan<'a> {
    pub fn begin(queue: &'a QueueKey, lane: LaneId, begun: Option<Start>, now: Time) -> Self {
        let is_fresh = xact::is_read_committed();
        let mut start = begun.unwrap_or_else(|| scan::begin(queue, lane, is_fresh, now));
        // An old snapshot cannot raise the floor, and a timeout would lose a long scan's progress.
        if start.is_cluttered || (start.route.is_some() && !is_fresh) {
            scan::end(Key::START, start.is_cluttered, &UnindexedLeases::NONE, now);
            while floor::raise(queue, lane, now) {}
            start = scan::begin(queue, lane, is_fresh, now);
        }
        let Start { route, has_ticket, .. } = start;
        Self { queue, lane, now, route, has_ticket, running: UnindexedLeases::NONE, left: Key::END }
    }

    /// The job could be claimed, so the floor must not pass it.
    pub fn leave(&mut self, key: Key) {
        self.left = self.left.min(key);
    }

    /// Returns the first key that was not dealt with.
    pub fn run(mut self, reader: &mut impl Reader, will_wait: bool) -> Key {
        let reached = match self.route {
            None => reader.read(Span::ALL, &mut self),
            Some(route) => route.iter().try_for_each(|it| self.read_due(it, reader, will_wait)),
        };
        let reached = reached.break_value().unwrap_or(Key::END);
        scan::end(reached.min(self.left), false, &self.running, self.now);
        reached
    }

    /// Any number of dead entries may lie in the future: the leases of long jobs that were acked,
    /// and delayed jobs that were moved. So the scan ends at the present, and looks only a few further.
    fn read_due(
        &mut self,
        span: Span,
        reader: &mut impl Reader,
        will_wait: bool,
    ) -> ControlFlow<Key> {
        let now = self.now;
        if span.first.at > now || !reader.wants_more() {
            return Break(span.first);
        }
        let due = Span { last: span.last.min(Key::last_at(now)), ..span };
        let stopped = scan_window::split(due).try_for_each(|part| {
            if reader.wants_more() { reader.read(part, self) } else { Break(part.first) }
        });
        scan_window::learn(due.first, stopped.break_value().unwrap_or(due.last));
        stopped?;
        if span == due {
            return Continue(());
        }
        let rest = Span { first: Key::first_after(now), ..span };
        if !(self.has_ticket || will_wait) {
            return Break(rest.first);
        }
        let (lane, mut route) = ((self.queue, self.lane), Route::NONE);
        route.add(rest);
        match floor::walk(lane, route, FEW_ENTRIES as usize, &mut self.running, now).key {
            Key::END => Continue(()),
            key => Break(key),
        }
    }
}
