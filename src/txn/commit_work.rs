//! What a transaction has to settle just before it commits. `flow/commit.rs` does it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::ops::RangeInclusive;

use super::id_set::IdSet;
use super::savepoints::Merge;
use crate::shared::cache::Stamp;
use crate::shared::group_floors::GroupFloor;
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::Span;
use crate::text::Text;

/// A transaction keeps at most about this many groups, keys or runs of ids in memory.
pub const MOST_IN_MEMORY: usize = 10_000;

/// What has to be done about the dependencies of some jobs, in the order in which it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    /// Their dependents need wait for them no longer.
    Done,
    /// They are dead, which only their tolerant dependents need not wait out.
    Died,
    /// They were cancelled, or removed before they were done. Their dependents are cancelled, or
    /// released if they are tolerant.
    Dropped,
    /// They were blocked and no longer wait for anything, so their own edges go.
    Unlinked,
    /// They are new, and what they wait for may have ended before anyone could see them.
    Pushed,
    /// They are older, and may have nothing left to wait for.
    Blocked,
}

impl Task {
    pub const ALL: [Self; 6] =
        [Self::Done, Self::Died, Self::Dropped, Self::Unlinked, Self::Pushed, Self::Blocked];
}

/// A task for the jobs from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub task: Task,
    pub first: i64,
    pub last: i64,
    /// It is done for those edges of `first` whose other end is this job or an earlier one.
    pub after: i64,
}

/// What a transaction has done in a group.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupNews {
    /// The jobs that ask for a turn, and those that hold one and may have to give it up.
    pub ids: GroupFloor,
    /// How many jobs that held a turn are finished or gone.
    pub turns_ended: u32,
    /// How many that held one no longer wait for a worker: see `Holders::ready`.
    pub no_longer_ready: u32,
    /// Whether there may be more to it, so that all the holders have to be read.
    pub is_vague: bool,
    /// If the transaction has settled the group already. The rest is then what it has done since.
    pub settled: Option<Settled>,
}

/// A group as a look left it.
#[derive(Clone, Copy, Debug)]
pub struct Settled {
    pub floor: GroupFloor,
    /// With which shared memory's floor was read, if there is shared memory.
    pub stamp: Option<Stamp>,
    /// A hash of the group's settings then.
    pub rules: u64,
    /// False if there was more to do.
    pub is_complete: bool,
}

impl GroupNews {
    pub fn vague(ids: GroupFloor) -> Self {
        Self { ids, is_vague: true, ..Self::default() }
    }

    /// Whether a look has left nothing to do.
    pub fn is_settled(&self) -> bool {
        let is_quiet = self.ids.holding.is_empty() && self.ids.waiting.is_empty();
        self.settled.is_some_and(|it| it.is_complete)
            && is_quiet
            && self.turns_ended + self.no_longer_ready == 0
            && !self.is_vague
    }

    pub fn add(&mut self, other: &Self) {
        self.ids.add(&other.ids);
        self.turns_ended += other.turns_ended;
        self.no_longer_ready += other.no_longer_ready;
        self.is_vague |= other.is_vague;
        self.settled = self.settled.or(other.settled);
    }
}

/// All that can be written down for a later transaction to settle.
#[derive(Clone, Debug, Default)]
pub struct Unsettled {
    jobs: [IdSet; Task::ALL.len()],
    /// Steps that an earlier commit began.
    pub resumed: BTreeSet<Step>,
    /// Groups that may have a turn to give or to take back.
    pub groups: BTreeMap<(QueueKey, Text), GroupNews>,
    /// Queues whose settings for groups changed, each with the last group that has been seen to.
    pub regrouped: BTreeMap<QueueKey, Text>,
    /// Dedupe keys whose job was removed.
    pub keys: BTreeSet<(QueueKey, Text)>,
    /// Jobs that may have a signal which they do not know of: see `flow/signals.rs`.
    pub signalled: IdSet,
}

impl Unsettled {
    pub const NONE: Self = Self {
        jobs: [const { IdSet::NONE }; Task::ALL.len()],
        resumed: BTreeSet::new(),
        groups: BTreeMap::new(),
        regrouped: BTreeMap::new(),
        keys: BTreeSet::new(),
        signalled: IdSet::NONE,
    };

