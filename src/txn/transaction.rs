//! The value itself, and the way to reach it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::commit_work::CommitWork;
use super::hints::Hints;
use super::savepoints::{Merge, PerSavepoint};
use crate::pg::xact;
use crate::shared::lane::{Key, LaneId, Span, UnindexedLeases};
use crate::shared::queue_key::{Installation, QueueKey};

#[derive(Debug)]
pub struct Transaction {
    pub(super) pending: PerSavepoint<Pending>,
    /// The nesting level that notes go to. [`with`] sets it.
    level: u32,
    /// For each lane, the lowest key that this transaction made claimable and has not scanned
    /// past. Until the commit the floor does not know of it, so its own claims start here.
    pub(super) own_keys: BTreeMap<(QueueKey, LaneId), Key>,
    pub(super) scan: Option<Scan>,
    /// Set while a statement may have locked jobs that are not in the hints yet.
    pub(super) unnoted_locks: Option<Installation>,
    /// Set while a call waits: the queues in which to wake another waiter when it leaves.
    pub(super) waiting_in: Option<Vec<QueueKey>>,
}

/// What one savepoint, or the transaction outside any, has yet to tell.
#[derive(Debug, Default)]
pub(super) struct Pending {
    pub hints: Hints,
    pub work: CommitWork,
    pub uncommitted: Uncommitted,
}

/// What this transaction sees of concurrency limits that others do not, and that an abort would
/// undo. `flow/limits/slots.rs` must build nothing lasting on it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uncommitted {
    pub changed_settings: bool,
    pub ended_a_lease: bool,
    pub wrote_slot_marker: bool,
}

/// A claim's scan of one lane, while it is under way.
#[derive(Debug)]
pub(super) struct Scan {
    pub queue: QueueKey,
    pub lane: LaneId,
    pub ticket: Option<u64>,
    pub locked: Option<Span>,
    pub jobs_locked: usize,
}

thread_local! {
    static CURRENT: RefCell<Transaction> = const { RefCell::new(Transaction::new()) };
}

/// Reads or adds to what is pending. `work` must not call PostgreSQL, which may run a callback
/// that needs the value too.
pub fn with<T>(work: impl FnOnce(&mut Transaction) -> T) -> T {
    let level = xact::level();
    borrow(|transaction| {
        transaction.level = level;
        work(transaction)
    })
}

/// The same, for `work` that adds nothing to the current savepoint.
pub(super) fn borrow<T>(work: impl FnOnce(&mut Transaction) -> T) -> T {
    CURRENT.with_borrow_mut(work)
}

/// Runs a statement that locks jobs, and can note them only afterwards. If it fails in between,
/// nobody knows which keys to publish, so the abort throws the installation's floors away.
pub fn while_locking<T>(installation: Installation, work: impl FnOnce() -> T) -> T {
    let outer = borrow(|transaction| transaction.unnoted_locks.replace(installation));
    let result = work();
    borrow(|transaction| transaction.unnoted_locks = outer);
    result
}

impl Transaction {
    pub const fn new() -> Self {
        Self {
            pending: PerSavepoint::new(),
            level: 1,
            own_keys: BTreeMap::new(),
            scan: None,
            unnoted_locks: None,
            waiting_in: None,
        }
    }

    pub fn hints(&mut self) -> &mut Hints {
        &mut self.pending.at(self.level).hints
    }

    pub fn work(&mut self) -> &mut CommitWork {
        &mut self.pending.at(self.level).work
    }

    /// Removes the commit work. Call it only when no savepoint is left.
    pub fn take_work(&mut self) -> CommitWork {
        std::mem::take(self.work())
    }

    pub fn has_work(&self) -> bool {
        self.pending.iter().any(|pending| !pending.work.is_empty())
    }

    pub fn note_uncommitted(&mut self) -> &mut Uncommitted {
        &mut self.pending.at(self.level).uncommitted
    }

    /// Of all levels together.
    pub fn uncommitted(&self) -> Uncommitted {
        let mut all = Uncommitted::default();
        self.pending.iter().for_each(|pending| all.merge(pending.uncommitted));
        all
    }

    /// These jobs can be claimed, now or when due, after the commit. It wakes `waiters` for them.
    pub fn claimable(&mut self, queue: &QueueKey, lane: LaneId, span: Span, waiters: usize) {
        let hints = self.hints().queue(queue);
        span.add_to(&mut hints.lane(lane).claimable);
        hints.to_wake += waiters;
        self.add_own_key(queue, lane, span.first);
    }

    /// These jobs are locked or removed. An abort publishes them again, and wakes `waiters`.
    pub fn locked(&mut self, queue: &QueueKey, lane: LaneId, span: Span, waiters: usize) {
        let hints = self.hints().queue(queue);
        span.add_to(&mut hints.lane(lane).locked);
        hints.to_wake_on_abort += waiters;
    }

    /// These jobs are running after the commit.
    pub fn running(&mut self, queue: &QueueKey, lane: LaneId, leases: UnindexedLeases) {
        leases.add_to(&mut self.hints().queue(queue).lane(lane).running);
    }

    /// A concurrency limit may have room for one more job.
    pub fn lease_ended(&mut self, queue: &QueueKey) {
        self.hints().queue(queue).to_wake += 1;
        self.note_uncommitted().ended_a_lease = true;
    }

    pub(super) fn add_own_key(&mut self, queue: &QueueKey, lane: LaneId, key: Key) {
        let lowest = self.own_keys.entry((queue.clone(), lane)).or_insert(key);
        *lowest = key.min(*lowest);
    }
}

impl Merge for Pending {
    fn merge(&mut self, inner: Self) {
        self.hints.merge(inner.hints);
        self.work.merge(inner.work);
        self.uncommitted.merge(inner.uncommitted);
    }
}

impl Merge for Uncommitted {
    fn merge(&mut self, inner: Self) {
        self.changed_settings |= inner.changed_settings;
        self.ended_a_lease |= inner.ended_a_lease;
        self.wrote_slot_marker |= inner.wrote_slot_marker;
    }
}
