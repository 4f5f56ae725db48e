//! What this transaction will tell shared memory when it ends: see the rules in `lane`.
//!
//! No borrow of the notes lasts across a call into PostgreSQL, whose callbacks use them too.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::Memory;
use super::counts::Counts;
use super::group_floors::{GroupFloor, GroupId};
use super::in_doubt::Item;
use super::lane::{LaneId, Span, Watch};
use super::queue_key::{Home, QueueKey};
use super::scan;
use crate::config;
use crate::pg::catalog;
use crate::pg::clock::now;
use crate::pg::xact::{self, Xid};
use crate::savepoints::{Merge, PerSavepoint};
use crate::time::Time;

/// A job that is still running after about this long is filed under its lease's end.
const FILE_AFTER: Duration = Duration::from_secs(2);

/// A lapsed job is left to claims for this long, so that they seldom find the worker holding it.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Default)]
struct News {
    queues: BTreeMap<QueueKey, QueueNews>,
    finished: Option<RangeInclusive<i64>>,
    worker_due: Option<Time>,
    group_floors: Vec<(GroupId, GroupFloor)>,
}

#[derive(Default)]
struct QueueNews {
    lanes: BTreeMap<LaneId, LaneNews>,
    counts: Counts,
    /// How many waiters to wake on commit, and on abort.
    to_wake: usize,
    to_wake_on_abort: usize,
    wakes_all: bool,
}

#[derive(Default)]
struct LaneNews {
    offered: Option<Span>,
    held: Option<Span>,
    running: Option<Watch>,
}

thread_local! {
    static NEWS: RefCell<PerSavepoint<News>> = const { RefCell::new(PerSavepoint::new()) };
    /// Set while a statement may have locked jobs that are not noted yet.
    static UNNOTED_LOCKS: Cell<Option<Home>> = const { Cell::new(None) };
}

fn note(change: impl FnOnce(&mut News)) {
    if super::exists() {
        let level = xact::level();
        NEWS.with_borrow_mut(|news| change(news.at(level)));
    }
}

fn note_queue(queue: &QueueKey, change: impl FnOnce(&mut QueueNews)) {
    note(|news| change(news.queues.entry(queue.clone()).or_default()));
}

/// These jobs can be claimed, now or when due, if this transaction commits.
pub fn offered(queue: &QueueKey, lane: LaneId, span: Span, jobs: usize) {
    note_queue(queue, |news| {
        span.add_to(&mut news.lanes.entry(lane).or_default().offered);
        news.to_wake = news.to_wake.saturating_add(jobs);
    });
    scan::note_unpublished(queue, lane, span.first);
}

/// These jobs are locked or removed, and may be claimable again if this transaction aborts.
pub fn held(queue: &QueueKey, lane: LaneId, span: Span, jobs: usize) {
    note_queue(queue, |news| {
        span.add_to(&mut news.lanes.entry(lane).or_default().held);
        news.to_wake_on_abort += jobs;
    });
}

/// These jobs are running if this transaction commits.
pub fn running(queue: &QueueKey, lane: LaneId, watch: Watch) {
    note_queue(queue, |news| watch.add_to(&mut news.lanes.entry(lane).or_default().running));
}

/// A limit may have room for this many more jobs if this transaction commits.
pub fn made_room(queue: &QueueKey, jobs: usize) {
    note_queue(queue, |news| news.to_wake = news.to_wake.saturating_add(jobs));
}

/// Every waiter must look again if this transaction commits.
pub fn settings_changed(queue: &QueueKey) {
    note_queue(queue, |news| news.wakes_all = true);
}

pub fn count(queue: &QueueKey, change: impl FnOnce(&mut Counts)) {
    note_queue(queue, |news| change(&mut news.counts));
}

pub fn finished(id: i64) {
    note(|news| news.add_finished(id..=id));
}

pub fn call_worker(due: Time) {
    note(|news| news.add_worker_due(due));
}

pub fn group_floor(group: GroupId, floor: GroupFloor) {
    note(|news| news.group_floors.push((group, floor)));
}

/// Runs a statement that locks jobs and notes them only afterwards. If it fails in between, the
/// abort throws this home's floors away.
pub fn while_locking<T>(home: Home, work: impl FnOnce() -> T) -> T {
    let outer = UNNOTED_LOCKS.replace(Some(home));
    let result = work();
    UNNOTED_LOCKS.set(outer);
    result
}

pub fn on_release(level: u32) {
    NEWS.with_borrow_mut(|news| news.release(level));
}

