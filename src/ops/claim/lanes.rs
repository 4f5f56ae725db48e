//! Finding the lanes of a queue that a claim should scan.

use std::cell::Cell;
use std::iter::successors;

use crate::job::lane_sql;
use crate::pg;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared;
use crate::shared::lane::{Key, LaneId};
use crate::shared::queue_key::QueueKey;
use crate::time::Time;
use crate::txn::scan;

statements! {
    NEXT_LANE = "
        SELECT priority, bucket, due_at, id FROM queue_ext.job
        WHERE (priority, bucket) > ($2, $3) AND", lane_sql::in_queue(), "
        ORDER BY priority, bucket, due_at, id LIMIT 1";
}

thread_local! {
    /// Counts this connection's claims, from a random start, to spread them over the buckets.
    static ROTATION: Cell<usize> = Cell::new(pg::random() as u16 as usize);
}

/// The buckets of the first priority beyond `after` that may have a job due, starting with another
/// each time. Empty when there are no more.
pub fn next_priority(queue: &QueueKey, after: LaneId, now: Time) -> Vec<LaneId> {
    let mut lanes = scan::due_lanes(queue, after, now)
        .or_else(|| {
            list_in_shared_memory(queue, now).and_then(|()| scan::due_lanes(queue, after, now))
        })
        .unwrap_or_else(|| {
            let mut lanes = heads(queue, after).map(|(lane, _)| lane).peekable();
            let priority = lanes.peek().map(|lane| lane.priority);
            lanes.take_while(|lane| Some(lane.priority) == priority).collect()
        });
    if lanes.len() > 1 {
        let first = ROTATION.replace(ROTATION.get() + 1) % lanes.len();
        lanes.rotate_left(first);
    }
    lanes
}

/// Each lane beyond `after` with its first key, from the index.
fn heads(queue: &QueueKey, after: LaneId) -> impl Iterator<Item = (LaneId, Key)> {
    let next = |after: LaneId| {
        NEXT_LANE.first(Latest, &[&queue.name, &after.priority, &after.bucket], |row| {
            (
                LaneId { priority: row.get(), bucket: row.get() },
                Key { at: row.get(), id: row.get() },
            )
        })
    };
    successors(next(after), move |&(lane, _)| next(lane))
}

fn list_in_shared_memory(queue: &QueueKey, now: Time) -> Option<()> {
    let generation = shared::with(|memory| memory.registry.begin_listing(queue, now))??;
    let heads: Vec<_> = heads(queue, LaneId::BEFORE_ALL).collect();
    shared::with(|memory| memory.registry.end_listing(queue, generation, &heads, now))
}
