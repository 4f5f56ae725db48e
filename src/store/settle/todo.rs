//! What this transaction has to settle before it commits.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::id_set::IdSet;
use crate::pg::xact;
use crate::savepoints::{Merge, PerSavepoint};
use crate::shared::queue_key::QueueKey;
use crate::store::job::Job;
use crate::text::Text;

#[derive(Default)]
pub struct Todo {
    /// Jobs that are done.
    pub done: IdSet,
    /// Jobs that were cancelled, or removed before they were done.
    pub dropped: IdSet,
    /// New jobs that wait for others.
    pub pushed: IdSet,
    /// Other jobs that wait for others, and may have nothing left to wait for.
    pub blocked: IdSet,
    /// Groups that changed, each with the lowest id that joined it.
    pub groups: BTreeMap<(QueueKey, Text), i64>,
    /// Queues whose settings for groups changed.
    pub regrouped: BTreeSet<QueueKey>,
    /// Dedupe keys whose job was removed.
    pub keys: BTreeSet<(QueueKey, Text)>,
    pub newly_limited: BTreeSet<QueueKey>,
    pub adopts_leftovers: bool,
}

impl Todo {
    pub fn is_empty(&self) -> bool {
        self.only_finishes()
            && self.done.is_empty()
            && self.dropped.is_empty()
            && self.newly_limited.is_empty()
    }

    /// Whether there is nothing to do unless some job has dependents.
    pub fn only_finishes(&self) -> bool {
        self.pushed.is_empty()
            && self.blocked.is_empty()
            && self.groups.is_empty()
            && self.regrouped.is_empty()
            && self.keys.is_empty()
            && !self.adopts_leftovers
    }

    pub fn join_group(&mut self, queue: &QueueKey, key: &Text, id: i64) {
        let lowest = self.groups.entry((queue.clone(), key.clone())).or_insert(id);
        *lowest = id.min(*lowest);
    }

    pub fn touch_group(&mut self, queue: &QueueKey, key: &Text) {
        self.join_group(queue, key, i64::MAX);
    }

    /// Has the group settled without trust in its floors.
    pub fn rescan_group(&mut self, queue: &QueueKey, key: &Text) {
        self.join_group(queue, key, RESCAN);
    }
}

/// In place of the lowest id that joined a group. No job has it.
pub const RESCAN: i64 = 0;

impl Merge for Todo {
    fn merge(&mut self, inner: Self) {
        self.done.add_all(&inner.done);
        self.dropped.add_all(&inner.dropped);
        self.pushed.add_all(&inner.pushed);
        self.blocked.add_all(&inner.blocked);
        inner.groups.iter().for_each(|((queue, key), &id)| self.join_group(queue, key, id));
        self.regrouped.extend(inner.regrouped);
        self.keys.extend(inner.keys);
        self.newly_limited.extend(inner.newly_limited);
        self.adopts_leftovers |= inner.adopts_leftovers;
    }
}

thread_local! {
    static TODO: RefCell<PerSavepoint<Todo>> = const { RefCell::new(PerSavepoint::new()) };
}

pub fn note(change: impl FnOnce(&mut Todo)) {
    let level = xact::level();
    TODO.with_borrow_mut(|todo| change(todo.at(level)));
}

/// The job's group, if it is in one, may have a turn to give or to take back.
pub fn touch_group(job: &Job) {
    if let (Some(key), Some(_)) = (&job.group_key, job.turn) {
        note(|todo| todo.touch_group(&job.queue, key));
    }
}

/// For the end of the transaction, when no savepoint is left.
pub(super) fn peek<T>(look: impl FnOnce(&Todo) -> T) -> T {
    TODO.with_borrow_mut(|todo| look(todo.at(1)))
}

pub(super) fn take() -> Todo {
    TODO.with_borrow_mut(|todo| todo.take(1)).unwrap_or_default()
}

pub fn on_release(level: u32) {
    TODO.with_borrow_mut(|todo| todo.release(level));
}

pub fn on_abort(level: u32) {
    TODO.with_borrow_mut(|todo| todo.take(level));
}
