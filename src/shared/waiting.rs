//! This connection's wait for a job or a result.

use std::cell::RefCell;
use std::time::Duration;

use super::queue_key::QueueKey;
use super::waiters::{Interest, LONGEST_SLEEP};
use crate::pg::clock::now;
use crate::pg::latch::{self, Latch, WaitEvent};
use crate::time::Time;

/// How long to sleep between looks without preload, when nobody can ring.
const POLL: Duration = Duration::from_millis(50);

thread_local! {
    /// While waiting: the queues to ring for on leaving.
    static WAITING_FOR: RefCell<Option<Vec<QueueKey>>> = const { RefCell::new(None) };
}

/// Use in a loop of `listen`, a look, and `sleep`.
pub struct Wait {
    deadline: Time,
    event: WaitEvent,
}

impl Wait {
    pub fn new(duration: Duration, event: WaitEvent) -> Self {
        Self { deadline: now() + duration, event }
    }

    pub fn is_over(&self) -> bool {
        now() >= self.deadline
    }

    /// `picky` if a job that this worker cannot take might suit another.
    pub fn listen_for_jobs(&self, queues: &[QueueKey], picky: bool) {
        let hashes: Vec<u64> = queues.iter().map(QueueKey::hash).collect();
        listen(Interest::in_queues(&hashes, picky), queues);
    }

    pub fn listen_for_end(&self, job: i64) {
        listen(Interest::Job(job), &[]);
    }

    /// Sleeps until a ring, the deadline, or one of these times at which a queue is due.
    pub fn sleep(&self, due_times: &[(&QueueKey, Time)]) {
        let now = now();
        let due_times: Vec<(u64, Time)> =
            due_times.iter().map(|(queue, due)| (queue.hash(), *due)).collect();
        let latest = self.deadline.min(now + LONGEST_SLEEP);
        let alarm =
            super::with(|memory| memory.waiters.set_alarm(Latch::mine(), &due_times, latest))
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
    WAITING_FOR.set(Some(queues.to_vec()));
    super::with(|memory| memory.waiters.listen(Latch::mine(), interest));
}

/// Stops waiting, or waiting in the same way. If a ring was meant for a job that is still there, it goes to the next waiter.
pub fn leave() {
    if let Some(queues) = WAITING_FOR.take() {
        let now = now();
        super::with(|memory| {
            memory.waiters.leave(Latch::mine());
            queues.iter().for_each(|queue| memory.ring(queue, 1, now));
        });
    }
}
