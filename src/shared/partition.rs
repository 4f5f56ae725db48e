//! A share of the queues with their waiters, and of the floors of groups and slots, under one lock.

use std::time::Duration;

use super::cache::Cache;
use super::counts::Counts;
use super::group_floors::GroupFloor;
use super::history::{Minute, Timings};
use super::lane::{Key, LaneId, Span, UnindexedLeases};
use super::queue_key::QueueKey;
use super::registry::Registry;
use super::slot_floors::SlotFloor;
use super::waiters::Waiters;
use crate::pg::latch::Latch;
use crate::pg::locked::Summarize;
use crate::pg::shareable::shareable;
use crate::time::Time;

/// The background worker indexes the lease of a job that still runs after about this long.
const INDEX_LEASES_AFTER: Duration = Duration::from_secs(2);

/// A lapsed job is left to claims for this long, so that they seldom find the worker holding it.
const HEAD_START: Duration = Duration::from_millis(250);

pub struct Partition {
    pub registry: Registry,
    pub waiters: Waiters<Latch>,
    pub group_floors: Cache<GroupFloor>,
    pub slot_floors: Cache<SlotFloor>,
    /// The visit to ask for, and to which database, once the lock is released.
    pub(super) worker_due: Option<(u32, Time)>,
}

shareable!(Partition { registry, waiters, group_floors, slot_floors, worker_due });

impl Summarize for Partition {}

impl Partition {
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
        self.wake_from(queue, jobs, Time::DAWN, now);
    }

    /// The same, for jobs that cannot be claimed before `earliest`.
    pub fn wake_from(&mut self, queue: &QueueKey, jobs: usize, earliest: Time, now: Time) {
        if !self.waiters.is_empty() {
            let due = self.registry.due(queue).unwrap_or(now).max(earliest);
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
            self.call_worker(queue, (leases.until + HEAD_START).min(now + INDEX_LEASES_AFTER));
        }
    }

    /// Adds to the counters and, given `timings`, to the history, for which the worker has to come.
    pub fn count(
        &mut self,
        queue: &QueueKey,
        counts: Counts,
        timings: Option<&Timings>,
        now: Time,
    ) {
        let slot = self.registry.slot_of(queue, now);
        slot.counts += counts;
        match (&mut slot.minute, timings) {
            (Some(minute), Some(timings)) => minute.add(counts, timings),
            (none @ None, Some(timings)) if counts != Counts::default() => {
                let minute = none.insert(Minute::around(now));
                minute.add(counts, timings);
                let end = minute.end();
                self.call_worker(queue, end);
            }
            _ => {}
        }
    }

    /// For a minute that the worker could not write.
    pub fn put_back(&mut self, queue: &QueueKey, mut minute: Minute) {
        let slot = self.registry.slot_of(queue, minute.start);
        slot.minute.inspect(|later| minute.add_later(later));
        slot.minute = Some(minute);
    }

    fn call_worker(&mut self, queue: &QueueKey, due: Time) {
        let known = self.worker_due.map_or(due, |(_, known)| known.min(due));
        self.worker_due = Some((queue.installation.database, known));
    }
}
