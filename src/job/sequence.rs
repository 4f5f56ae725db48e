//! The numbers of jobs, and of the rows of limits.
//!
//! `nextval` would change the caller's `lastval()`, and so what PHP's `lastInsertId()` returns after
//! a trigger has pushed. So numbers are taken with `setval`, under a short lock. With preload a few
//! more are taken each time, and kept in shared memory for all processes: numbers must ascend over
//! the whole server, since they decide the order in a group.

use crate::pg::catalog::{self, Relation};
use crate::pg::extension::Table;
use crate::pg::sequence;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared;
use crate::shared::reserves::{Reserve, SequenceId};

/// As many as PostgreSQL takes for each record that `nextval` writes to the WAL.
const SPARE: i64 = 32;

statements! {
    JOB_ID_BEFORE_START = "SELECT last_value - 1 FROM queue_ext.job_id";
    LIMIT_BEFORE_START = "SELECT last_value - 1 FROM queue_ext.limit_seq";
}

#[derive(Clone, Copy)]
pub enum Sequence {
    JobId,
    Limit,
}

impl Sequence {
    /// Takes `count` consecutive numbers, and returns the first.
    pub fn take(self, count: usize) -> i64 {
        let (relation, count) = (self.relation(), count as i64);
        // This also takes the relation's lock, so that nobody waits for it inside `exclusively`.
        let (last, sequence) = (self.last_value(relation), id_of(relation));
        let reserved = shared::with_reserves(|reserves| {
            let reserve =
                reserves.get(sequence, last).filter(|it| it.last - it.next >= count - 1)?;
            reserve.next += count;
            Some(reserve.next - count)
        });
        reserved.flatten().unwrap_or_else(|| {
            sequence::exclusively(relation, || {
                let last = self.last_value(relation);
                // Closed, so that nobody else draws on what is left of it meanwhile.
                let first = 1 + shared::with_reserves(|reserves| reserves.close(sequence, last))
                    .unwrap_or(last);
                let next = first + count;
                let last = last.max(next - 1 + if shared::exists() { SPARE } else { 0 });
                sequence::set_last_value(relation, last);
                shared::with_reserves(|reserves| reserves.put(Reserve { sequence, next, last }));
                first
            })
        })
    }

    /// No number above this has been taken.
    pub fn last_taken(self) -> i64 {
        let relation = self.relation();
        let (last, sequence) = (self.last_value(relation), id_of(relation));
        shared::with_reserves(|reserves| reserves.last_taken(sequence, last)).unwrap_or(last)
    }

    /// Makes sure that no number up to `used` is given from now on.
    pub fn skip_past(self, used: i64) {
        if self.last_taken() < used {
            let relation = self.relation();
            sequence::exclusively(relation, || {
                let (last, sequence) = (self.last_value(relation), id_of(relation));
                let taken = shared::with_reserves(|reserves| reserves.close(sequence, last));
                sequence::set_last_value(relation, used.max(last).max(taken.unwrap_or(last)));
            });
        }
    }

    fn relation(self) -> Relation {
        match self {
            Self::JobId => Table::JobId.relation(),
            Self::Limit => Table::LimitSeq.relation(),
        }
    }

    fn last_value(self, relation: Relation) -> i64 {
        let before_start = match self {
            Self::JobId => &JOB_ID_BEFORE_START,
            Self::Limit => &LIMIT_BEFORE_START,
        };
        sequence::last_value(relation).unwrap_or_else(|| {
            // Outside the lock, another process may use the sequence between the two reads.
            let before = before_start.one(Latest, &[], |row| row.get());
            sequence::last_value(relation).unwrap_or(before)
        })
    }
}

fn id_of(sequence: Relation) -> SequenceId {
    (catalog::current_database(), sequence::file(sequence))
}
