//! A scan's side of the floor protocol in `shared/lane.rs`: which spans of a lane it covers, and
//! what it tells the lane afterwards.

use super::transaction::{self, Scan};
use crate::shared::lane::{Key, Lane, LaneId, Route, Span, UnindexedLeases};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::{Point, Spans};
use crate::shared::{self, Partition};
use crate::time::Time;

/// The lanes of the first priority beyond `after` that may have a job due, for this transaction.
/// `None` if the queue's lanes are not known.
pub fn due_lanes(queue: &QueueKey, after: LaneId, now: Time) -> Option<Vec<LaneId>> {
    let own = own_due(queue, after, now)?;
    shared::with_queue(queue, |partition| due_in(partition, (queue, after), own, now))?
}

fn own_due(queue: &QueueKey, after: LaneId, now: Time) -> Option<Vec<LaneId>> {
    transaction::borrow(|transaction| transaction.own_keys.due(queue, after, now))
}

fn due_in(
    partition: &mut Partition,
    (queue, after): (&QueueKey, LaneId),
    own: Vec<LaneId>,
    now: Time,
) -> Option<Vec<LaneId>> {
    let mut lanes = partition.registry.due_lanes(queue, after, now)?;
    if !own.is_empty() {
        lanes.extend(own);
        lanes.sort_unstable();
        lanes.dedup();
        let first = lanes[0].priority;
        lanes.retain(|lane| lane.priority == first);
    }
    Some(lanes)
}

/// What a scan starts out with.
pub struct Start {
    /// `None` if nothing is known of the lane.
    pub route: Option<Route>,
    /// Whether it may raise the floor.
    pub has_ticket: bool,
    pub is_cluttered: bool,
}

impl Start {
    const BLIND: Self = Self { route: None, has_ticket: false, is_cluttered: false };
}

/// Call before taking the scan's snapshot. One that may be older than this call gets no ticket.
pub fn begin(queue: &QueueKey, lane: LaneId, wants_ticket: bool, now: Time) -> Start {
    shared::with_queue(queue, |partition| begin_in(partition, queue, lane, wants_ticket, now))
        .unwrap_or(Start::BLIND)
}

/// [`due_lanes`], put in order by `arrange`, and [`begin`] for the first, in one hold of the lock.
pub fn begin_first(
    (queue, after): (&QueueKey, LaneId),
    arrange: impl FnOnce(&mut [LaneId]),
    wants_ticket: bool,
    now: Time,
) -> Option<(Vec<LaneId>, Option<Start>)> {
    let own = own_due(queue, after, now)?;
    shared::with_queue(queue, |partition| {
        let mut lanes = due_in(partition, (queue, after), own, now)?;
        arrange(&mut lanes);
        let start = lanes.first().map(|&lane| begin_in(partition, queue, lane, wants_ticket, now));
        Some((lanes, start))
    })?
}

fn begin_in(
    partition: &mut Partition,
    queue: &QueueKey,
    lane: LaneId,
    wants_ticket: bool,
    now: Time,
) -> Start {
    let (registry, mut start) = (&mut partition.registry, Start::BLIND);
    let number = registry.next_number();
    let own = transaction::borrow(|transaction| transaction.own_keys.of(queue, lane));
    if let Some(own) = own.filter(|_| registry.is_listed(queue)) {
        let mut route = Route::NONE;
        registry.change(queue, lane, |lane| {
            route = lane.begin(wants_ticket.then_some(number), now);
            (start.has_ticket, start.is_cluttered) = (lane.has_ticket(number), lane.is_cluttered);
        });
        own.iter().for_each(|span| route.add_at(span, now));
        start.route = Some(route);
    }
    let ticket = start.has_ticket.then_some(number);
    let scan = Scan { queue: queue.clone(), lane, ticket, locked: Spans::NONE, jobs_locked: 0 };
    transaction::borrow(|transaction| transaction.scan = Some(scan));
    start
}

/// The scan has locked the job at this key.
pub fn note_locked(key: Key) {
    transaction::borrow(|transaction| {
        if let Some(scan) = &mut transaction.scan {
            scan.locked.add(Span::of(key));
            scan.jobs_locked += 1;
        }
    });
}

/// The scan dealt with every key below `reached`, and passed the `running` jobs. The lane
/// `is_cluttered` if the scan gave up among dead entries.
pub fn end(reached: Key, is_cluttered: bool, running: &UnindexedLeases, now: Time) {
    let Some(Scan { queue, lane, ticket, locked, mut jobs_locked }) =
        transaction::borrow(|transaction| transaction.scan.take())
    else {
        return;
    };
    transaction::with(|transaction| {
        for span in locked.iter() {
            transaction.locked(&queue, lane, span, std::mem::take(&mut jobs_locked));
        }
        transaction.own_keys.end_scan((&queue, lane), reached, running);
    });
    if ticket.is_some() || !running.is_empty() {
        shared::with_queue(&queue, |partition| {
            partition.add_leases(&queue, lane, running, now);
            if let Some(ticket) = ticket {
                let end = |lane: &mut Lane| lane.end(ticket, reached, is_cluttered, now);
                partition.registry.change(&queue, lane, end);
            }
        });
    }
}

/// Ends the scan that an error cut short, if there is one, without raising the floor. It may have
/// timed out among dead entries.
pub(super) fn abandon(now: Time) {
    end(Key::START, true, &UnindexedLeases::NONE, now);
}

/// For a count of the lane's jobs: where they are. `None` if that is not known.
pub fn route(queue: &QueueKey, lane: LaneId, now: Time) -> Option<Route> {
    let route = begin(queue, lane, false, now).route;
    transaction::borrow(|transaction| transaction.scan = None);
    route
}
