//! The newest jobs that match a filter.
//!
//! Only the primary key has the jobs in that order. Walking it is quick if many of the newest match, and
//! going through another index is quick if few match at all. Nobody knows beforehand which it is, so
//! the two take turns until one is done.

mod candidates;
mod filter;

use std::ops::ControlFlow::{self, Break, Continue};

pub use self::filter::Filter;
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot::Transaction, Statement, statements};
use crate::pg::value::Value;
use crate::scope::Scope;
use crate::text::Text;

statements! {
    BEFORE = "SELECT id,", filter::matches(), "FROM queue_ext.job_state WHERE id < $9 ORDER BY id DESC";
    AMONG = "SELECT id,", filter::matches(), "FROM queue_ext.job_state WHERE id = ANY ($9) ORDER BY id DESC";
}

/// One turn of each way takes about as long, unless the search is for a text.
const ROWS_IN_A_TURN: usize = 512;
const KEYS_IN_A_TURN: usize = 16_384;
/// The other indexes give so many of their highest ids, or as many as are wanted.
const CANDIDATES: usize = 100_000;

pub fn newest(filter: &Filter, before: Option<i64>, wanted: usize, scope: &Scope) -> Vec<i64> {
    let (queues, before) = (scope.like_patterns(), before.unwrap_or(i64::MAX));
    let mut search = Search { filter, queues, before, wanted, found: Vec::new() };
    let mut flow = if wanted == 0 { Break(()) } else { search.walk(ROWS_IN_A_TURN) };
    while flow.is_continue() {
        flow = search.race();
    }
    search.found
}

/// Its methods break when it is done.
struct Search<'a> {
    filter: &'a Filter,
    queues: Option<Vec<Text>>,
    /// The jobs from this id on have been dealt with.
    before: i64,
    wanted: usize,
    found: Vec<i64>,
}

impl Search<'_> {
    fn walk(&mut self, rows: usize) -> ControlFlow<()> {
        let checked = self.check(&BEFORE, &self.before.clone(), rows)?;
        if checked < rows { Break(()) } else { Continue(()) }
    }

    fn race(&mut self) -> ControlFlow<()> {
        let (most, mut ids, mut keys) = (CANDIDATES.max(self.wanted), Vec::new(), 0);
        // The ids up to this one have been left out, for want of room.
        let mut floor = i64::MIN;
        let has_indexes = candidates::each(self.filter, &mut |id| {
            ids.extend(id.filter(|&id| floor < id && id < self.before));
            if ids.len() == 2 * most {
                floor = *ids.select_nth_unstable_by(most, |a, b| b.cmp(a)).1;
                ids.retain(|&id| id > floor);
            }
            keys += 1;
            if keys % KEYS_IN_A_TURN == 0 { self.walk(ROWS_IN_A_TURN) } else { Continue(()) }
        })?;
        if !has_indexes {
            return self.walk(usize::MAX);
        }
        ids.retain(|&id| id < self.before);
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids.dedup();
        for some in ids.chunks(ROWS_IN_A_TURN) {
            self.check(&AMONG, &some.to_vec(), usize::MAX)?;
        }
        self.before = self.before.min(floor + 1);
        if floor == i64::MIN { Break(()) } else { Continue(()) }
    }

    /// Goes through at most so many of a statement's jobs, and returns how many there were.
    fn check(
        &mut self,
        jobs: &Statement,
        which: &dyn Value,
        most: usize,
    ) -> ControlFlow<(), usize> {
        let Self { filter, queues, before, wanted, found } = self;
        // A job can depend only on an older one.
        let (oldest, mut count) = (filter.depends_on.unwrap_or(i64::MIN), 0);
        let params = [&filter.values()[..], &[queues, which]].concat();
        jobs.scan(Transaction, &params, |row: &Row| {
            *before = row.get();
            found.extend((row.get::<Option<bool>>() == Some(true)).then_some(*before));
            count += 1;
            if found.len() < *wanted && *before > oldest && count < most {
                Continue(())
            } else {
                Break(())
            }
        });
        if found.len() < *wanted && *before > oldest { Continue(count) } else { Break(()) }
    }
}
