//! The hints that a transaction or savepoint has pending, and how its end passes them on to shared
//! memory. `shared/lane.rs` has the rules that they serve.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::savepoints::Merge;
use super::slot_hints::SlotHints;
use crate::config;
use crate::pg::catalog;
use crate::pg::xact::Xid;
use crate::shared::Memory;
use crate::shared::cache::Stamp;
use crate::shared::counts::Counts;
use crate::shared::group_floors::GroupFloor;
use crate::shared::in_doubt::Item;
use crate::shared::lane::{Key, Lane, LaneId, Span, UnindexedLeases};
use crate::shared::queue_key::{Installation, QueueKey};
use crate::shared::spans::Spans;
use crate::time::Time;

/// Hints are kept for so many queues and lanes. The queues beyond lose their floors at the end.
const MOST_QUEUES: usize = 4096;
pub(super) const MOST_LANES: usize = 16_384;

#[derive(Debug, Default)]
pub struct Hints {
    queues: BTreeMap<QueueKey, QueueHints>,
    lanes: BTreeMap<(QueueKey, LaneId), LaneHints>,
    overflow: Option<Box<Overflow>>,
    pub slots: SlotHints,
    /// Covers the ids of the jobs that finished, for those who wait in `queue_result`.
    finished: Option<RangeInclusive<i64>>,
    worker_due: Option<Time>,
    group_floors: Vec<(Stamp, GroupFloor)>,
    /// Where jobs have arrived that no floor knows of.
    stale_floors: Option<Installation>,
}

#[derive(Debug, Default)]
pub struct QueueHints {
    pub counts: Counts,
    /// How many waiting claims may find a job after the commit, and how many after an abort.
    pub(super) to_wake: usize,
    pub(super) to_wake_on_abort: usize,
    /// Whether every waiting claim must look again after the commit.
    pub wakes_all: bool,
    /// When a lease now ends that was made shorter.
    pub lease_cut_to: Option<Time>,
}

#[derive(Debug, Default)]
pub struct LaneHints {
    /// Jobs that can be claimed, now or when due, after the commit.
    pub(super) claimable: Spans<Key, 3>,
    /// Jobs that scans pass over because they are locked here, and that an abort gives back.
    pub(super) locked: Spans<Key, 3>,
    /// Jobs that are running after the commit.
    pub running: UnindexedLeases,
    /// Whether the lane's other leases are indexed after the commit.
    pub ends_indexing: bool,
}

/// In place of the hints that found no room.
#[derive(Debug)]
struct Overflow {
    installation: Installation,
    /// A part of the hash of each queue that they were for.
    queues: BTreeSet<u16>,
    /// What they are written to, and never read from.
    discarded: (QueueHints, LaneHints),
}

impl Overflow {
    fn of<'a>(overflow: &'a mut Option<Box<Self>>, queue: &QueueKey) -> &'a mut Self {
        let (installation, queues) = (queue.installation, BTreeSet::new());
        let new = || Box::new(Self { installation, queues, discarded: Default::default() });
        let overflow = overflow.get_or_insert_with(new);
        overflow.queues.insert(queue.hash() as u16);
        overflow
    }

    fn forget_floors(&self, memory: &mut Memory) {
        memory.forget_queues(self.installation, |hash| self.queues.contains(&(hash as u16)));
    }
}

impl Hints {
    pub fn queue(&mut self, queue: &QueueKey) -> &mut QueueHints {
        if self.queues.len() >= MOST_QUEUES && !self.queues.contains_key(queue) {
            return &mut Overflow::of(&mut self.overflow, queue).discarded.0;
        }
        self.queues.entry(queue.clone()).or_default()
    }

    pub fn lane(&mut self, queue: &QueueKey, lane: LaneId) -> &mut LaneHints {
        let place = (queue.clone(), lane);
        if self.lanes.len() >= MOST_LANES && !self.lanes.contains_key(&place) {
            return &mut Overflow::of(&mut self.overflow, queue).discarded.1;
        }
        self.lanes.entry(place).or_default()
    }

    pub fn finished(&mut self, ids: RangeInclusive<i64>) {
        let known = self.finished.take().unwrap_or(ids.clone());
        self.finished = Some(*known.start().min(ids.start())..=*known.end().max(ids.end()));
    }

    /// Asks for a visit of the background worker, no later than `due`.
    pub fn call_worker(&mut self, due: Time) {
        self.worker_due = Some(due.min(self.worker_due.unwrap_or(due)));
    }

    pub fn group_floor(&mut self, group: Stamp, floor: GroupFloor) {
        self.group_floors.push((group, floor));
    }

