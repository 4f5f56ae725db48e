//! The one value in shared memory, and the changes that touch several of its parts.

use std::time::{Duration, Instant};

use super::cache::Cache;
use super::census::Censuses;
use super::databases::{self, Database, Databases, LeftoverFloor};
use super::group_floors::{self, GroupFloor};
use super::hash_table::HashTable;
use super::in_doubt::{self, InDoubt, Item};
use super::lane::{Key, LaneId, Span, UnindexedLeases};
use super::lane_tree::{LaneTrees, Node};
use super::queue_key::{Installation, QueueKey};
use super::registry::Registry;
use super::reserves::{self, Reserves};
use super::slot_floors::{self, SlotFloor};
use super::tallies::{self, Tallies};
use super::waiters::Waiters;
use super::walks::{self, TimerFloor};
use crate::config;
use crate::pg::catalog;
use crate::pg::latch::Latch;
use crate::pg::shareable::shareable;
use crate::pg::shmem::{self, Arena, Shared};
use crate::pg::xact::Xid;
use crate::time::Time;

/// The background worker indexes the lease of a job that still runs after about this long.
const INDEX_LEASES_AFTER: Duration = Duration::from_secs(2);

/// A lapsed job is left to claims for this long, so that they seldom find the worker holding it.
const HEAD_START: Duration = Duration::from_millis(250);

pub struct Memory {
    pub registry: Registry,
    pub databases: Databases,
    pub group_floors: Cache<GroupFloor>,
    pub timer_floors: Cache<TimerFloor>,
    pub slot_floors: Cache<SlotFloor>,
    pub tallies: Tallies,
    pub in_doubt: InDoubt,
    pub reserves: Reserves,
    pub waiters: Waiters<Latch>,
}

shareable!(Memory {
    registry,
    databases,
    group_floors,
    timer_floors,
    slot_floors,
    tallies,
    in_doubt,
    reserves,
    waiters
});

static MEMORY: Shared<Memory> = Shared::new();

pub fn request() {
    MEMORY.request(|arena: &mut Arena| Memory {
        registry: Registry::new(
            arena.array(config::max_queues(), None),
            LaneTrees::new(arena.array(config::max_lanes(), Node::UNUSED)),
            Censuses::new(arena.array(databases::MAX_DATABASES, None)),
        ),
        databases: Databases::new(arena.array(databases::MAX_DATABASES, None)),
        group_floors: Cache::new(arena.array(group_floors::SLOTS, None)),
        timer_floors: Cache::new(arena.array(walks::FLOORS, None)),
        slot_floors: Cache::new(arena.array(slot_floors::SLOTS, None)),
        tallies: Tallies::new(
            arena.array(tallies::MOST_TALLIES, None),
            HashTable::new(arena.array(tallies::SLOTS, None)),
        ),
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

/// The same for what is kept of the current database. Also `None` if it has no entry.
pub fn with_database<T>(work: impl FnOnce(&mut Database) -> T) -> Option<T> {
    let oid = catalog::current_database();
    with(|memory| memory.databases.get(oid).map(work))?
}

impl Memory {
    /// For when jobs may lie anywhere: claims and commits find the floors anew in the indexes.
    pub fn forget_floors(&mut self, installation: Installation) {
        self.forget_queues(installation, |_| true);
        self.group_floors.forget(installation);
        self.timer_floors.forget(installation);
        self.slot_floors.forget(installation);
        if let Some(database) = self.databases.get(installation.database) {
            database.leftovers = LeftoverFloor::UNKNOWN;
        }
    }

    /// The same for what is known of the queues with certain hashes, but for their groups.
    pub fn forget_queues(&mut self, installation: Installation, is_affected: impl Fn(u64) -> bool) {
        self.registry.forget(installation, is_affected);
        self.tallies.remove_where(|it| it == installation);
    }

    /// Publishes those of a lane's `first` keys in the index that it does not know of. If there are
    /// any, it may have missed more, from `rest` on.
    pub fn publish_found(
        &mut self,
        queue: &QueueKey,
        id: LaneId,
        first: &[Key],
        rest: Option<Key>,
        now: Time,
    ) {
        if self.registry.is_listed(queue) {
            let mut missed = 0;
            self.registry.tell(queue, id, now, |lane| {
                missed = first.iter().chain(&rest).filter(|&&key| !lane.covers(key)).count();
                if missed > 0 {
                    let spans = first.iter().copied().map(Span::of).chain(rest.map(Span::from));
                    spans.for_each(|span| lane.publish(span, now));
                }
            });
            if missed > 0 {
                self.wake_for_jobs(queue, missed, now);
            }
        }
    }

    /// Wakes as many waiters as there may be new jobs, or one to set its alarm for a later job.
    pub fn wake_for_jobs(&mut self, queue: &QueueKey, jobs: usize, now: Time) {
        if !self.waiters.is_empty() {
            let due = self.registry.due(queue).unwrap_or(now);
            self.waiters.wake_for_jobs(queue.hash(), due, jobs, now);
        }
    }

    /// Has the lane remember running jobs, and the background worker come to index their leases.
    pub fn add_leases(
        &mut self,
        queue: &QueueKey,
        lane: LaneId,
        leases: &UnindexedLeases,
        now: Time,
    ) {
        if !leases.is_empty() {
            self.registry.tell(queue, lane, now, |lane| lane.add_leases(leases));
            let due = (leases.until + HEAD_START).min(now + INDEX_LEASES_AFTER);
            self.databases.call_worker(queue.installation.database, due);
        }
    }

    /// Has the queue's tally, if it has one, counted again by this time.
    pub fn recount_at(&mut self, queue: &QueueKey, time: Time) {
        if self.tallies.recount_at(queue, time) {
            self.databases.call_worker(queue.installation.database, time);
        }
    }

    pub fn remove_databases(&mut self, is_gone: impl Fn(u32) -> bool) {
        self.registry.censuses.remove_where(&is_gone);
        self.tallies.remove_where(|installation| is_gone(installation.database));
        self.databases.remove_where(|database| is_gone(database.oid));
    }

    pub fn add_in_doubt(&mut self, xid: Xid, queue: &QueueKey, item: Item) {
        if !self.in_doubt.add(xid, queue, item) {
            self.registry.censuses.void(queue.installation);
        }
    }
}
