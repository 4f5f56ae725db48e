//! Finding the lanes of a queue that a claim should scan.

use std::cell::Cell;
use std::iter::successors;

use crate::job::lane_sql;
use crate::pg::spi::Snapshot::{self, Latest, WithDead};
use crate::pg::spi::statements;
use crate::pg::{self, xact};
use crate::shared;
use crate::shared::lane::{Key, LaneId};
use crate::shared::queue_key::QueueKey;
use crate::time::Time;
use crate::txn::scan::{self, Start};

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
/// each time. Empty when there are no more. The scan of the first may have begun.
pub fn next_priority(queue: &QueueKey, after: LaneId, now: Time) -> (Vec<LaneId>, Option<Start>) {
    let is_fresh = xact::is_read_committed();
    let known = || scan::begin_first((queue, after), rotate, is_fresh, now);
    known().or_else(|| list_in_shared_memory(queue, now).and_then(|()| known())).unwrap_or_else(
        || {
            let mut lanes = heads(queue, after, Latest).map(|(lane, _)| lane).peekable();
            let priority = lanes.peek().map(|lane| lane.priority);
            let mut lanes: Vec<_> =
                lanes.take_while(|lane| Some(lane.priority) == priority).collect();
            rotate(&mut lanes);
            (lanes, None)
        },
    )
}

fn rotate(lanes: &mut [LaneId]) {
    if lanes.len() > 1 {
        lanes.rotate_left(ROTATION.replace(ROTATION.get() + 1) % lanes.len());
    }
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
            shared::with_queue(queue, |partition| partition.registry.begin_listing(queue, now))??;
        if after == LaneId::AFTER_ALL || *began.get_or_insert(generation) != generation {
            return Some(());
        }
        let heads: Vec<_> = heads(queue, after, WithDead).take(LANES_IN_A_STEP).collect();
        let through = heads.get(LANES_IN_A_STEP - 1).map_or(LaneId::AFTER_ALL, |&(lane, _)| lane);
        shared::make_room(heads.len());
        shared::with_queue(queue, |partition| {
            partition.registry.end_listing(queue, generation, (&heads, through), now)
        });
    }
}
