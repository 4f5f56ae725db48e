//! The one value in shared memory, and the changes that touch several of its parts.

use std::time::{Duration, Instant};

use super::databases::{self, Databases};
use super::group_floors::{self, GroupFloors};
use super::in_doubt::{self, InDoubt};
use super::lane::{LaneId, Span, UnindexedLeases};
use super::queue_key::{Installation, QueueKey};
use super::registry::{LaneSlot, Registry};
use super::reserves::{self, Reserves};
use super::waiters::Waiters;
use crate::config;
use crate::pg::latch::Latch;
use crate::pg::shareable::shareable;
use crate::pg::shmem::{self, Arena, Shared};
use crate::time::Time;

/// The background worker indexes the lease of a job that still runs after about this long.
const INDEX_LEASES_AFTER: Duration = Duration::from_secs(2);

/// A lapsed job is left to claims for this long, so that they seldom find the worker holding it.
const HEAD_START: Duration = Duration::from_millis(250);

pub struct Memory {
    pub registry: Registry,
    pub databases: Databases,
    pub group_floors: GroupFloors,
    pub in_doubt: InDoubt,
    pub reserves: Reserves,
    pub waiters: Waiters<Latch>,
}

shareable!(Memory { registry, databases, group_floors, in_doubt, reserves, waiters });

static MEMORY: Shared<Memory> = Shared::new();

pub fn request() {
    MEMORY.request(|arena: &mut Arena| Memory {
        registry: Registry::new(
            arena.array(config::max_queues(), None),
            arena.array(config::max_lanes(), LaneSlot::UNUSED),
        ),
        databases: Databases::new(arena.array(databases::MAX_DATABASES, None)),
        group_floors: GroupFloors::new(arena.array(group_floors::SLOTS, None)),
        in_doubt: InDoubt::new(arena.array(in_doubt::SLOTS, None)),
        reserves: Reserves::new(arena.array(reserves::SLOTS, None)),
        waiters: Waiters::new(arena.array(shmem::max_backends(), None)),
    });
}

/// Whether the library was preloaded.
pub fn exists() -> bool {
    MEMORY.exists()
}

/// Runs `work` under the lock, then wakes the processes that it chose. `None` without preload.
pub fn with<T>(work: impl FnOnce(&mut Memory) -> T) -> Option<T> {
    let now = exists().then(Instant::now)?;
    let (result, waiters, launcher) = MEMORY.with(|memory| {
        memory.registry.clock = now;
        (work(memory), memory.waiters.take_to_wake(), memory.databases.take_launcher_to_wake())
    })?;
    waiters.into_iter().chain(launcher).for_each(Latch::set);
    Some(result)
}

impl Memory {
    /// For when jobs may lie anywhere: claims and commits find the floors anew in the indexes.
    pub fn forget_floors(&mut self, installation: Installation) {
        self.registry.forget(installation);
        self.group_floors.forget(installation);
    }

    /// Publishes keys that were read from the index. The floor most likely covers them already,
    /// so waiters are woken only if that changes when the queue is due.
    pub fn publish_found(&mut self, queue: &QueueKey, lane: LaneId, spans: &[Span], now: Time) {
        if let Some(due) = self.registry.next_due(queue, Time::DAWN) {
            spans.iter().for_each(|&span| self.registry.publish(queue, lane, span, now));
            if self.registry.next_due(queue, Time::DAWN) != Some(due) {
                self.wake_for_jobs(queue, spans.len(), now);
            }
        }
    }

    /// Wakes as many waiters as there may be new jobs, or one to set its alarm for a later job.
    pub fn wake_for_jobs(&mut self, queue: &QueueKey, jobs: usize, now: Time) {
        if !self.waiters.is_empty() {
            let due = self.registry.next_due(queue, Time::DAWN).unwrap_or(now);
            self.waiters.wake_for_jobs(queue.hash(), due, jobs, now);
        }
    }

    /// Has the lane remember running jobs, and the background worker come to index their leases.
    pub fn add_leases(
        &mut self,
        queue: &QueueKey,
        lane: LaneId,
        leases: UnindexedLeases,
        now: Time,
    ) {
        self.registry.add_leases(queue, lane, leases, now);
        let due = (leases.until + HEAD_START).min(now + INDEX_LEASES_AFTER);
        self.databases.call_worker(queue.installation.database, due);
    }
}
