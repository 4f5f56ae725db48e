//! The value itself, and the way to reach it.

use std::cell::RefCell;

use super::commit_work::{CommitWork, MOST_IN_MEMORY, Unsettled};
use super::hints::Hints;
use super::id_set::IdSet;
use super::looks::{Looked, Looks};
use super::own_keys::OwnKeys;
use super::savepoints::{Merge, PerSavepoint};
use crate::pg::xact;
use crate::shared::lane::{Key, LaneId, Span};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::Spans;
use crate::shared::tallies::Claim;
use crate::time::Time;

#[derive(Debug)]
pub struct Transaction {
    pub(super) pending: PerSavepoint<Pending>,
    /// The nesting level that notes go to. [`with`] sets it.
    pub(super) level: u32,
    pub(super) own_keys: OwnKeys,
    pub looks: Looks,
    pub(super) scan: Option<Scan>,
    /// The jobs that it has replaced lately, whether or not that was undone.
    pub replaced: IdSet,
    /// Set while a call waits: the queues in which to wake another waiter when it leaves.
    pub(super) waiting_in: Option<Vec<QueueKey>>,
}

/// What one savepoint, or the transaction outside any, has yet to tell.
#[derive(Debug, Default)]
pub(super) struct Pending {
    pub hints: Hints,
    pub work: CommitWork,
    pub uncommitted: Uncommitted,
    pub looked: Looked,
    /// The work of outer levels that was written down in this one, by level. A rollback undoes the
    /// writing, and gives it back.
    pub written_down: Vec<(u32, Unsettled)>,
}

/// What this transaction sees of limits that others do not, and that an abort would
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
    pub locked: Spans<Key, 3>,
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

impl Transaction {
    pub const fn new() -> Self {
        Self {
            pending: PerSavepoint::new(),
            level: 1,
            own_keys: OwnKeys::NONE,
            looks: Looks::NONE,
            scan: None,
            replaced: IdSet::NONE,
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

    /// Removes the unsettled work of a level that has too much, for the caller to write down.
    pub fn take_excess(&mut self) -> Option<Unsettled> {
        let seen = || self.pending.iter().filter_map(|it| it.work.seen.as_ref());
        if seen().any(|seen| seen.size() > MOST_IN_MEMORY) {
            self.forget_looks();
        }
        let mut levels = self.pending.levels();
        let (level, large) = levels.find(|(_, it)| it.work.unsettled.size() > MOST_IN_MEMORY)?;
        let excess = std::mem::take(&mut large.work.unsettled);
        drop(levels);
        if level < self.level {
            self.pending.at(self.level).written_down.push((level, excess.clone()));
        }
        Some(excess)
    }

    /// After a release: what is now written down at its own level is rolled back along with that.
    pub(super) fn drop_written_down(&mut self) {
        for (level, pending) in self.pending.levels() {
            pending.written_down.retain(|&(origin, _)| origin < level);
        }
    }

    pub fn misfiled(&self) -> impl Iterator<Item = &IdSet> {
        self.pending.iter().map(|pending| &pending.work.misfiled)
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
        self.hints().lane(queue, lane).claimable.add(span);
        self.hints().queue(queue).to_wake += waiters;
        self.own_keys.add(queue, lane, span);
    }

    /// These jobs are locked or removed. An abort publishes them again, and wakes `waiters`.
    pub fn locked(&mut self, queue: &QueueKey, lane: LaneId, span: Span, waiters: usize) {
        self.hints().lane(queue, lane).locked.add(span);
        self.hints().queue(queue).to_wake_on_abort += waiters;
    }

    /// These jobs are running after the commit, the first of them only `until` then.
    pub fn running(&mut self, queue: &QueueKey, lane: LaneId, span: Span, until: Time) {
        self.hints().lane(queue, lane).running.add(span, until);
        self.own_keys.add_leases(queue, lane, span, until);
    }

    /// Where the jobs are that it has noted as running. `None` if that was too much to remember.
    pub fn own_leases(&self) -> Option<Vec<(QueueKey, LaneId, Span)>> {
        let all = || self.pending.iter().map(|pending| &pending.hints);
        let mut spans = Vec::new();
        for (queue, lane, hints) in all().flat_map(Hints::lanes) {
            spans.extend(hints.running.spans.iter().map(|span| (queue.clone(), lane, span)));
        }
        (!all().any(Hints::has_overflowed)).then_some(spans)
    }

    /// The claims that it has ended in the queue, and whether that is all of them.
    pub fn ended_claims(&self, queue: &QueueKey) -> (Vec<Claim>, bool) {
        let all = || self.pending.iter().map(|pending| &pending.hints.slots);
        (all().flat_map(|it| it.ended_in(queue)).collect(), !all().any(|it| it.leaves_out(queue)))
    }

    /// A concurrency limit may have room for one more job. `claim` is `None` if the receipt could
    /// still renew the lease.
    pub fn lease_ended(&mut self, queue: &QueueKey, claim: Option<Claim>) {
        match claim {
            Some(claim) => self.hints().slots.end(queue.hash(), claim),
            None => self.hints().slots.leave_out(queue.hash()),
        }
        self.hints().queue(queue).to_wake += 1;
        self.note_uncommitted().ended_a_lease = true;
    }
}

impl Merge for Pending {
    fn merge(&mut self, inner: Self) {
        self.hints.merge(inner.hints);
        self.work.merge(inner.work);
        self.uncommitted.merge(inner.uncommitted);
        self.looked.merge(inner.looked);
        self.written_down.extend(inner.written_down);
    }
}

impl Merge for Uncommitted {
    fn merge(&mut self, inner: Self) {
        self.changed_settings |= inner.changed_settings;
        self.ended_a_lease |= inner.ended_a_lease;
        self.wrote_slot_marker |= inner.wrote_slot_marker;
    }
}