    pub fn jobs(&mut self, task: Task) -> &mut IdSet {
        &mut self.jobs[task as usize]
    }

    pub fn all_jobs(&self) -> impl Iterator<Item = (Task, &IdSet)> {
        Task::ALL.into_iter().zip(&self.jobs)
    }

    /// The runs of jobs of all tasks, unless they are more than `most`.
    pub fn few_runs(&self, most: usize) -> Option<Vec<RangeInclusive<i64>>> {
        let runs = self.jobs.iter().flat_map(IdSet::runs).map(|(first, last)| first..=last);
        Some(Vec::from_iter(runs.take(most + 1))).filter(|runs| runs.len() <= most)
    }

    /// Whether a step is going to cancel this dependent of a job that was dropped.
    pub fn will_drop(&self, needs: i64, job: i64) -> bool {
        let covers = |it: &Step| (it.first, it.after) < (needs, job) && needs <= it.last;
        self.jobs[Task::Dropped as usize].contains(needs)
            || self.resumed.iter().any(|step| step.task == Task::Dropped && covers(step))
    }

    pub fn has(&self, task: Task) -> bool {
        !self.jobs[task as usize].is_empty() || self.resumed.iter().any(|step| step.task == task)
    }

    /// Removes the next step.
    pub fn pop_step(&mut self) -> Option<Step> {
        Task::ALL.into_iter().find_map(|task| {
            let whole = |(first, last)| Step { task, first, last, after: i64::MIN };
            let is_resumed = self.resumed.first().is_some_and(|step| step.task == task);
            if is_resumed { self.resumed.pop_first() } else { self.jobs(task).pop_run().map(whole) }
        })
    }

    /// Moves out all that is about dependencies.
    pub fn take_steps(&mut self) -> Self {
        Self { jobs: take(&mut self.jobs), resumed: take(&mut self.resumed), ..Self::default() }
    }

    /// The most that it has of any one kind.
    pub fn size(&self) -> usize {
        let others = [self.resumed.len(), self.groups.len(), self.regrouped.len(), self.keys.len()];
        self.jobs
            .iter()
            .chain([&self.signalled])
            .map(IdSet::run_count)
            .chain(others)
            .max()
            .unwrap_or(0)
    }

    pub fn group(&mut self, queue: &QueueKey, key: &Text) -> &mut GroupNews {
        self.groups.entry((queue.clone(), key.clone())).or_default()
    }

    /// Anything may have happened to the group's jobs.
    pub fn touch_group(&mut self, queue: &QueueKey, key: &Text) {
        self.group(queue, key).is_vague = true;
    }

    /// The groups that sort after `after` are to be settled, and all come after the empty key.
    pub fn regroup(&mut self, queue: QueueKey, after: Text) {
        let known = self.regrouped.entry(queue).or_insert(after.clone());
        *known = after.min(known.clone());
    }
}

impl Merge for Unsettled {
    fn merge(&mut self, inner: Self) {
        self.jobs.iter_mut().zip(&inner.jobs).for_each(|(ids, more)| ids.add_all(more));
        self.resumed.extend(inner.resumed);
        inner.groups.iter().for_each(|((queue, key), news)| self.group(queue, key).add(news));
        inner.regrouped.into_iter().for_each(|(queue, after)| self.regroup(queue, after));
        self.keys.extend(inner.keys);
        self.signalled.add_all(&inner.signalled);
    }
}