    pub fn forget_floors(&mut self, installation: Installation) {
        self.stale_floors = Some(installation);
    }

    pub(super) fn has_overflowed(&self) -> bool {
        self.overflow.is_some()
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = (&QueueKey, LaneId, &LaneHints)> {
        self.lanes.iter().map(|((queue, lane), hints)| (queue, *lane, hints))
    }

    pub(super) fn on_commit(&self, memory: &mut Memory, now: Time) {
        for (queue, lane, hints) in self.lanes() {
            hints.claimable.iter().for_each(|it| memory.registry.publish(queue, lane, it, now));
            memory.add_leases(queue, lane, &hints.running, now);
            if hints.ends_indexing {
                memory.registry.change(queue, lane, Lane::end_indexing);
            }
        }
        self.overflow.iter().for_each(|overflow| overflow.forget_floors(memory));
        self.slots.on_commit(memory);
        for (queue, hints) in &self.queues {
            let recount_at = self.slots.leaves_out(queue).then_some(now).or(hints.lease_cut_to);
            recount_at.inspect(|&time| memory.recount_at(queue, time));
            if config::track_counters() {
                memory.registry.count(queue, hints.counts, now);
            }
            memory.wake_for_jobs(queue, hints.to_wake, now);
            if hints.wakes_all {
                memory.waiters.wake_for_jobs(queue.hash(), now, usize::MAX, now);
            }
        }
        self.finished.iter().for_each(|ids| memory.waiters.wake_for_results(ids));
        self.worker_due
            .inspect(|&due| memory.databases.call_worker(catalog::current_database(), due));
        self.group_floors.iter().for_each(|&(group, floor)| memory.group_floors.set(group, floor));
        self.stale_floors.inspect(|&installation| memory.forget_floors(installation));
    }

    pub(super) fn on_abort(&self, memory: &mut Memory, now: Time) {
        for (queue, lane, hints) in self.lanes() {
            hints.locked.iter().for_each(|span| memory.registry.publish(queue, lane, span, now));
        }
        self.overflow.iter().for_each(|overflow| overflow.forget_floors(memory));
        self.slots.on_abort(memory);
        for (queue, hints) in &self.queues {
            self.slots.leaves_out(queue).then(|| memory.recount_at(queue, now));
            memory.wake_for_jobs(queue, hints.to_wake_on_abort, now);
        }
    }

    /// Either end is still possible, so every key waits to be published: see `prepared`.
    pub(super) fn on_prepare(&self, memory: &mut Memory, xid: Xid) {
        for (queue, lane, hints) in self.lanes() {
            let mut keys = hints.claimable;
            keys.add_all(&hints.locked);
            keys.iter().for_each(|span| memory.add_in_doubt(xid, queue, Item::Keys(lane, span)));
            let leases = |span: Span| Item::Leases(lane, span, hints.running.until);
            hints.running.spans.iter().for_each(|it| memory.add_in_doubt(xid, queue, leases(it)));
        }
        self.overflow.iter().for_each(|overflow| overflow.forget_floors(memory));
        for (queue, hints) in &self.queues {
            memory.add_in_doubt(xid, queue, Item::Counts(hints.counts));
        }
        memory.databases.wake_launcher();
    }
}

impl Merge for Hints {
    fn merge(&mut self, inner: Self) {
        for (queue, inner) in inner.queues {
            let hints = self.queue(&queue);
            hints.counts += inner.counts;
            hints.to_wake += inner.to_wake;
            hints.to_wake_on_abort += inner.to_wake_on_abort;
            hints.wakes_all |= inner.wakes_all;
            hints.lease_cut_to = hints.lease_cut_to.into_iter().chain(inner.lease_cut_to).min();
        }
        for ((queue, lane), inner) in inner.lanes {
            let hints = self.lane(&queue, lane);
            hints.claimable.add_all(&inner.claimable);
            hints.locked.add_all(&inner.locked);
            hints.running.add_all(&inner.running);
            hints.ends_indexing |= inner.ends_indexing;
        }
        match (&mut self.overflow, inner.overflow) {
            (Some(overflow), Some(inner)) => overflow.queues.extend(inner.queues),
            (overflow @ None, inner) => *overflow = inner,
            (Some(_), None) => {}
        }
        self.slots.merge(inner.slots);
        inner.finished.into_iter().for_each(|ids| self.finished(ids));
        inner.worker_due.into_iter().for_each(|due| self.call_worker(due));
        self.group_floors.extend(inner.group_floors);
        self.stale_floors = self.stale_floors.or(inner.stale_floors);
    }
}
