//! The calls that are waiting, and whom to wake for what.
//!
//! One job wakes one waiter. For a job that is due later, one waiter sets its alarm and the others
//! sleep on. Whoever stops waiting rings for the next, so neither duty is lost.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::list::List;
use crate::time::Time;

/// A waiter looks for itself at least this often, so later times need no ring.
pub const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const MAX_QUEUES: usize = 8;

#[derive(Clone, Copy)]
pub enum Interest {
    /// Jobs of these queues, by their hashes. A `picky` waiter is at its own limit, and may be unable to
    /// take a job that another could, so it is woken besides the others and never in their place.
    Queues { hashes: [u64; MAX_QUEUES], picky: bool },
    /// As `picky`, for more queues than fit.
    AnyQueue,
    /// The end of this job.
    Job(i64),
}

impl Interest {
    pub fn in_queues(hashes: &[u64], picky: bool) -> Self {
        match hashes.len() {
            1..=MAX_QUEUES => {
                Self::Queues { hashes: std::array::from_fn(|i| hashes[i % hashes.len()]), picky }
            }
            _ => Self::AnyQueue,
        }
    }

    /// `None` if not interested, else whether waking this waiter takes care of a job.
    fn serves(&self, queue: u64) -> Option<bool> {
        match self {
            Self::Queues { hashes, picky } => hashes.contains(&queue).then_some(!picky),
            Self::AnyQueue => Some(false),
            Self::Job(_) => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Waiter<L> {
    latch: L,
    interest: Interest,
    rung: bool,
    /// `NEVER` while it is awake.
    alarm: Time,
}

pub struct Waiters<L: 'static> {
    list: List<Waiter<L>>,
    /// Empty whenever the lock is free, so it never points into a process's own memory then.
    rung: Vec<L>,
}

impl<L: Copy + PartialEq> Waiters<L> {
    pub fn new(slots: &'static mut [Option<Waiter<L>>]) -> Self {
        Self { list: List::new(slots), rung: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Called before each look, so that a ring during the look is not missed.
    pub fn listen(&mut self, latch: L, interest: Interest) {
        self.leave(latch);
        self.list.push(Waiter { latch, interest, rung: false, alarm: Time::NEVER });
    }

    pub fn leave(&mut self, latch: L) {
        self.list.remove_where(|waiter| waiter.latch == latch);
    }

    /// When to wake: at `latest`, or when a queue is due that no other waiter has an alarm for.
    /// `None` if the waiter was rung while it looked.
    pub fn set_alarm(&mut self, latch: L, due_times: &[(u64, Time)], latest: Time) -> Option<Time> {
        let unattended =
            due_times.iter().filter(|&&(queue, due)| due < latest && !self.has_alarm(queue, due));
        let alarm = unattended.map(|&(_, due)| due).min().unwrap_or(latest);
        let waiter = self.list.iter_mut().find(|waiter| waiter.latch == latch && !waiter.rung)?;
        waiter.alarm = alarm;
        Some(alarm)
    }

    fn has_alarm(&self, queue: u64, due: Time) -> bool {
        self.list
            .iter()
            .any(|waiter| waiter.alarm <= due && waiter.interest.serves(queue) == Some(true))
    }

    /// The queue may have up to `jobs` new jobs, the first of them due at `due`.
    pub fn ring(&mut self, queue: u64, due: Time, jobs: usize, now: Time) {
        let mut needed = match due <= now {
            true if jobs == 0 => return,
            true => jobs,
            false if due < now + LONGEST_SLEEP && !self.has_alarm(queue, due) => 1,
            false => return,
        };
        self.ring_where(|interest| match interest.serves(queue) {
            Some(true) if needed > 0 => {
                needed -= 1;
                true
            }
            serves => serves == Some(false),
        });
    }

    /// Some of these jobs have finished.
    pub fn ring_finished(&mut self, ids: &RangeInclusive<i64>) {
        self.ring_where(|interest| matches!(interest, Interest::Job(id) if ids.contains(id)));
    }

    fn ring_where(&mut self, mut wanted: impl FnMut(&Interest) -> bool) {
        for waiter in self.list.iter_mut().filter(|waiter| !waiter.rung && wanted(&waiter.interest))
        {
            waiter.rung = true;
            self.rung.push(waiter.latch);
        }
    }

    /// The latches to set once the lock is released.
    pub fn take_rung(&mut self) -> Vec<L> {
        std::mem::take(&mut self.rung)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(0);
    const SOON: Time = Time(1000);
    const LATEST: Time = Time(1_000_000);

    fn waiting(count: usize) -> Waiters<usize> {
        let mut waiters = Waiters::new(vec![None; count + 1].leak());
        (0..count).for_each(|latch| waiters.listen(latch, Interest::in_queues(&[7], false)));
        waiters
    }

    #[test]
    fn each_job_wakes_one_more_waiter_of_its_queue() {
        let mut waiters = waiting(1000);
        waiters.ring(8, NOW, 5, NOW);
        waiters.ring(7, NOW, 1, NOW);
        waiters.ring(7, NOW, 2, NOW);
        assert_eq!(waiters.take_rung(), [0, 1, 2]);
        assert_eq!(waiters.set_alarm(0, &[], LATEST), None);
    }

    #[test]
    fn a_picky_waiter_is_woken_besides_another() {
        let mut waiters = waiting(0);
        waiters.list = List::new(vec![None; 3].leak());
        (0..3).for_each(|latch| waiters.listen(latch, Interest::in_queues(&[7], latch == 0)));
        waiters.ring(7, NOW, 1, NOW);
        assert_eq!(waiters.take_rung(), [0, 1]);
    }

    #[test]
    fn one_waiter_watches_the_clock_and_hands_over_when_it_leaves() {
        let mut waiters = waiting(3);
        let alarms = [0, 1, 2].map(|latch| waiters.set_alarm(latch, &[(7, SOON)], LATEST));
        assert_eq!(alarms, [Some(SOON), Some(LATEST), Some(LATEST)]);
        waiters.ring(7, SOON, 1, NOW);
        assert!(waiters.take_rung().is_empty());
        waiters.leave(0);
        waiters.ring(7, SOON, 1, NOW);
        assert_eq!(waiters.take_rung().len(), 1);
    }
}
