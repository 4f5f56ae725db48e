//! A call's wait for a job or a result.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::transaction;
use crate::pg::clock::now;
use crate::pg::latch::{self, Latch, WaitEvent};
use crate::shared;
use crate::shared::queue_key::QueueKey;
use crate::shared::waiters::{Interest, LONGEST_SLEEP};
use crate::time::Time;

/// How long to sleep between looks without preload, when nobody can wake us.
const POLL: Duration = Duration::from_millis(50);

/// Use in a loop of `listen`, a look, and `sleep`.
pub struct Wait {
    deadline: Instant,
    event: WaitEvent,
    longest_sleep: Duration,
}

impl Wait {
    pub fn new(duration: Duration, event: WaitEvent) -> Self {
        Self { deadline: Instant::now() + duration, event, longest_sleep: LONGEST_SLEEP }
    }

    /// For a caller that cannot tell when its next job is due.
    pub fn look_every(&mut self, interval: Duration) {
        self.longest_sleep = interval.clamp(Duration::from_millis(1), LONGEST_SLEEP);
    }

    pub fn is_over(&self) -> bool {
        Instant::now() >= self.deadline
    }

    pub fn listen_for_jobs(&self, queues: &[QueueKey], may_decline: bool) {
        begin(queues);
        let latch = Latch::mine();
        for (number, hashes) in by_partition(queues.iter().map(|it| (it, it.hash()))) {
            let interest = Interest::in_queues(&hashes, may_decline);
            shared::with_partition(number, |partition| partition.waiters.listen(latch, interest));
        }
    }

    pub fn listen_for_result(&self, job: i64) {
        begin(&[]);
        shared::with_result_waiters(|waiters| waiters.listen(Latch::mine(), job));
    }

    /// Sleeps until a wake-up, the deadline, or one of these times at which a queue is due.
    /// The sleep is measured by the monotonic clock, and is short, so that a job which a step of the
    /// wall clock makes due is soon found.
    pub fn sleep(&self, due_times: &[(&QueueKey, Time)]) {
        let (now, latch) = (now(), Latch::mine());
        let latest =
            now + self.deadline.saturating_duration_since(Instant::now()).min(self.longest_sleep);
        // `None`, which is the least, if it was woken while it looked.
        let alarm = if !shared::exists() {
            due_times.iter().map(|&(_, due)| due).chain([latest, now + POLL]).min()
        } else if due_times.is_empty() {
            shared::with_result_waiters(|it| it.is_waiting(latch).then_some(latest)).flatten()
        } else {
            let parts = by_partition(due_times.iter().map(|&(it, due)| (it, (it.hash(), due))));
            let alarms = parts.into_iter().filter_map(|(number, due_times)| {
                shared::with_partition(number, |it| it.waiters.set_alarm(latch, &due_times, latest))
            });
            alarms.min().flatten()
        };
        latch::sleep(alarm.unwrap_or(now).since(now), self.event);
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        leave(&[]);
    }
}

/// A user's trigger may make a waiting call within another.
fn begin(queues: &[QueueKey]) {
    if transaction::borrow(|transaction| transaction.waiting_in.as_deref() != Some(queues)) {
        leave(&[]);
        transaction::borrow(|transaction| transaction.waiting_in = Some(queues.to_vec()));
    }
}

/// The values for each partition that has one of the queues.
fn by_partition<'a, T>(values: impl Iterator<Item = (&'a QueueKey, T)>) -> BTreeMap<usize, Vec<T>> {
    let mut parts: BTreeMap<usize, Vec<T>> = BTreeMap::new();
    values.for_each(|(queue, it)| {
        parts.entry(shared::partition_of(queue.hash())).or_default().push(it)
    });
    parts
}

/// Stops listening. This call may have been woken for a job that is still there, so the next
/// waiter of each queue is woken in its place.
///
/// `full` has the queues in which its last look left no slot free, each with the time at which a lease
/// may end. Unless a wake-up has come since, another waiter would find no slot before then either.
pub fn leave(full: &[(QueueKey, Time)]) {
    if let Some(queues) = transaction::borrow(|transaction| transaction.waiting_in.take()) {
        let (now, latch) = (now(), Latch::mine());
        if queues.is_empty() {
            shared::with_result_waiters(|waiters| waiters.leave(latch));
        }
        for (number, queues) in by_partition(queues.iter().map(|it| (it, it))) {
            shared::with_partition(number, |partition| {
                let was_woken = partition.waiters.leave(latch);
                for queue in queues {
                    let full = full.iter().find(|(it, _)| it == queue && !was_woken);
                    partition.wake_from(queue, 1, full.map_or(Time::DAWN, |it| it.1), now);
                }
            });
        }
    }
}
