//! Turns in one group. Only a job that has its turn is queued in a lane; the others are parked.
//!
//! Settling a group needs no history: it reads who has a turn, takes back those that the group's
//! rules no longer allow, and gives the free ones to the first in line. The caller holds a lock that
//! keeps others from doing the same.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use super::members::Members;
use super::recall::{FEW_HOLDERS, Known};
use super::tokens::{self, Tokens};
use crate::job::group_rules::GroupRules;
use crate::job::settings::GroupOrder;
use crate::job::{Change, Job, LockedJob, Shelf, aside, lock};
use crate::shared::group_floors::{GroupFloor, Holders, urgency};
use crate::shared::spans::{Span, Spans};
use crate::time::Time;

/// A loose group that has to pass over more delayed or blocked jobs than this forgets them. Each
/// asks for its turn again when it is woken or unblocked, which may be a moment after it is due.
const MOST_PASSED: usize = 32;

/// A job that sleeps until a token is there is not written again to wake so much earlier.
const ROUNDING: Duration = Duration::from_millis(1);

pub(super) struct Group<'a> {
    members: Members<'a>,
    rules: GroupRules,
    tokens: Tokens,
    now: Time,
    /// Where the group's jobs are once it is settled.
    pub floor: GroupFloor,
    /// How many jobs have a turn, how many of those wait for a worker, and the last priority among these.
    taken: usize,
    ready: usize,
    last_priority: i16,
    /// Locked, and still to be written.
    changes: Vec<(LockedJob, Change<'static>)>,
    pub turns_given: usize,
    pub has_changed: bool,
    /// False if a job that had to move was locked, or could not be written.
    pub is_complete: bool,
    /// Whether it was for a claim, and has left something for the commit.
    pub is_cut_short: bool,
}

impl<'a> Group<'a> {
    /// `changed` covers the jobs with a turn that this transaction has changed.
    pub fn settle(known: &Known<'a>, changed: Spans<i64, 2>, most_turns: usize, now: Time) -> Self {
        let &Known { members, rules, floor, .. } = known;
        let lacks_jobs = rules.order == GroupOrder::Strict && floor.is_for_loose_order;
        let mut group = Self {
            members,
            rules,
            tokens: Tokens::read(members, &rules, now),
            now,
            floor: if lacks_jobs { GroupFloor::UNKNOWN } else { floor },
            taken: 0,
            ready: 0,
            last_priority: i16::MIN,
            changes: Vec::new(),
            turns_given: 0,
            has_changed: false,
            is_complete: true,
            is_cut_short: false,
        };
        let counted = group.floor.holders.filter(|known| group.can_go_by(known));
        match counted {
            Some(known) => group.take_back_among(changed, known),
            None => group.take_back_turns(),
        }
        // A job that could not step back still has its turn.
        group.taken += group.write();
        if rules.order == GroupOrder::Priority && group.last_priority > i16::MIN {
            group.make_way_for_urgent_jobs();
            group.taken += group.write();
        }
        if !rules.paused && (group.taken < rules.concurrency || rules.order == GroupOrder::Priority)
        {
            group.give_turns(most_turns);
            group.write();
        }
        let (count, ready) = (group.taken as u32, group.ready as u32);
        let uses_left = counted.map_or(count, |known| known.uses_left);
        let holders = Holders { count, ready, last_priority: group.last_priority, uses_left };
        group.floor.holders = (group.is_complete && count > FEW_HOLDERS).then_some(holders);
        group
    }

    /// Not if there is no holder at all, whatever the count says: the tables may have been emptied.
    fn can_go_by(&mut self, known: &Holders) -> bool {
        if known.count as usize > self.rules.concurrency
            || !tokens::allow_a_rough_count(&self.rules)
        {
            return false;
        }
        let first = self.members.first_holder(self.floor.holding);
        first.inspect(|job| self.floor.holding.remove_below(job.id)).is_some()
    }

