//! Turns in a group. Only a job that has its turn is queued in a lane; the others are parked.
//!
//! Settling a group needs no history: it reads who has a turn, and gives the free ones to the
//! lowest ids. A commit does it under the lock of the group's stripe.

use std::collections::BTreeSet;
use std::iter::successors;
use std::ops::ControlFlow::{self, Break, Continue};

use super::{leftovers, locks};
use crate::job::settings::{self, GroupOrder};
use crate::job::{Change, Job, LockedJob, Shelf, aside, lock};
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::group_floors::{GroupFloor, GroupId};
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Time;
use crate::txn::commit_work::{CommitWork, RESCAN};
use crate::{shared, txn};

statements! {
    MEMBERS = "SELECT", Job::columns(), "FROM queue_ext.job
        WHERE queue = $1 AND group_key = $2 AND turn = $3 AND (turn, id) >= ($3, $4) ORDER BY turn, id";
    NEXT_GROUP = "
        SELECT group_key FROM queue_ext.job
        WHERE queue = $1 AND group_key > $2 AND turn IS NOT NULL ORDER BY group_key LIMIT 1";
}

/// Each group that a claim settles early takes a place in the lock table until its transaction ends.
const MOST_EARLY_GROUPS: usize = 256;

/// Settles the groups that `work` names. Those in which something is locked go to `left`.
pub fn settle(work: &mut CommitWork, left: &mut CommitWork) {
    let mut stripes: BTreeSet<u64> =
        work.groups.keys().map(|(queue, key)| locks::stripe_of(GroupId::new(queue, key))).collect();
    if !work.regrouped.is_empty() {
        stripes.extend(0..locks::STRIPES);
    }
    stripes.iter().for_each(|&number| locks::stripe(number).acquire());

    for queue in std::mem::take(&mut work.regrouped) {
        let next =
            |after: &Text| NEXT_GROUP.first(Latest, &[&queue.name, after], |row| row.get::<Text>());
        successors(next(&Text::default()), next).for_each(|key| work.touch_group(&queue, &key));
    }

    let may_have_leftovers = !work.groups.is_empty() && leftovers::are_possible();
    for ((queue, key), &lowest_joined) in &work.groups {
        let id = GroupId::new(queue, key);
        if !locks::early_turn(id).try_acquire() {
            left.rescan_group(queue, key);
            continue;
        }
        locks::early_turn(id).release();

        let known = shared::with(|memory| memory.group_floors.get(queue.installation, id));
        // A transaction that left the group over did not lower its floors for the jobs it added.
        let is_stale =
            || lowest_joined == RESCAN || (may_have_leftovers && leftovers::has_group(queue, key));
        let floor = match known {
            Some(floor) if is_stale() => GroupFloor { epoch: floor.epoch, ..GroupFloor::UNKNOWN },
            Some(floor) => GroupFloor { waiting: floor.waiting.min(lowest_joined), ..floor },
            None => GroupFloor::UNKNOWN,
        };
        let group = Group::settle(queue, key, floor, usize::MAX, clock::now());
        txn::with(|txn| txn.hints().group_floor(id, group.floor));
        if !group.is_complete {
            left.rescan_group(queue, key);
        }
    }
}

/// For a claim that wants `room` more jobs: gives the turns that are due in these groups, and in
/// those left over, without waiting for the commit. Returns whether it gave any.
pub fn give_turns_early(
    queue: &QueueKey,
    mut keys: BTreeSet<Text>,
    room: usize,
    now: Time,
) -> bool {
    let fallen_due = keys.clone();
    if room > 0 && leftovers::are_possible() {
        keys.extend(leftovers::groups_of(queue));
    }
    let (mut turns, mut changed_groups) = (0, 0);
    for key in &keys {
        let id = GroupId::new(queue, key);
        let group = (turns < room && changed_groups < MOST_EARLY_GROUPS && try_lock_early(id))
            .then(|| Group::settle(queue, key, GroupFloor::UNKNOWN, room - turns, now));
        match group {
            Some(group) if group.has_changed => {
                (turns, changed_groups) = (turns + group.turns_given, changed_groups + 1);
                txn::with(|txn| txn.work().rescan_group(queue, key));
            }
            Some(_) => locks::early_turn(id).release(),
            None if fallen_due.contains(key) => txn::with(|txn| txn.work().touch_group(queue, key)),
            None => {}
        }
    }
    turns > 0
}

/// Succeeds if no commit is settling the group, and keeps later ones from it.
fn try_lock_early(id: GroupId) -> bool {
    let stripe = locks::stripe(locks::stripe_of(id));
    stripe.try_acquire() && {
        let locked = locks::early_turn(id).try_acquire();
        stripe.release();
        locked
    }
}

