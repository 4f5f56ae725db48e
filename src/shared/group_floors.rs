//! For recently settled groups, where their jobs are in the indexes `job_group` and `job_urgency`.
//!
//! A group's floors are read and written only under its lock, and written only once the
//! transaction that found them has committed.

use super::spans::{Span, Spans};
use crate::pg::shareable::shareable;

pub const SLOTS: usize = 65_536;

/// Spans of job ids, but for `by_urgency`.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupFloor {
    /// They cover every job of the group that holds a turn.
    pub holding: Spans<i64, 2>,
    /// They cover every job that is to get one.
    pub waiting: Spans<i64, 2>,
    /// The same in the order `'priority'`, as spans of [`urgency`]. They may leave out delayed jobs.
    pub by_urgency: Spans<i64, 4>,
    /// Whether `waiting` leaves out jobs that are delayed or blocked, as only a loose group may.
    pub is_for_loose_order: bool,
    /// `None` unless the jobs that hold a turn are many.
    pub holders: Option<Holders>,
}

/// Spares a commit the reading of every job that holds a turn. It is never too low.
#[derive(Clone, Copy, Debug)]
pub struct Holders {
    pub count: u32,
    /// About how many of them wait for a worker. It is kept up only under a rate limit.
    pub ready: u32,
    /// None of those has a later priority.
    pub last_priority: i16,
    /// How many more commits may go by it. Reading them now and then keeps `holding` narrow.
    pub uses_left: u32,
}

shareable!(GroupFloor { holding, waiting, by_urgency, is_for_loose_order, holders });
shareable!(Holders { count, ready, last_priority, uses_left });

impl GroupFloor {
    pub const UNKNOWN: Self = Self {
        holding: Spans::ALL,
        waiting: Spans::ALL,
        by_urgency: Spans::ALL,
        is_for_loose_order: false,
        holders: None,
    };

    pub fn add(&mut self, other: &Self) {
        self.holding.add_all(&other.holding);
        self.waiting.add_all(&other.waiting);
        self.by_urgency.add_all(&other.by_urgency);
    }

    /// These jobs are to get a turn.
    pub fn add_waiting(&mut self, priority: i16, ids: Span<i64>) {
        self.waiting.add(ids);
        let [first, last] = [ids.first, ids.last].map(|id| urgency(priority, id));
        self.by_urgency.add(Span { first, last });
    }
}

const ID_BITS: u32 = 48;
/// So many of an id's last bits are dropped, which leaves room for every id up to 2^53.
const DROPPED_BITS: u32 = 5;
const LAST_STEP: i64 = (1 << ID_BITS) - 2;

/// A number that ascends with the priority and then the id. A few neighbouring ids share one.
pub fn urgency(priority: i16, id: i64) -> i64 {
    (i64::from(priority) << ID_BITS) + (id >> DROPPED_BITS).clamp(0, LAST_STEP)
}

/// The first and the last job that a span of urgencies covers, each as a priority and an id.
pub fn jobs_between(span: Span<i64>) -> [(i16, i64); 2] {
    let [(from, first), (to, last)] =
        [span.first, span.last].map(|it| ((it >> ID_BITS) as i16, it.rem_euclid(1 << ID_BITS)));
    let last = if last >= LAST_STEP { i64::MAX } else { ((last + 1) << DROPPED_BITS) - 1 };
    [(from, first << DROPPED_BITS), (to, last)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urgencies_ascend_and_cover_their_jobs() {
        let ids = [1, 31, 32, 1 << 40, (1 << 53) - 1, i64::MAX];
        let jobs = [-32767, -1, 0, 32767].map(|priority| ids.map(|id| (priority, id))).concat();
        assert!(jobs.iter().map(|&(priority, id)| urgency(priority, id)).is_sorted());
        for job in jobs {
            for span in [Span::of(urgency(job.0, job.1)), Span::ALL] {
                let [first, last] = jobs_between(span);
                assert!(first <= job && job <= last && span.first < i64::MAX, "{job:?}");
            }
        }
    }
}
