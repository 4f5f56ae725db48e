//! Turns in one group. Only a job that has its turn is queued in a lane; the others are parked.
//!
//! Settling a group needs no history: it reads who has a turn, and gives the free ones to the
//! lowest ids. The caller holds a lock that keeps others from doing the same.
//!
//! Where many have a turn, it goes by their count in shared memory, less the turns that its own
//! transaction has ended. Whatever else may change that count makes the news vague, or is left over.

use std::ops::ControlFlow::{self, Break, Continue};

use crate::flow::leftovers;
use crate::job::settings::{self, GroupOrder};
use crate::job::{Change, Job, LockedJob, Shelf, aside, lock};
use crate::pg::spi::Snapshot::Latest;
use crate::pg::table::{Lookup, lookups};
use crate::shared;
use crate::shared::cache::{Stamp, Subject};
use crate::shared::group_floors::{GroupFloor, Holders};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::{Span, Spans};
use crate::text::Text;
use crate::time::Time;
use crate::txn::commit_work::GroupNews;

lookups! {
    MEMBERS = Job("queue, group_key, turn, id") => Job::columns();
}

/// A loose group that has to pass over more delayed or blocked jobs than this forgets them. Each
/// asks for its turn again when it is woken or unblocked, which may be a moment after it is due.
const MOST_PASSED: usize = 32;

/// So few jobs with a turn are read at every commit.
const FEW_HOLDERS: u32 = 8;

/// What is known of the group, brought up to date with the `news`, to which it adds the leftovers.
pub(super) fn floor(
    queue: &QueueKey,
    key: &Text,
    subject: Subject,
    news: &mut GroupNews,
) -> (Option<Stamp>, GroupFloor) {
    let (stamp, known) = shared::with_subject(subject, |it| it.group_floors.get(subject)).unzip();
    news.settled
        .take_if(|settled| settled.stamp != stamp)
        .inspect(|_| news.add(&GroupNews::vague(GroupFloor::UNKNOWN)));
    news.is_vague |= news.settled.is_some_and(|settled| settled.rules != rules(queue));
    let Some(mut floor) = news.settled.map(|it| it.floor).or(known.flatten()) else {
        return (stamp, GroupFloor::UNKNOWN);
    };
    leftovers::add_group(queue, key, news);
    floor.add(&news.ids);
    floor.holders = floor.holders.filter(|_| !news.is_vague).and_then(|known| {
        let count = known.count.checked_sub(news.turns_ended).filter(|&it| it > FEW_HOLDERS)?;
        Some(Holders { count, uses_left: known.uses_left.checked_sub(1)? })
    });
    (stamp, floor)
}

/// The settings that decide who has a turn.
fn rules(queue: &QueueKey) -> (usize, bool) {
    let settings = settings::of(queue);
    (settings.group_concurrency, settings.group_order == GroupOrder::Strict)
}

/// A guess, made without the group's lock, at whether settling it will read few of its holders.
pub(super) fn are_few_or_counted(subject: Subject, news: &GroupNews) -> bool {
    let known = shared::with_subject(subject, |it| it.group_floors.get(subject).1).flatten();
    known.is_some_and(|floor| floor.holders.is_none_or(|it| it.uses_left > 0 && !news.is_vague))
}

pub(super) struct Group<'a> {
    queue: &'a QueueKey,
    key: &'a Text,
    now: Time,
    pub concurrency: usize,
    pub is_strict: bool,
    /// Where the group's jobs are once it is settled.
    pub floor: GroupFloor,
    /// Locked, and still to be written.
    changes: Vec<(LockedJob, Change<'static>)>,
    pub turns_given: usize,
    pub has_changed: bool,
    /// False if a job that had to move was locked, or could not be written.
    pub is_complete: bool,
    /// Whether it gave as many turns as it was allowed to, and more may be free.
    pub is_cut_short: bool,
}

impl<'a> Group<'a> {
    /// `changed` covers the jobs with a turn that this transaction has changed.
    pub fn settle(
        queue: &'a QueueKey,
        key: &'a Text,
        (floor, changed): (GroupFloor, Spans<i64, 2>),
        most_turns: usize,
        now: Time,
    ) -> Self {
        let (concurrency, is_strict) = rules(queue);
        let mut group = Self {
            queue,
            key,
            now,
            concurrency,
            is_strict,
            floor: if is_strict && floor.is_for_loose_order { GroupFloor::UNKNOWN } else { floor },
            changes: Vec::new(),
            turns_given: 0,
            has_changed: false,
            is_complete: true,
            is_cut_short: false,
        };
        let known = group
            .floor
            .holders
            .filter(|known| known.count as usize <= concurrency && group.skip_to_a_holder());
        let taken = match known {
            Some(known) => (known.count as usize).saturating_sub(group.step_back_among(changed)),
            None => group.take_back_turns(concurrency),
        };
        // A job that could not step back still has its turn.
        let taken = taken + group.write();
        if taken < concurrency {
            group.give_turns(concurrency - taken, most_turns);
            group.write();
        }
        let count = (taken + group.turns_given) as u32;
        let holders = Holders { count, uses_left: known.map_or(count, |known| known.uses_left) };
        group.floor.holders = (group.is_complete && count > FEW_HOLDERS).then_some(holders);
        group
    }

