//! The totals behind `queue_counters` and `queue_history`.

use std::ops::AddAssign;

use crate::pg::shareable::shareable;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub pushed: i64,
    pub claimed: i64,
    pub done: i64,
    pub retried: i64,
    pub dead: i64,
}

shareable!(Counts { pushed, claimed, done, retried, dead });

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.pushed += more.pushed;
        self.claimed += more.claimed;
        self.done += more.done;
        self.retried += more.retried;
        self.dead += more.dead;
    }
}
