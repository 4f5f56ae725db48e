//! The value itself, and the way to reach it.

use std::cell::RefCell;

use super::commit_work::{CommitWork, GroupNews, MOST_IN_MEMORY, Settled, Unsettled};
use super::hints::Hints;
use super::id_set::IdSet;
use super::looks::{Looks, RELEASING};
use super::own_keys::OwnKeys;
use super::savepoints::{Merge, PerSavepoint};
use crate::pg::xact;
use crate::shared::lane::{Key, LaneId, Span};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::Spans;
use crate::shared::tallies::Claim;
use crate::text::Text;
use crate::time::Time;

#[derive(Debug)]
pub struct Transaction {
    pub(super) pending: PerSavepoint<Pending>,
    /// The nesting level that notes go to. [`with`] sets it.
    level: u32,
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
    /// The work of outer levels that was written down in this one, by level. A rollback undoes the
    /// writing, and gives it back.
    pub written_down: Vec<(u32, Unsettled)>,
}

/// What this transaction sees of limits and groups that others do not, and that an abort would
/// undo. `flow/limits/slots.rs` must build nothing lasting on it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uncommitted {
    pub changed_settings: bool,
    pub ended_a_lease: bool,
    pub wrote_slot_marker: bool,
    /// In how many groups its claims have given turns.
    pub early_turns: usize,
    pub has_looked: bool,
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

    /// Adds to `looks.to_do` what has been noted since the last look.
    pub fn begin_look(&mut self) {
        self.note_uncommitted().has_looked = true;
        for (_, Pending { work, .. }) in self.pending.levels() {
            self.looks.see(&mut work.unsettled, work.seen.get_or_insert_default());
        }
    }

    /// The next look, or the commit, starts from the beginning.
    pub(super) fn forget_looks(&mut self) {
        self.looks = Looks::NONE;
        self.pending.levels().for_each(|(_, pending)| pending.work.unsee());
    }

    /// Just before a commit or a PREPARE.
    pub fn end_looks(&mut self) {
        if self.pending.iter().any(|pending| pending.work.seen.is_some()) {
            let looks = std::mem::replace(&mut self.looks, Looks::NONE);
            looks.hand_over(self.work().seen.get_or_insert_default());
            self.forget_looks();
        }
    }

    fn noted(&self) -> impl Iterator<Item = &Unsettled> {
        self.pending.iter().map(|pending| &pending.work.unsettled)
    }

    /// Whether a look might find a dependent to release.
    pub fn may_release_jobs(&self) -> bool {
        self.noted().chain([&self.looks.to_do]).any(|it| RELEASING.iter().any(|&task| it.has(task)))
    }

    /// Whether it might find a group to settle.
    pub fn has_groups(&self) -> bool {
        self.noted().chain([&self.looks.to_do]).any(|it| !it.groups.is_empty())
    }

    /// See [`Unsettled::will_drop`].
    pub fn will_drop(&self, needs: i64, job: i64) -> bool {
        self.noted().any(|noted| noted.will_drop(needs, job))
    }

    /// For a look that is about to settle the group: all that it has to go by.
    pub fn take_group_news(&mut self, group: &(QueueKey, Text)) -> GroupNews {
        let since = self.looks.to_do.groups.remove(group).unwrap_or_default();
        if let Some(&settled) = self.looks.groups.get(group) {
            return GroupNews { settled: Some(settled), ..since };
        }
        let mut all = GroupNews::default();
        let seen = self.pending.iter().filter_map(|it| it.work.seen.as_ref()?.groups.get(group));
        seen.for_each(|news| all.add(news));
        all
    }

    /// The look has changed the group, or had done so before.
    pub fn note_settled(&mut self, (queue, key): &(QueueKey, Text), settled: Settled) {
        let seen = self.work().seen.get_or_insert_default();
        seen.group(queue, key).add(&GroupNews::vague(settled.floor));
        self.looks.groups.insert((queue.clone(), key.clone()), settled);
        if !settled.is_complete {
            self.looks.to_do.group(queue, key);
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
        self.written_down.extend(inner.written_down);
    }
}

impl Merge for Uncommitted {
    fn merge(&mut self, inner: Self) {
        self.changed_settings |= inner.changed_settings;
        self.ended_a_lease |= inner.ended_a_lease;
        self.wrote_slot_marker |= inner.wrote_slot_marker;
        self.early_turns += inner.early_turns;
        self.has_looked |= inner.has_looked;
    }
}
