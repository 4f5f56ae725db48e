//! A call's wait for a job or a result.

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
}

impl Wait {
    pub fn new(duration: Duration, event: WaitEvent) -> Self {
        Self { deadline: Instant::now() + duration, event }
    }

    pub fn is_over(&self) -> bool {
        Instant::now() >= self.deadline
    }

    pub fn listen_for_jobs(&self, queues: &[QueueKey], is_at_own_limit: bool) {
        let hashes: Vec<u64> = queues.iter().map(QueueKey::hash).collect();
        listen(Interest::in_queues(&hashes, is_at_own_limit), queues);
    }

    pub fn listen_for_result(&self, job: i64) {
        listen(Interest::Job(job), &[]);
    }

    /// Sleeps until a wake-up, the deadline, or one of these times at which a queue is due.
    /// The sleep is measured by the monotonic clock, and is short, so that a job which a step of the
    /// wall clock makes due is soon found.
    pub fn sleep(&self, due_times: &[(&QueueKey, Time)]) {
        let now = now();
        let due_times: Vec<(u64, Time)> =
            due_times.iter().map(|(queue, due)| (queue.hash(), *due)).collect();
        let latest =
            now + self.deadline.saturating_duration_since(Instant::now()).min(LONGEST_SLEEP);
        let alarm =
            shared::with(|memory| memory.waiters.set_alarm(Latch::mine(), &due_times, latest))
                .unwrap_or_else(|| {
                    due_times.iter().map(|&(_, due)| due).chain([latest, now + POLL]).min()
                });
        latch::sleep(alarm.unwrap_or(now).since(now), self.event);
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        leave();
    }
}

fn listen(interest: Interest, queues: &[QueueKey]) {
    transaction::borrow(|transaction| transaction.waiting_in = Some(queues.to_vec()));
    shared::with(|memory| memory.waiters.listen(Latch::mine(), interest));
}

/// Stops listening. This call may have been woken for a job that is still there, so the next
/// waiter of each queue is woken in its place.
pub fn leave() {
    if let Some(queues) = transaction::borrow(|transaction| transaction.waiting_in.take()) {
        let now = now();
        shared::with(|memory| {
            memory.waiters.leave(Latch::mine());
            queues.iter().for_each(|queue| memory.wake_for_jobs(queue, 1, now));
        });
    }
}
