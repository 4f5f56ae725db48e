//! The claims that are waiting for the queues of one partition, and whom to wake for what.
//!
//! One job wakes one waiter. For a job that is due later, one waiter sets its alarm and the others
//! sleep on. A waiter that leaves may have been the one woken, or the one with the alarm, so it
//! wakes the next if the queue still has a job, and may have a slot for it. A waiter that another
//! partition has just woken takes care of no job here.

use std::time::Duration;

use super::list::List;
use crate::pg::latch::Latch;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;
use crate::time::Time;

/// A waiter looks for itself at least this often, so nobody need be woken for a later time.
pub const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const MAX_QUEUES: usize = 16;
const FILTER_BITS: usize = 32 * MAX_QUEUES;

#[derive(Clone, Copy)]
pub enum Interest {
    /// Jobs of these queues, by half of each one's hash, in order. A waiter that is at its own
    /// `worker_concurrency`, or wants only some jobs, may decline one that another would take. So it
    /// is woken besides the others and never in their place.
    Queues { hashes: [u32; MAX_QUEUES], len: u8, may_decline: bool },
    /// Jobs of more queues than fit above, as a Bloom filter. That may match others by mistake, so
    /// this waiter too is woken besides the others.
    ManyQueues([u32; MAX_QUEUES]),
}

/// The words and the bits in them that stand for a queue in the Bloom filter.
fn bits_of(queue: u64) -> [(usize, u32); 3] {
    [0, 16, 32]
        .map(|shift| (queue >> shift) as usize % FILTER_BITS)
        .map(|it| (it / 32, 1 << (it % 32)))
}

impl Interest {
    pub fn in_queues(queues: &[u64], may_decline: bool) -> Self {
        let mut words = [0; MAX_QUEUES];
        if queues.len() > MAX_QUEUES {
            queues.iter().flat_map(|&it| bits_of(it)).for_each(|(word, bit)| words[word] |= bit);
            return Self::ManyQueues(words);
        }
        words.iter_mut().zip(queues).for_each(|(word, &queue)| *word = queue as u32);
        words[..queues.len()].sort_unstable();
        Self::Queues { hashes: words, len: queues.len() as u8, may_decline }
    }