    /// Parks those of these jobs that should not have a turn, and goes by the count for the others.
    fn take_back_among(&mut self, ids: Spans<i64, 2>, known: Holders) {
        (self.taken, self.ready) = (known.count as usize, known.ready as usize);
        self.last_priority = known.last_priority;
        for job in self.members.holders(ids) {
            if !self.may_keep_turn(&job) && self.step_back(&job) {
                self.taken = self.taken.saturating_sub(1);
            } else if !job.has_lease() {
                self.last_priority = self.last_priority.max(job.priority);
            }
        }
    }

    /// Parks the jobs that have a turn and should not, and counts the others.
    fn take_back_turns(&mut self) {
        let mut holders = self.members.holders(self.floor.holding);
        holders.retain(|job| self.may_keep_turn(job) || !self.step_back(job));
        if self.rules.order == GroupOrder::Priority {
            holders.sort_by_key(|job| job.priority);
        }
        let are_ready = Vec::from_iter(holders.iter().map(|job| self.tokens.are_needed_by(job)));
        (self.taken, self.ready) = (holders.len(), are_ready.iter().filter(|&&it| it).count());
        self.floor.holding = Spans::NONE;
        // After a limit was lowered, the last in line go. One that is locked may be running: park another.
        for (job, is_ready) in holders.iter().zip(are_ready).rev() {
            let is_too_many = (self.taken > self.rules.concurrency && !job.has_lease())
                || (is_ready && self.ready > self.tokens.available);
            if is_too_many && self.step_back(job) {
                (self.taken, self.ready) = (self.taken - 1, self.ready - usize::from(is_ready));
            } else {
                self.note_holder(job);
            }
        }
    }

    fn note_holder(&mut self, job: &Job) {
        self.floor.holding.add(Span::of(job.id));
        if !job.has_lease() {
            self.last_priority = self.last_priority.max(job.priority);
        }
    }

    fn may_keep_turn(&self, job: &Job) -> bool {
        let lacks_token = || self.tokens.available == 0 && self.tokens.are_needed_by(job);
        job.has_lease() || (self.is_due_for_turn(job) && !lacks_token())
    }

    fn is_due_for_turn(&self, job: &Job) -> bool {
        self.rules.order == GroupOrder::Strict || job.run_at <= self.now
    }

    /// How many more turns there are, and how many more tokens.
    fn room(&self) -> (usize, usize) {
        let turns = self.rules.concurrency.saturating_sub(self.taken);
        (turns, self.tokens.available.saturating_sub(self.ready))
    }

    /// Parks a job that waits for a worker for each more urgent one that finds no room.
    fn make_way_for_urgent_jobs(&mut self) {
        let ((turns, tokens), mut urgent) = (self.room(), Vec::new());
        let room = turns.min(tokens);
        self.members.in_line(self.rules.order, &self.floor, |job| {
            if job.priority >= self.last_priority || urgent.len() == room + self.taken {
                return Break(job);
            }
            urgent.extend(self.is_due_for_turn(&job).then_some(job.priority));
            Continue(())
        });
        if urgent.len() <= room {
            return;
        }
        let mut holders = self.members.holders(self.floor.holding);
        // One that is locked is being claimed, or else its holder's commit settles the group again.
        holders.retain(|job| !job.has_lease() && !lock::is_held(job));
        holders.sort_by_key(|job| job.priority);
        for &priority in &urgent[room..] {
            let Some(last) = holders.pop_if(|job| job.priority > priority) else { break };
            if self.step_back(&last) {
                (self.taken, self.ready) = (self.taken - 1, self.ready.saturating_sub(1));
            }
        }
        self.last_priority = holders.last().map_or(i16::MIN, |job| job.priority);
    }

    /// Leaves a job without a turn: asleep until it is due for one, or else parked.
    fn step_back(&mut self, job: &Job) -> bool {
        self.floor.add_waiting(job.priority, Span::of(job.id));
        let sleep = Change::Sleep { until: job.run_at };
        self.change(job, if self.is_due_for_turn(job) { Change::Park } else { sleep })
    }