    /// False if there is none, whatever the count says: the tables may have been emptied.
    fn skip_to_a_holder(&mut self) -> bool {
        let first = self.members(true, self.floor.holding, |_| Break(()));
        first.inspect(|&id| self.floor.holding.remove_below(id)).is_some()
    }

    /// Returns how many of these jobs give up their turn.
    fn step_back_among(&mut self, ids: Spans<i64, 2>) -> usize {
        self.holders(ids)
            .iter()
            .filter(|job| !self.may_keep_turn(job) && self.step_back(job))
            .count()
    }

    fn holders(&self, ids: Spans<i64, 2>) -> Vec<Job> {
        let mut holders = Vec::new();
        self.members(true, ids, |job| {
            holders.push(job);
            Continue(())
        });
        holders
    }

    fn may_keep_turn(&self, job: &Job) -> bool {
        job.has_lease() || self.is_due_for_turn(job)
    }

    /// Returns how many jobs were passed over. After any refusal a turn may be free, so the group
    /// has to be settled again.
    fn write(&mut self) -> usize {
        let refused = aside::write_all(self.changes.drain(..));
        self.is_complete &= refused.count() == 0;
        for &id in &refused.passed_over {
            self.floor.holding.add(Span::of(id));
            self.floor.waiting.add(Span::of(id));
        }
        refused.passed_over.len()
    }

    /// Returns the id at which `visit` broke.
    fn members(
        &self,
        turn: bool,
        ids: Spans<i64, 2>,
        mut visit: impl FnMut(Job) -> ControlFlow<()>,
    ) -> Option<i64> {
        let ranges = ids.iter().map(|span| span.first..=span.last);
        let flow = MEMBERS.scan(Latest, (&[&self.queue.name, self.key, &turn], ranges), |row| {
            let job = Job::read(row);
            let id = job.id;
            visit(job).map_break(|()| id)
        });
        flow.break_value()
    }

    /// Parks the jobs that have a turn and should not, and returns how many still have one.
    fn take_back_turns(&mut self, concurrency: usize) -> usize {
        let mut holders = self.holders(self.floor.holding);
        holders.retain(|job| self.may_keep_turn(job) || !self.step_back(job));
        // After `group_concurrency` was lowered. One that is locked may be running: park another.
        for place in (0..holders.len()).rev() {
            if holders.len() > concurrency
                && !holders[place].has_lease()
                && self.step_back(&holders[place])
            {
                holders.remove(place);
            }
        }
        self.floor.holding = Spans::NONE;
        holders.iter().for_each(|job| self.floor.holding.add(Span::of(job.id)));
        holders.len()
    }

    fn is_due_for_turn(&self, job: &Job) -> bool {
        self.is_strict || job.run_at <= self.now
    }

    /// Leaves a job without a turn: asleep until it is due for one, or else parked.
    fn step_back(&mut self, job: &Job) -> bool {
        self.floor.waiting.add(Span::of(job.id));
        self.change(job, if self.is_due_for_turn(job) { Change::Park } else { Change::Sleep })
    }

    fn give_turns(&mut self, mut free: usize, most: usize) {
        let (mut next_in_line, mut not_due) = (Vec::new(), Vec::new());
        let (mut passed, mut passed_ids) = (0, Spans::<i64, 2>::NONE);
        let stopped_at = self.members(false, self.floor.waiting, |job| {
            if free == 0 || next_in_line.len() == most {
                return Break(());
            }
            let (is_blocked, is_due) = (job.shelf == Shelf::Blocked, self.is_due_for_turn(&job));
            if is_blocked || !is_due {
                passed += 1;
                passed_ids.add(Span::of(job.id));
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

        self.is_cut_short = stopped_at.is_some() && free > 0;
        self.floor.waiting.remove_below(stopped_at.unwrap_or(i64::MAX));
        if self.is_strict || passed <= MOST_PASSED {
            self.floor.waiting.add_all(&passed_ids);
        } else {
            self.floor.is_for_loose_order = true;
        }
        for job in next_in_line {
            let given = self.change(&job, Change::GiveTurn { now: self.now });
            let ids = if given { &mut self.floor.holding } else { &mut self.floor.waiting };
            ids.add(Span::of(job.id));
            self.turns_given += usize::from(given);
        }
        for job in not_due {
            if !self.change(&job, Change::Sleep) {
                self.floor.waiting.add(Span::of(job.id));
            }
        }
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
