//! Where the slots of each limited queue begin, as a committed claim found them.

use super::tallies::MadeFor;
use crate::pg::shareable::shareable;

pub const SLOTS: usize = 2048;
pub const MOST_STRAGGLERS: usize = 32;

/// No slot has a number below `from_seq`, but for the stragglers.
#[derive(Clone, Copy, Debug)]
pub struct SlotFloor {
    pub made_for: MadeFor,
    pub from_seq: i64,
    /// Filled up with 0, which no slot has.
    pub stragglers: [i64; MOST_STRAGGLERS],
}

shareable!(SlotFloor { made_for, from_seq, stragglers });