pub fn on_commit() {
    scan::forget_unpublished();
    let Some(news) = NEWS.with_borrow_mut(|news| news.take(1)) else {
        return;
    };
    let (now, database) = (now(), catalog::current_database());
    super::with(|memory| {
        for (queue, news) in &news.queues {
            for (&lane, news) in &news.lanes {
                news.offered.inspect(|&span| memory.board.publish(queue, lane, span, now));
                news.running.inspect(|&watch| memory.watch(queue, lane, watch, now));
            }
            if config::track_counters() {
                memory.board.count(queue, news.counts, now);
            }
            memory.ring(queue, news.to_wake, now);
            if news.wakes_all {
                memory.waiters.ring(queue.hash(), now, usize::MAX, now);
            }
        }
        news.finished.inspect(|ids| memory.waiters.ring_finished(ids));
        news.worker_due.map(|due| memory.databases.call_worker(database, due));
        for (group, floor) in news.group_floors {
            memory.group_floors.set(group, floor);
        }
    });
}

/// The transaction, at level 1, or a savepoint was rolled back.
pub fn on_abort(level: u32) {
    scan::abandon();
    if let Some(home) = UNNOTED_LOCKS.take() {
        super::with(|memory| memory.board.forget(home));
    }
    if let Some(news) = NEWS.with_borrow_mut(|news| news.take(level)) {
        let now = now();
        for (queue, news) in &news.queues {
            let held = || news.lanes.iter().filter_map(|(&lane, news)| Some((lane, news.held?)));
            // Some may be jobs that an outer level pushed, and that others' scans cannot see.
            held().for_each(|(lane, span)| scan::note_unpublished(queue, lane, span.first));
            super::with(|memory| {
                held().for_each(|(lane, span)| memory.board.publish(queue, lane, span, now));
                memory.ring(queue, news.to_wake_on_abort, now);
            });
        }
    }
    if level == 1 {
        scan::forget_unpublished();
    }
}

pub fn on_prepare(xid: Xid) {
    scan::forget_unpublished();
    let Some(news) = NEWS.with_borrow_mut(|news| news.take(1)) else {
        return;
    };
    super::with(|memory| {
        for (queue, news) in &news.queues {
            for (&lane, news) in &news.lanes {
                let mut keys = None;
                let spans = [news.offered, news.held, news.running.map(|watch| watch.span)];
                spans.into_iter().flatten().for_each(|span| span.add_to(&mut keys));
                keys.inspect(|&span| memory.in_doubt.add(xid, queue, Item::Keys(lane, span)));
            }
            memory.in_doubt.add(xid, queue, Item::Counts(news.counts));
        }
        memory.databases.ring_launcher();
    });
}

impl Memory {
    /// Puts running jobs under watch, and has the worker come and file them.
    pub fn watch(&mut self, queue: &QueueKey, lane: LaneId, watch: Watch, now: Time) {
        self.board.watch(queue, lane, watch, now);
        self.databases
            .call_worker(queue.home.database, (watch.until + HEAD_START).min(now + FILE_AFTER));
    }
}

impl News {
    fn add_finished(&mut self, ids: RangeInclusive<i64>) {
        let known = self.finished.take().unwrap_or(ids.clone());
        self.finished = Some(*known.start().min(ids.start())..=*known.end().max(ids.end()));
    }

    fn add_worker_due(&mut self, due: Time) {
        self.worker_due = Some(due.min(self.worker_due.unwrap_or(due)));
    }
}

impl Merge for News {
    fn merge(&mut self, inner: Self) {
        for (queue, inner) in inner.queues {
            let news = self.queues.entry(queue).or_default();
            news.counts += inner.counts;
            news.to_wake = news.to_wake.saturating_add(inner.to_wake);
            news.to_wake_on_abort += inner.to_wake_on_abort;
            news.wakes_all |= inner.wakes_all;
            for (lane, inner) in inner.lanes {
                let news = news.lanes.entry(lane).or_default();
                inner.offered.inspect(|span| span.add_to(&mut news.offered));
                inner.held.inspect(|span| span.add_to(&mut news.held));
                inner.running.inspect(|watch| watch.add_to(&mut news.running));
            }
        }
        inner.finished.into_iter().for_each(|ids| self.add_finished(ids));
        inner.worker_due.into_iter().for_each(|due| self.add_worker_due(due));
        self.group_floors.extend(inner.group_floors);
    }
}