struct Group<'a> {
    queue: &'a QueueKey,
    key: &'a Text,
    now: Time,
    is_strict: bool,
    /// Where the group's jobs begin once it is settled.
    floor: GroupFloor,
    /// Locked, and still to be written.
    changes: Vec<(LockedJob, Change<'static>)>,
    turns_given: usize,
    has_changed: bool,
    /// False if a job that had to move was locked, or could not be written.
    is_complete: bool,
}

impl<'a> Group<'a> {
    fn settle(
        queue: &'a QueueKey,
        key: &'a Text,
        floor: GroupFloor,
        most_turns: usize,
        now: Time,
    ) -> Self {
        let settings = settings::of(queue);
        let mut group = Self {
            queue,
            key,
            now,
            is_strict: settings.group_order == GroupOrder::Strict,
            floor,
            changes: Vec::new(),
            turns_given: 0,
            has_changed: false,
            is_complete: true,
        };
        let taken = group.take_back_turns(settings.group_concurrency);
        // A job that could not step back still has its turn.
        let taken = taken + group.write();
        if taken < settings.group_concurrency {
            group.give_turns(most_turns.min(settings.group_concurrency - taken));
            group.write();
        }
        group
    }

    /// Returns how many jobs were passed over. After any refusal the floors are wrong, and a turn
    /// may be free, so the group has to be settled again.
    fn write(&mut self) -> usize {
        let refused = aside::write_all(self.changes.drain(..));
        self.is_complete &= refused.count() == 0;
        refused.passed_over.len()
    }

    fn members(&self, turn: bool, from: i64, mut visit: impl FnMut(Job) -> ControlFlow<()>) {
        if from < i64::MAX {
            MEMBERS.scan(Latest, &[&self.queue.name, self.key, &turn, &from], |row| {
                visit(Job::read(row))
            });
        }
    }

    /// Parks the jobs that have a turn and should not, and returns how many still have one.
    fn take_back_turns(&mut self, concurrency: usize) -> usize {
        let mut holders = Vec::new();
        self.members(true, self.floor.holding, |job| {
            holders.push(job);
            Continue(())
        });
        holders.retain(|job| job.has_lease() || self.is_due_for_turn(job) || !self.step_back(job));
        // After `group_concurrency` was lowered. One that is locked may be running: park another.
        for place in (0..holders.len()).rev() {
            if holders.len() > concurrency
                && !holders[place].has_lease()
                && self.step_back(&holders[place])
            {
                holders.remove(place);
            }
        }
        self.floor.holding = holders.first().map_or(i64::MAX, |job| job.id);
        holders.len()
    }

    fn is_due_for_turn(&self, job: &Job) -> bool {
        self.is_strict || job.run_at <= self.now
    }

    /// Leaves a job without a turn: asleep until it is due for one, or else parked.
    fn step_back(&mut self, job: &Job) -> bool {
        let change = if self.is_due_for_turn(job) { Change::Park } else { Change::Sleep };
        let changed = self.change(job, change);
        if changed {
            self.floor.waiting = self.floor.waiting.min(job.id);
        }
        changed
    }

    fn give_turns(&mut self, mut free: usize) {
        let (mut next_in_line, mut not_due) = (Vec::new(), Vec::new());
        let mut first_passed = i64::MAX;
        self.members(false, self.floor.waiting, |job| {
            let (is_blocked, is_due) = (job.shelf == Shelf::Blocked, self.is_due_for_turn(&job));
            if free == 0 || is_blocked || !is_due {
                first_passed = first_passed.min(job.id);
            }
            if free == 0 {
                return Break(());
            }
            // In a strict group a blocked job holds its place in line, though not yet a turn.
            free -= usize::from(is_due && (self.is_strict || !is_blocked));
            match job.shelf {
                Shelf::Blocked => {}
                _ if is_due => next_in_line.push(job),
                Shelf::Parked => not_due.push(job),
                _ => {}
            }
            Continue(())
        });

        self.floor.waiting = first_passed;
        for job in next_in_line {
            let given = self.change(&job, Change::GiveTurn { now: self.now });
            let floor = if given { &mut self.floor.holding } else { &mut self.floor.waiting };
            *floor = job.id.min(*floor);
            self.turns_given += usize::from(given);
        }
        not_due.iter().for_each(|job| _ = self.step_back(job));
    }

    /// Locks the job for a change, or returns false if another transaction holds it or it is set aside.
    fn change(&mut self, job: &Job, change: Change<'static>) -> bool {
        let locked = !aside::list::is_resting(job.id, self.now)
            && lock::try_lock(job).map(|job| self.changes.push((job, change))).is_some();
        self.has_changed |= locked;
        self.is_complete &= locked;
        locked
    }
}
