//! Counting every job, where there are few enough.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use super::Summary;
use super::cells::Cells;
use crate::job::{Job, lane_sql};
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::spi::Snapshot::{Transaction, WithDead};
use crate::pg::spi::{Statement, statements};
use crate::pg::table::{OpenTable, Version};
use crate::pg::value::Params;
use crate::text::Text;

const MOST_IN_ALL: i64 = 100_000;
const MOST_IN_A_QUEUE: i64 = 10_000;
/// An exact count has to walk the versions that an old snapshot keeps, and gives up at this many.
const MOST_DEAD: i64 = 1_000_000;

statements! {
    DEAD = "SELECT pg_stat_get_dead_tuples('queue_ext.job'::regclass)";
    BEYOND = "SELECT FROM queue_ext.job ORDER BY id OFFSET $1 LIMIT 1";
    VERSIONS = "SELECT tableoid, ctid FROM queue_ext.job ORDER BY id";
    ALL = "SELECT", Job::columns(), "FROM queue_ext.job ORDER BY id";
    OF_QUEUE = "
        SELECT", Job::columns(), "FROM queue_ext.job WHERE", lane_sql::in_queue(), "
        UNION ALL
        SELECT", Job::columns(), "FROM queue_ext.job WHERE shelf = 'p' AND queue = $1
        UNION ALL
        SELECT", Job::columns(), "FROM queue_ext.job
        WHERE shelf IN ('b', 'd', 'v', 'D', 'V', 'x', 'c') AND queue = $1";
}

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Small,
    Large,
    /// It has too many dead rows to tell.
    Cluttered,
}

impl Size {
    pub fn find() -> Self {
        // The statistics only choose the way. The first is faster, and the second can stop among dead rows.
        if DEAD.one(Transaction, &[], |row| row.get::<i64>()) <= MOST_DEAD {
            let is_large = BEYOND.run(Transaction, &[&MOST_IN_ALL]) > 0;
            return if is_large { Self::Large } else { Self::Small };
        }
        let (mut live, mut dead) = (0, 0);
        OpenTable::with(Table::Job, |table| {
            VERSIONS.scan(WithDead, &[], |row| {
                match table.version(row.get()) {
                    Version::Free | Version::Held => live += 1,
                    Version::Uncommitted | Version::Dead => dead += 1,
                }
                if live > MOST_IN_ALL || dead > MOST_DEAD { Break(()) } else { Continue(()) }
            })
        });
        match (live > MOST_IN_ALL, dead > MOST_DEAD) {
            (true, _) => Self::Large,
            (_, true) => Self::Cluttered,
            _ => Self::Small,
        }
    }
}

pub fn of_all() -> BTreeMap<Text, Summary> {
    count(&ALL, &[], i64::MAX).expect("there is no limit")
}

/// `None` if it has too many jobs, and `Some(None)` if it has none.
pub fn of_queue(name: &Text, size: Size) -> Option<Option<Summary>> {
    let most = match size {
        Size::Small => i64::MAX,
        Size::Large => MOST_IN_A_QUEUE,
        Size::Cluttered => return None,
    };
    count(&OF_QUEUE, &[name], most).map(|mut queues| queues.remove(name))
}

fn count(jobs: &Statement, params: Params, most: i64) -> Option<BTreeMap<Text, Summary>> {
    let (mut cells, mut count, mut now) = (Cells::default(), 0, None);
    jobs.scan(Transaction, params, |row| {
        // A clock that was read before the snapshot would show a job just pushed as not due.
        cells.count(&Job::read(row), *now.get_or_insert_with(clock::now));
        count += 1;
        if count > most { Break(()) } else { Continue(()) }
    });
    (count <= most).then(|| cells.settled().into_summaries(true))
}