    /// `None` if not interested, else whether waking this waiter takes care of a job.
    fn serves(&self, queue: u64) -> Option<bool> {
        match self {
            Self::Queues { hashes, len, may_decline } => {
                let found = hashes[..usize::from(*len)].binary_search(&(queue as u32));
                found.is_ok().then_some(!may_decline)
            }
            Self::ManyQueues(words) => {
                bits_of(queue).iter().all(|&(word, bit)| words[word] & bit != 0).then_some(false)
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Waiting,
    /// Chosen by the process that holds the lock, which sets the latch once it has let go.
    ToWake,
    Woken,
}

#[derive(Clone, Copy)]
pub struct Waiter<L> {
    latch: L,
    interest: Interest,
    status: Status,
    /// `NEVER` while it is awake.
    alarm: Time,
}

/// A latch, or in tests a number.
pub trait Sleeper: Copy + PartialEq {
    fn is_woken(self) -> bool;
}

impl Sleeper for Latch {
    fn is_woken(self) -> bool {
        self.is_set()
    }
}

pub struct Waiters<L: 'static> {
    list: List<Waiter<L>>,
    has_any_to_wake: bool,
}

shareable!(enum Interest: Queues { hashes, len, may_decline } | ManyQueues(words));
shareable!(enum Status: Waiting | ToWake | Woken);
shareable!(Waiter<L> { latch, interest, status, alarm });
shareable!(Waiters<L> { list, has_any_to_wake });

impl<L: Sleeper> Waiters<L> {
    pub fn new(slots: SharedArray<Option<Waiter<L>>>) -> Self {
        Self { list: List::new(slots), has_any_to_wake: false }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Called before each look, so that a wake-up during the look is not missed.
    pub fn listen(&mut self, latch: L, interest: Interest) {
        self.leave(latch);
        self.list.push(Waiter { latch, interest, status: Status::Waiting, alarm: Time::NEVER });
    }

    /// Whether it was woken since it last began to listen.
    pub fn leave(&mut self, latch: L) -> bool {
        let mut was_woken = false;
        self.list.remove_where(|waiter| {
            was_woken |= waiter.latch == latch && waiter.status != Status::Waiting;
            waiter.latch == latch
        });
        was_woken
    }

    /// When to wake: at `latest`, or when a queue is due that no other waiter has an alarm for.
    /// `None` if the waiter was woken while it looked.
    pub fn set_alarm(&mut self, latch: L, due_times: &[(u64, Time)], latest: Time) -> Option<Time> {
        let unattended =
            due_times.iter().filter(|&&(queue, due)| due < latest && !self.has_alarm(queue, due));
        let alarm = unattended.map(|&(_, due)| due).min().unwrap_or(latest);
        self.with_status(Status::Waiting).find(|waiter| waiter.latch == latch)?.alarm = alarm;
        Some(alarm)
    }

    fn has_alarm(&self, queue: u64, due: Time) -> bool {
        self.list
            .iter()
            .any(|waiter| waiter.alarm <= due && waiter.interest.serves(queue) == Some(true))
    }

    /// The queue may have up to `jobs` new jobs, the first of them due at `due`.
    pub fn wake_for_jobs(&mut self, queue: u64, due: Time, jobs: usize, now: Time) {
        let mut needed = match due <= now {
            true if jobs == 0 => return,
            true => jobs,
            false if due < now + LONGEST_SLEEP && !self.has_alarm(queue, due) => 1,
            false => return,
        };
        self.wake_where(|waiter| match waiter.interest.serves(queue) {
            Some(true) if needed > 0 => {
                needed -= usize::from(!waiter.latch.is_woken());
                true
            }
            serves => serves == Some(false),
        });
    }

    fn wake_where(&mut self, mut wanted: impl FnMut(&Waiter<L>) -> bool) {
        let mut found = false;
        for waiter in self.with_status(Status::Waiting).filter(|waiter| wanted(waiter)) {
            // One that is still looking learns of it in `set_alarm`. Setting its latch would only
            // rouse it from a wait for the claim lock.
            let is_asleep = waiter.alarm != Time::NEVER;
            waiter.status = if is_asleep { Status::ToWake } else { Status::Woken };
            found |= is_asleep;
        }
        self.has_any_to_wake |= found;
    }

    /// The latches to set once the lock is released.
    pub fn take_to_wake(&mut self) -> Vec<L> {
        let mut latches = Vec::new();
        if std::mem::take(&mut self.has_any_to_wake) {
            for waiter in self.with_status(Status::ToWake) {
                waiter.status = Status::Woken;
                latches.push(waiter.latch);
            }
        }
        latches
    }

    fn with_status(&mut self, status: Status) -> impl Iterator<Item = &mut Waiter<L>> {
        self.list.iter_mut().filter(move |waiter| waiter.status == status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(0);
    const SOON: Time = Time(1000);
    const LATEST: Time = Time(1_000_000);

    const WOKEN_ELSEWHERE: usize = 5000;

    impl Sleeper for usize {
        fn is_woken(self) -> bool {
            self == WOKEN_ELSEWHERE
        }
    }

    #[test]
    fn a_waiter_that_another_partition_has_woken_stands_for_no_job() {
        let mut waiters = Waiters::new(SharedArray::for_test(3, None));
        for latch in [WOKEN_ELSEWHERE, 1, 2] {
            fall_asleep(&mut waiters, latch, false);
        }
        waiters.wake_for_jobs(7, NOW, 1, NOW);
        assert_eq!(waiters.take_to_wake(), [WOKEN_ELSEWHERE, 1]);
    }

    fn fall_asleep(waiters: &mut Waiters<usize>, latch: usize, may_decline: bool) {
        waiters.listen(latch, Interest::in_queues(&[7], may_decline));
        waiters.set_alarm(latch, &[], LATEST);
    }

    fn waiting(count: usize) -> Waiters<usize> {
        let mut waiters = Waiters::new(SharedArray::for_test(count + 1, None));
        (0..count).for_each(|latch| fall_asleep(&mut waiters, latch, false));
        waiters
    }

    #[test]
    fn a_waiter_that_is_still_looking_is_told_without_its_latch() {
        let mut waiters = waiting(0);
        waiters.listen(0, Interest::in_queues(&[7], false));
        waiters.wake_for_jobs(7, NOW, 1, NOW);
        assert!(waiters.take_to_wake().is_empty());
        assert_eq!(waiters.set_alarm(0, &[], LATEST), None);
    }

    #[test]
    fn a_waiter_that_leaves_learns_whether_it_was_woken() {
        let mut waiters = waiting(3);
        waiters.wake_for_jobs(7, NOW, 1, NOW);
        assert_eq!([1, 0, 2].map(|latch| waiters.leave(latch)), [false, true, false]);
    }

    #[test]
    fn each_job_wakes_one_more_waiter_of_its_queue() {
        let mut waiters = waiting(1000);
        waiters.wake_for_jobs(8, NOW, 5, NOW);
        waiters.wake_for_jobs(7, NOW, 1, NOW);
        waiters.wake_for_jobs(7, NOW, 2, NOW);
        assert_eq!(waiters.take_to_wake(), [0, 1, 2]);
        assert_eq!(waiters.set_alarm(0, &[], LATEST), None);
    }

    #[test]
    fn a_waiter_of_many_queues_is_woken_for_its_own_and_seldom_for_others() {
        let hashes: Vec<u64> = (0..2000).map(|it| super::super::queue_key::hash(&it)).collect();
        for (count, most_mistakes) in [(9, 0), (16, 0), (17, 5), (50, 40)] {
            let interest = Interest::in_queues(&hashes[..count], false);
            let matches =
                |queues: &[u64]| queues.iter().filter_map(|&it| interest.serves(it)).count();
            assert_eq!(matches(&hashes[..count]), count);
            assert!(matches(&hashes[1000..]) <= most_mistakes, "{count}");
        }
    }

    #[test]
    fn a_waiter_at_its_own_limit_is_woken_besides_another() {
        let mut waiters = waiting(0);
        waiters.list = List::new(SharedArray::for_test(3, None));
        (0..3).for_each(|latch| fall_asleep(&mut waiters, latch, latch == 0));
        waiters.wake_for_jobs(7, NOW, 1, NOW);
        assert_eq!(waiters.take_to_wake(), [0, 1]);
    }

    #[test]
    fn one_waiter_watches_the_clock_and_hands_over_when_it_leaves() {
        let mut waiters = waiting(3);
        let alarms = [0, 1, 2].map(|latch| waiters.set_alarm(latch, &[(7, SOON)], LATEST));
        assert_eq!(alarms, [Some(SOON), Some(LATEST), Some(LATEST)]);
        waiters.wake_for_jobs(7, SOON, 1, NOW);
        assert!(waiters.take_to_wake().is_empty());
        waiters.leave(0);
        waiters.wake_for_jobs(7, SOON, 1, NOW);
        assert_eq!(waiters.take_to_wake().len(), 1);
    }
}