#[derive(Debug, Default)]
pub struct CommitWork {
    pub unsettled: Unsettled,
    /// More of the same, which a look has been through.
    pub(super) seen: Option<Box<Unsettled>>,
    /// What the new jobs wait for. If none of that has ended, there is nothing to do about them.
    /// It is empty if it does not cover them all.
    needed: IdSet,
    has_unlisted_needs: bool,
    /// Jobs whose `due_at` has yet to follow their `run_at`: see `flow/dedupe.rs`.
    pub misfiled: IdSet,
    /// A part of the hash of each queue that had no concurrency limit, and now has one.
    pub newly_limited: BTreeSet<u8>,
    pub arrivals: Arrivals,
    /// Which of the rows that earlier transactions left in the table `leftover` to settle too.
    pub adopts: Option<Adoption>,
    /// Whether to leave all of it in that table instead, because the transaction is being prepared.
    pub is_put_off: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Adoption {
    /// A batch of those that are due.
    Due,
    /// A batch of any.
    Batch,
    /// All, however long others have to wait for that.
    All,
}

/// What the transaction has to do with rows from outside: see `flow/outside.rs`.
#[derive(Debug, Default)]
pub struct Arrivals {
    /// The OIDs of the tables that COPY has loaded.
    pub copied: BTreeSet<u32>,
    /// Whether rows came in another way.
    pub has_inserts: bool,
    /// Whether the jobs come from a dump that has the tables added after 0.1.0.
    pub expects_later_tables: bool,
    pub highest_replicated_id: Option<i64>,
    /// If it made a changing call while the chores were on hold: `spi::rows_changed` before that.
    pub changes_before_call: Option<u64>,
}

impl Arrivals {
    pub fn add(&mut self, copied_table: Option<u32>, replicated_id: Option<i64>) {
        self.copied.extend(copied_table);
        self.has_inserts |= copied_table.is_none();
        self.highest_replicated_id = self.highest_replicated_id.max(replicated_id);
    }

    pub fn has_rows(&self) -> bool {
        self.has_inserts || !self.copied.is_empty()
    }
}

impl Merge for Arrivals {
    fn merge(&mut self, inner: Self) {
        self.copied.extend(inner.copied);
        self.has_inserts |= inner.has_inserts;
        self.expects_later_tables |= inner.expects_later_tables;
        self.highest_replicated_id = self.highest_replicated_id.max(inner.highest_replicated_id);
        self.changes_before_call = self.changes_before_call.or(inner.changes_before_call);
    }
}

impl CommitWork {
    pub(super) fn unsee(&mut self) {
        self.seen.take().into_iter().for_each(|seen| self.unsettled.merge(*seen));
    }

    pub fn is_empty(&self) -> bool {
        self.unsettled.size() == 0 && self.only_finishes()
    }

    /// Whether there is nothing to do unless some job has dependents.
    pub fn only_finishes(&self) -> bool {
        let Unsettled { jobs: [_, _, _, others @ ..], resumed, groups, regrouped, keys, signalled } =
            &self.unsettled;
        others.iter().all(IdSet::is_empty)
            && resumed.is_empty()
            && groups.is_empty()
            && regrouped.is_empty()
            && keys.is_empty()
            && signalled.is_empty()
            && self.misfiled.is_empty()
            && self.newly_limited.is_empty()
            && !self.arrivals.has_rows()
            && self.arrivals.changes_before_call.is_none()
            && self.adopts.is_none()
    }

    pub fn add_dependents(&mut self, jobs: Span<i64>, needs: &[i64]) {
        self.unsettled.jobs(Task::Pushed).add_run(jobs.first, jobs.last);
        needs.iter().for_each(|&id| self.needed.add(id));
        self.limit_needed(false);
    }

    /// All that the new jobs wait for, if that is known.
    pub fn needed(&self) -> Option<&IdSet> {
        (!self.has_unlisted_needs).then_some(&self.needed)
    }

    pub fn limit_needed(&mut self, has_unlisted_needs: bool) {
        self.has_unlisted_needs |= has_unlisted_needs || self.needed.run_count() > MOST_IN_MEMORY;
        if self.has_unlisted_needs {
            self.needed = IdSet::default();
        }
    }
}

impl Merge for CommitWork {
    fn merge(&mut self, inner: Self) {
        self.unsettled.merge(inner.unsettled);
        inner.seen.into_iter().for_each(|seen| self.seen.get_or_insert_default().merge(*seen));
        self.needed.add_all(&inner.needed);
        self.limit_needed(inner.has_unlisted_needs);
        self.misfiled.add_all(&inner.misfiled);
        self.newly_limited.extend(inner.newly_limited);
        self.arrivals.merge(inner.arrivals);
        self.adopts = self.adopts.max(inner.adopts);
        self.is_put_off |= inner.is_put_off;
    }
}
