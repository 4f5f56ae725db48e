//! Shared memory: floors, waiters, counters and the worker's deadlines.
//!
//! Everything here is a hint. The tables are the truth, and without preload none of this exists.
//! The structures are plain data, tested without a server; one lock guards them all.

pub mod board;
pub mod counts;
pub mod databases;
pub mod group_floors;
mod in_doubt;
pub mod lane;
mod list;
pub mod news;
pub mod queue_key;
pub mod scan;
mod waiters;
pub mod waiting;

use crate::config;
use crate::pg::latch::Latch;
use crate::pg::shmem::{self, Arena, Shared};
use crate::time::Time;
use board::Board;
use databases::Databases;
use group_floors::GroupFloors;
use in_doubt::InDoubt;
use lane::{LaneId, Span};
use queue_key::QueueKey;
use waiters::Waiters;

pub use in_doubt::resolve_prepared;

pub struct Memory {
    pub board: Board,
    pub databases: Databases,
    pub group_floors: GroupFloors,
    in_doubt: InDoubt,
    waiters: Waiters<Latch>,
}

static MEMORY: Shared<Memory> = Shared::new();

pub fn request() {
    MEMORY.request(|arena: &mut Arena| Memory {
        board: Board::new(
            arena.array(config::max_queues(), None),
            arena.array(config::max_lanes(), board::LaneSlot::UNUSED),
        ),
        databases: Databases::new(arena.array(databases::MAX_DATABASES, None)),
        group_floors: GroupFloors::new(arena.array(group_floors::SLOTS, None)),
        in_doubt: InDoubt::new(arena.array(in_doubt::SLOTS, None)),
        waiters: Waiters::new(arena.array(shmem::max_backends(), None)),
    });
}

/// Whether the library was preloaded.
pub fn exists() -> bool {
    MEMORY.exists()
}

/// Runs `work` under the lock, then wakes whom it rang for. `None` without preload.
pub fn with<T>(work: impl FnOnce(&mut Memory) -> T) -> Option<T> {
    let (result, waiters, launcher) = MEMORY
        .with(|memory| (work(memory), memory.waiters.take_rung(), memory.databases.take_rung()))?;
    waiters.into_iter().chain(launcher).for_each(Latch::set);
    Some(result)
}

impl Memory {
    /// Publishes keys that were read from the index, and that the floor most likely covers already.
    pub fn publish_found(&mut self, queue: &QueueKey, lane: LaneId, spans: &[Span], now: Time) {
        if let Some(due) = self.board.next_due(queue, Time::DAWN) {
            spans.iter().for_each(|&span| self.board.publish(queue, lane, span, now));
            if self.board.next_due(queue, Time::DAWN) != Some(due) {
                self.ring(queue, spans.len(), now);
            }
        }
    }

    /// Wakes as many waiters as there may be new jobs, or one to watch the clock for a later job.
    fn ring(&mut self, queue: &QueueKey, jobs: usize, now: Time) {
        if !self.waiters.is_empty() {
            let due = self.board.next_due(queue, Time::DAWN).unwrap_or(now);
            self.waiters.ring(queue.hash(), due, jobs, now);
        }
    }
}
