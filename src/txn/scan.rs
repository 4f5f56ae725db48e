//! A claim's side of the floor protocol in `shared/lane.rs`: where its scan of a lane starts, and
//! what it tells the lane afterwards.

use super::transaction::{self, Scan};
use crate::pg::xact;
use crate::shared;
use crate::shared::lane::{Key, LaneId, Route, Span, UnindexedLeases};
use crate::shared::queue_key::QueueKey;
use crate::time::Time;

/// The lanes of the first priority beyond `after` that may have a job due, for this transaction.
/// `None` if shared memory does not know the queue's lanes.
pub fn due_lanes(queue: &QueueKey, after: LaneId, now: Time) -> Option<Vec<LaneId>> {
    let mut lanes = shared::with(|memory| memory.registry.due_lanes(queue, after, now))??;
    transaction::borrow(|transaction| {
        let later = transaction.own_keys.range((queue.clone(), after)..);
        let own = later.take_while(|((other, _), _)| other == queue);
        lanes.extend(own.filter(|(_, key)| key.at <= now).map(|((_, lane), _)| *lane));
    });
    lanes.sort_unstable();
    lanes.dedup();
    let first = lanes.first().map(|lane| lane.priority);
    lanes.retain(|lane| Some(lane.priority) == first);
    Some(lanes)
}

/// Call before taking the scan's snapshot. Also returns whether the scan may raise the floor.
pub fn begin(queue: &QueueKey, lane: LaneId, now: Time) -> (Route, bool) {
    let fresh_snapshot = xact::is_read_committed();
    let Some((route, ticket)) =
        shared::with(|memory| memory.registry.begin_scan(queue, lane, fresh_snapshot, now))
    else {
        return (Route::from(Key::START), false);
    };
    let own = transaction::borrow(|transaction| {
        transaction.scan =
            Some(Scan { queue: queue.clone(), lane, ticket, locked: None, jobs_locked: 0 });
        transaction.own_keys.get(&(queue.clone(), lane)).copied()
    });
    (own.map_or(route, |own| Route::from(own.min(route.start()))), ticket.is_some())
}

/// The scan has locked the job at this key.
pub fn note_locked(key: Key) {
    transaction::borrow(|transaction| {
        if let Some(scan) = &mut transaction.scan {
            Span::of(key).add_to(&mut scan.locked);
            scan.jobs_locked += 1;
        }
    });
}

/// The scan dealt with every key below `reached`, and passed the `running` jobs of others.
pub fn end(reached: Key, running: Option<UnindexedLeases>, now: Time) {
    let Some(Scan { queue, lane, ticket, locked, jobs_locked }) =
        transaction::borrow(|transaction| transaction.scan.take())
    else {
        return;
    };
    transaction::with(|transaction| {
        locked.inspect(|&span| transaction.locked(&queue, lane, span, jobs_locked));
        if let Some(lowest) = transaction.own_keys.get_mut(&(queue.clone(), lane)) {
            *lowest = reached.max(*lowest);
        }
    });
    if ticket.is_some() || running.is_some() {
        shared::with(|memory| {
            running.inspect(|&leases| memory.add_leases(&queue, lane, leases, now));
            ticket.inspect(|&ticket| memory.registry.end_scan(&queue, lane, ticket, reached));
        });
    }
}

/// Ends the scan that an error cut short, if there is one, without raising the floor.
pub(super) fn abandon() {
    end(Key::START, None, Time::DAWN);
}
