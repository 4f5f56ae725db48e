//! Numbers that a sequence has given already, and that no process has used yet. They spare most
//! pushes a write to the sequence. Losing them only leaves a gap.

use crate::pg::locked::Summarize;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;

pub const SLOTS: usize = 4096;

/// A database, and the file of a sequence in it.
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

impl Summarize for Reserves {}

impl Reserves {
    pub fn new(slots: SharedArray<Option<Reserve>>) -> Self {
        Self(slots)
    }

    /// The reserve of a sequence that stands at `last`.
    pub fn get(&mut self, sequence: SequenceId, last: i64) -> Option<&mut Reserve> {
        self.slot(sequence).as_mut().filter(|it| (it.sequence, it.last) == (sequence, last))
    }

    /// The last number that was given, for a sequence that stands at `last`. If a restore has set
    /// the sequence back, the reserve still knows better.
    pub fn last_taken(&mut self, sequence: SequenceId, last: i64) -> i64 {
        match self.slot(sequence).filter(|reserve| reserve.sequence == sequence) {
            Some(reserve) if reserve.last == last => reserve.next - 1,
            Some(reserve) => last.max(reserve.next - 1),
            None => last,
        }
    }

    /// Gives up what is left of the reserve, and returns the same as `last_taken`.
    pub fn close(&mut self, sequence: SequenceId, last: i64) -> i64 {
        let taken = self.last_taken(sequence, last);
        self.put(Reserve { sequence, next: taken + 1, last: taken });
        taken
    }

    pub fn put(&mut self, reserve: Reserve) {
        *self.slot(reserve.sequence) = Some(reserve);
    }

    fn slot(&mut self, sequence: SequenceId) -> &mut Option<Reserve> {
        let (database, file) = sequence;
        &mut self.0[(database as usize * 613 + file as usize) % SLOTS]
    }
}