    fn give_turns(&mut self, most: usize) {
        let (order, (mut turns, mut tokens)) = (self.rules.order, self.room());
        let (mut next_in_line, mut not_due) = (Vec::new(), Vec::new());
        let (mut passed, mut passed_ids) = (0, GroupFloor::default());
        let stopped_at = self.members.in_line(order, &self.floor, |job| {
            let (is_blocked, is_due) = (job.shelf == Shelf::Blocked, self.is_due_for_turn(&job));
            let needs_token = is_due && !is_blocked && self.tokens.are_needed_by(&job);
            // Each look for an urgent job would have to pass the delayed ones again.
            let may_stop = is_due || order != GroupOrder::Priority;
            if may_stop
                && (turns == 0 || next_in_line.len() == most || (needs_token && tokens == 0))
            {
                return Break(job);
            }
            if is_blocked || !is_due {
                passed += 1;
                passed_ids.add_waiting(job.priority, Span::of(job.id));
            }
            // In a strict group a blocked job holds its place in line, though not yet a turn.
            turns -= usize::from(is_due && (order == GroupOrder::Strict || !is_blocked));
            tokens -= usize::from(needs_token);
            match job.shelf {
                Shelf::Blocked => {}
                _ if is_due => next_in_line.push((job, needs_token)),
                Shelf::Parked => not_due.push(job),
                _ => {}
            }
            Continue(())
        });
        self.raise_floor(stopped_at.as_ref(), (passed <= MOST_PASSED, &passed_ids));

        let has_most = next_in_line.len() == most;
        for (job, needs_token) in next_in_line {
            if self.change(&job, Change::GiveTurn { now: self.now }) {
                self.note_holder(&job);
                (self.taken, self.turns_given) = (self.taken + 1, self.turns_given + 1);
                self.ready += usize::from(needs_token);
            } else {
                self.floor.add_waiting(job.priority, Span::of(job.id));
            }
        }
        for job in not_due {
            if !self.change(&job, Change::Sleep { until: job.run_at }) {
                self.floor.add_waiting(job.priority, Span::of(job.id));
            }
        }
        // A claim that has nothing to hand out may be rolled back, so it leaves the sleeping to a commit.
        let is_fruitless_claim = most < usize::MAX && self.turns_given == 0;
        match stopped_at.filter(|_| turns > 0) {
            Some(_) if has_most || is_fruitless_claim => self.is_cut_short = true,
            // Otherwise the group is settled again soon.
            Some(next) if self.is_complete => self.wait_for_token(&next),
            _ => {}
        }
    }

    /// To the `first` job that is still in line. The jobs that were `passed` stay below it if they `are_few`.
    fn raise_floor(&mut self, first: Option<&Job>, (are_few, passed): (bool, &GroupFloor)) {
        let (order, floor) = (self.rules.order, &mut self.floor);
        if order == GroupOrder::Priority {
            floor
                .by_urgency
                .remove_below(first.map_or(i64::MAX, |job| urgency(job.priority, job.id)));
        } else {
            floor.waiting.remove_below(first.map_or(i64::MAX, |job| job.id));
        }
        if are_few || order == GroupOrder::Strict {
            floor.add(passed);
        } else {
            floor.is_for_loose_order |= order == GroupOrder::Loose;
        }
    }

    /// Has the `next` job ask again when the group has a token for it.
    fn wait_for_token(&mut self, next: &Job) {
        let Some(until) = self.tokens.time_for(next, self.ready, self.now) else { return };
        let wakes_in_time = next.due_at > self.now && next.due_at <= until + ROUNDING;
        if !(next.shelf == Shelf::Sleeping && wakes_in_time) {
            self.change(next, Change::Sleep { until });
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

    /// Returns how many jobs were passed over. After any refusal a turn may be free, so the group
    /// has to be settled again.
    fn write(&mut self) -> usize {
        let refused = aside::write_all(self.changes.drain(..));
        self.is_complete &= refused.count() == 0;
        for job in Job::find_all(refused.passed_over.clone()) {
            self.floor.holding.add(Span::of(job.id));
            self.floor.add_waiting(job.priority, Span::of(job.id));
        }
        refused.passed_over.len()
    }
}
