//! The hints that a transaction or savepoint has pending, and how its end passes them on to shared
//! memory. `shared/lane.rs` has the rules that they serve.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::savepoints::Merge;
use crate::config;
use crate::pg::catalog;
use crate::pg::xact::Xid;
use crate::shared::Memory;
use crate::shared::counts::Counts;
use crate::shared::group_floors::{GroupFloor, GroupId};
use crate::shared::in_doubt::Item;
use crate::shared::lane::{LaneId, Span, UnindexedLeases};
use crate::shared::queue_key::{Installation, QueueKey};
use crate::time::Time;

#[derive(Debug, Default)]
pub struct Hints {
    queues: BTreeMap<QueueKey, QueueHints>,
    /// Covers the ids of the jobs that finished, for those who wait in `queue_result`.
    finished: Option<RangeInclusive<i64>>,
    worker_due: Option<Time>,
    group_floors: Vec<(GroupId, GroupFloor)>,
    /// Where jobs have arrived that no floor knows of.
    stale_floors: Option<Installation>,
}

#[derive(Debug, Default)]
pub struct QueueHints {
    lanes: BTreeMap<LaneId, LaneHints>,
    pub counts: Counts,
    /// How many waiting claims may find a job after the commit, and how many after an abort.
    pub(super) to_wake: usize,
    pub(super) to_wake_on_abort: usize,
    /// Whether every waiting claim must look again after the commit.
    pub wakes_all: bool,
}

#[derive(Debug, Default)]
pub(super) struct LaneHints {
    /// Jobs that can be claimed, now or when due, after the commit.
    pub claimable: Option<Span>,
    /// Jobs that scans pass over because they are locked here, and that an abort gives back.
    pub locked: Option<Span>,
    /// Jobs that are running after the commit.
    pub running: Option<UnindexedLeases>,
}

impl QueueHints {
    pub(super) fn lane(&mut self, lane: LaneId) -> &mut LaneHints {
        self.lanes.entry(lane).or_default()
    }
}

impl Hints {
    pub fn queue(&mut self, queue: &QueueKey) -> &mut QueueHints {
        self.queues.entry(queue.clone()).or_default()
    }

    pub fn finished(&mut self, ids: RangeInclusive<i64>) {
        let known = self.finished.take().unwrap_or(ids.clone());
        self.finished = Some(*known.start().min(ids.start())..=*known.end().max(ids.end()));
    }

    /// Asks for a visit of the background worker, no later than `due`.
    pub fn call_worker(&mut self, due: Time) {
        self.worker_due = Some(due.min(self.worker_due.unwrap_or(due)));
    }

    pub fn group_floor(&mut self, group: GroupId, floor: GroupFloor) {
        self.group_floors.push((group, floor));
    }

    pub fn forget_floors(&mut self, installation: Installation) {
        self.stale_floors = Some(installation);
    }

    /// The keys that an abort publishes.
    pub(super) fn locked(&self) -> impl Iterator<Item = (&QueueKey, LaneId, Span)> {
        self.queues.iter().flat_map(|(queue, hints)| {
            hints.lanes.iter().filter_map(move |(&lane, hints)| Some((queue, lane, hints.locked?)))
        })
    }

    pub(super) fn on_commit(&self, memory: &mut Memory, now: Time) {
        for (queue, hints) in &self.queues {
            for (&lane, hints) in &hints.lanes {
                hints.claimable.inspect(|&span| memory.registry.publish(queue, lane, span, now));
                hints.running.inspect(|&leases| memory.add_leases(queue, lane, leases, now));
            }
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
        self.locked()
            .for_each(|(queue, lane, span)| memory.registry.publish(queue, lane, span, now));
        for (queue, hints) in &self.queues {
            memory.wake_for_jobs(queue, hints.to_wake_on_abort, now);
        }
    }

    /// Either end is still possible, so every key waits to be published: see `prepared`.
    pub(super) fn on_prepare(&self, memory: &mut Memory, xid: Xid) {
        for (queue, hints) in &self.queues {
            for (&lane, hints) in &hints.lanes {
                let spans =
                    [hints.claimable, hints.locked, hints.running.map(|leases| leases.span)];
                if let Some(keys) = spans.into_iter().flatten().reduce(Span::union) {
                    memory.in_doubt.add(xid, queue, Item::Keys(lane, keys));
                }
            }
            memory.in_doubt.add(xid, queue, Item::Counts(hints.counts));
        }
        memory.databases.wake_launcher();
    }
}

impl Merge for Hints {
    fn merge(&mut self, inner: Self) {
        for (queue, inner) in inner.queues {
            let hints = self.queues.entry(queue).or_default();
            hints.counts += inner.counts;
            hints.to_wake += inner.to_wake;
            hints.to_wake_on_abort += inner.to_wake_on_abort;
            hints.wakes_all |= inner.wakes_all;
            for (lane, inner) in inner.lanes {
                let hints = hints.lane(lane);
                inner.claimable.inspect(|span| span.add_to(&mut hints.claimable));
                inner.locked.inspect(|span| span.add_to(&mut hints.locked));
                inner.running.inspect(|leases| leases.add_to(&mut hints.running));
            }
        }
        inner.finished.into_iter().for_each(|ids| self.finished(ids));
        inner.worker_due.into_iter().for_each(|due| self.call_worker(due));
        self.group_floors.extend(inner.group_floors);
        self.stale_floors = self.stale_floors.or(inner.stale_floors);
    }
}
