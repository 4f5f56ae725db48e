//! Numbers that a sequence has given already, and that no process has used yet. They spare most
//! pushes a write to the sequence. Losing them only leaves a gap.

use super::queue_key::hash;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;

pub const SLOTS: usize = 4096;

/// A database, and a sequence in it.
pub type SequenceId = (u32, u32);

#[derive(Clone, Copy)]
pub struct Reserve {
    pub sequence: SequenceId,
    pub next: i64,
    /// What the sequence was set to. If it now says otherwise, someone else has set it since.
    pub last: i64,
}

/// A cache in which each sequence has one possible slot.
pub struct Reserves(SharedArray<Option<Reserve>>);

shareable!(Reserve { sequence, next, last });
shareable!(Reserves(slots));

impl Reserves {
    pub fn new(slots: SharedArray<Option<Reserve>>) -> Self {
        Self(slots)
    }

    /// The reserve of a sequence that stands at `last`.
    pub fn get(&mut self, sequence: SequenceId, last: i64) -> Option<&mut Reserve> {
        self.slot(sequence).as_mut().filter(|it| (it.sequence, it.last) == (sequence, last))
    }

    pub fn take(&mut self, sequence: SequenceId) -> Option<Reserve> {
        self.slot(sequence).take_if(|reserve| reserve.sequence == sequence)
    }

    pub fn put(&mut self, reserve: Reserve) {
        *self.slot(reserve.sequence) = Some(reserve);
    }

    fn slot(&mut self, sequence: SequenceId) -> &mut Option<Reserve> {
        &mut self.0[hash(&sequence) as usize % SLOTS]
    }
}
