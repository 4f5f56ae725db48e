//! The calls that are waiting for a job to finish.

use std::ops::RangeInclusive;

use super::list::List;
use crate::pg::latch::Latch;
use crate::pg::locked::Summarize;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;

pub struct ResultWaiters(List<(Latch, i64)>);

shareable!(ResultWaiters(list));

/// The bits of the summary that stand for these jobs.
pub fn bits_of(ids: RangeInclusive<i64>) -> u64 {
    ids.take(64).fold(0, |bits, id| bits | 1 << id.rem_euclid(64))
}

impl Summarize for ResultWaiters {
    fn summary(&self) -> u64 {
        self.0.iter().fold(0, |bits, &(_, id)| bits | bits_of(id..=id))
    }
}

impl ResultWaiters {
    pub fn new(slots: SharedArray<Option<(Latch, i64)>>) -> Self {
        Self(List::new(slots))
    }

    /// Called before each look, so that a wake-up during the look is not missed.
    pub fn listen(&mut self, latch: Latch, job: i64) {
        self.leave(latch);
        self.0.push((latch, job));
    }

    pub fn leave(&mut self, latch: Latch) {
        self.0.remove_where(|&(waiter, _)| waiter == latch);
    }

    /// False once it has been woken.
    pub fn is_waiting(&self, latch: Latch) -> bool {
        self.0.iter().any(|&(waiter, _)| waiter == latch)
    }

    /// Some of these jobs have finished. Returns the latches to set once the lock is released.
    pub fn take_for(&mut self, ids: &RangeInclusive<i64>) -> Vec<Latch> {
        let latches = self.0.iter().filter(|(_, id)| ids.contains(id)).map(|it| it.0).collect();
        self.0.remove_where(|(_, id)| ids.contains(id));
        latches
    }
}
