//! Finding the lanes of a queue that a claim should scan.

use std::cell::Cell;
use std::iter::successors;

use crate::job::lane_sql;
use crate::pg;
use crate::pg::spi::Snapshot::{self, Latest, WithDead};
use crate::pg::spi::statements;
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

/// A listing tells shared memory of so many lanes at a time.
const LANES_IN_A_STEP: usize = 256;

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
            let mut lanes = heads(queue, after, Latest).map(|(lane, _)| lane).peekable();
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
fn heads(
    queue: &QueueKey,
    after: LaneId,
    snapshot: Snapshot,
) -> impl Iterator<Item = (LaneId, Key)> {
    let next = move |after: LaneId| {
        NEXT_LANE.first(snapshot, &[&queue.name, &after.priority, &after.bucket], |row| {
            (
                LaneId { priority: row.get(), bucket: row.get() },
                Key { at: row.get(), id: row.get() },
            )
        })
    };
    successors(next(after), move |&(lane, _)| next(lane))
}

/// It takes dead entries for jobs, so that it need not pass them. Each step is kept if a timeout ends
/// the next.
fn list_in_shared_memory(queue: &QueueKey, now: Time) -> Option<()> {
    let mut began = None;
    loop {
        let (generation, after) =
            shared::with(|memory| memory.registry.begin_listing(queue, now))??;
        if after == LaneId::AFTER_ALL || *began.get_or_insert(generation) != generation {
            return Some(());
        }
        let heads: Vec<_> = heads(queue, after, WithDead).take(LANES_IN_A_STEP).collect();
        let through = heads.get(LANES_IN_A_STEP - 1).map_or(LaneId::AFTER_ALL, |&(lane, _)| lane);
        shared::with(|memory| {
            memory.registry.end_listing(queue, generation, (&heads, through), now)
        });
    }
}
