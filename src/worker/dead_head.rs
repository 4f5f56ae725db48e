//! The dead entries with which a queue's part of a timer begins, as a scan passes them.

use crate::job::timer_floor::{Floor, Start, Timer};
use crate::shared::lane::Key;
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::FEW_ENTRIES;

pub struct DeadHead {
    timer: Timer,
    start: Start,
    queue: Option<QueueKey>,
    /// While the scan has found only dead entries in the queue: its floor, and the last of them.
    run: Option<(Floor, Key)>,
    passed: u64,
}

impl DeadHead {
    /// Call before the scan.
    pub fn new(timer: Timer) -> Self {
        Self { timer, start: Start::now(), queue: None, run: None, passed: 0 }
    }

    /// Call for each entry. `resumed_at` is where the scan began, if that was within this queue.
    /// Returns the queue's floor if the scan had better go on after that.
    pub fn pass(
        &mut self,
        queue: &QueueKey,
        key: Key,
        is_dead: bool,
        resumed_at: Option<Key>,
    ) -> Option<Key> {
        if self.queue.as_ref() != Some(queue) {
            self.end();
            (self.queue, self.passed) = (Some(queue.clone()), 0);
            let floor = is_dead.then(|| self.start.floor(self.timer, queue))??;
            if floor.known > Some(key) {
                return floor.known;
            }
            self.run = (resumed_at <= floor.known).then_some((floor, key));
        }
        match &mut self.run {
            Some((_, last)) if is_dead => (*last, self.passed) = (key, self.passed + 1),
            _ => self.end(),
        }
        None
    }

    pub fn goes_on(&self) -> bool {
        self.run.is_some()
    }

    /// Raises the floor, if that is worth a slot in shared memory.
    pub fn end(&mut self) {
        if let Some((floor, last)) = self.run.take()
            && (floor.known.is_some() || self.passed >= FEW_ENTRIES / 2)
        {
            // The job may have a live version too.
            floor.raise(Key { id: last.id - 1, ..last });
        }
    }
}
