//! A claim's side of the floor protocol in `lane`: where its scan starts, and what it leaves.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::lane::{Key, LaneId, Route, Span, Watch};
use super::news;
use super::queue_key::QueueKey;
use crate::pg::xact;
use crate::time::Time;

/// The scan under way. It is kept here so that the abort callback can end it.
struct Scan {
    queue: QueueKey,
    lane: LaneId,
    ticket: Option<u64>,
    locked: Option<Span>,
    jobs_locked: usize,
}

thread_local! {
    static SCAN: RefCell<Option<Scan>> = const { RefCell::new(None) };
    /// For each lane, the lowest key that only this transaction may be able to claim so far.
    static UNPUBLISHED: RefCell<BTreeMap<(QueueKey, LaneId), Key>> = const { RefCell::new(BTreeMap::new()) };
}

pub(super) fn note_unpublished(queue: &QueueKey, lane: LaneId, key: Key) {
    if super::exists() {
        UNPUBLISHED.with_borrow_mut(|keys| {
            let lowest = keys.entry((queue.clone(), lane)).or_insert(key);
            *lowest = key.min(*lowest);
        });
    }
}

pub(super) fn forget_unpublished() {
    UNPUBLISHED.with_borrow_mut(BTreeMap::clear);
}

/// The lanes of the first priority beyond `after` that may have a job due, for this transaction.
/// `None` if shared memory does not know the queue's lanes.
pub fn due_lanes(queue: &QueueKey, after: LaneId, now: Time) -> Option<Vec<LaneId>> {
    let mut lanes = super::with(|memory| memory.board.due_lanes(queue, after, now))??;
    UNPUBLISHED.with_borrow(|keys| {
        let own = keys.range((queue.clone(), after)..).take_while(|((other, _), _)| other == queue);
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
        super::with(|memory| memory.board.begin_scan(queue, lane, fresh_snapshot, now))
    else {
        return (Route::from(Key::START), false);
    };
    SCAN.set(Some(Scan { queue: queue.clone(), lane, ticket, locked: None, jobs_locked: 0 }));
    let own = UNPUBLISHED.with_borrow(|keys| keys.get(&(queue.clone(), lane)).copied());
    (own.map_or(route, |own| Route::from(own.min(route.start()))), ticket.is_some())
}

pub fn note_locked(key: Key) {
    SCAN.with_borrow_mut(|scan| {
        if let Some(scan) = scan {
            Span::of(key).add_to(&mut scan.locked);
            scan.jobs_locked += 1;
        }
    });
}

/// The scan dealt with every key below `reached`, and passed the `running` jobs.
pub fn end(reached: Key, running: Option<Watch>, now: Time) {
    let Some(Scan { queue, lane, ticket, locked, jobs_locked }) = SCAN.take() else {
        return;
    };
    locked.inspect(|&span| news::held(&queue, lane, span, jobs_locked));
    if ticket.is_some() || running.is_some() {
        super::with(|memory| {
            running.inspect(|&watch| memory.watch(&queue, lane, watch, now));
            ticket.inspect(|&ticket| memory.board.end_scan(&queue, lane, ticket, reached));
        });
    }
    UNPUBLISHED.with_borrow_mut(|keys| {
        keys.entry((queue, lane)).and_modify(|lowest| *lowest = reached.max(*lowest));
    });
}

/// Ends the scan that an error cut short, if there is one.
pub(super) fn abandon() {
    end(Key::START, None, Time::DAWN);
}
