//! Counting every job, where there are few enough.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};

use super::Summary;
use super::cells::Cells;
use crate::job::{Job, lane_sql};
use crate::pg::extension::Table;
use crate::pg::spi::Snapshot::{Transaction, WithDead};
use crate::pg::spi::{Statement, statements};
use crate::pg::table::{OpenTable, Version};
use crate::pg::value::Params;
use crate::pg::{clock, xact};
use crate::text::Text;

const MOST_IN_ALL: i64 = 100_000;
const MOST_IN_A_QUEUE: i64 = 10_000;
/// An exact count has to walk the versions that an old snapshot keeps, and gives up at this many.
const MOST_DEAD: i64 = 1_000_000;

statements! {
    DEAD = "SELECT pg_stat_get_dead_tuples('queue_ext.job'::regclass)";
    BEYOND = "SELECT FROM queue_ext.job ORDER BY id OFFSET $1 LIMIT 1";
    ALL = "SELECT", Job::columns(), "FROM queue_ext.job ORDER BY id";
    ALL_VERSIONS = "SELECT tableoid, ctid FROM queue_ext.job ORDER BY id";
    OF_QUEUE = in_queue(&Job::columns());
    VERSIONS_OF_QUEUE = in_queue("tableoid, ctid");
}

fn in_queue(columns: &str) -> String {
    let places = [
        &lane_sql::in_queue(),
        "shelf = 'p' AND queue = $1",
        "shelf IN ('b', 'd', 'v', 'D', 'V', 'x', 'c') AND queue = $1",
    ];
    places.map(|it| format!("SELECT {columns} FROM queue_ext.job WHERE {it}")).join(" UNION ALL ")
}

/// What a count has to reckon with.
#[derive(Clone, Copy)]
pub struct Size {
    pub is_small: bool,
    /// The statistics only choose the way: the careful one is slower, but can stop among dead rows.
    needs_care: bool,
}

impl Size {
    pub fn find() -> Self {
        // A standby keeps no such statistics.
        let needs_care =
            xact::is_standby() || DEAD.one(Transaction, &[], |row| row.get::<i64>()) > MOST_DEAD;
        let is_small = match needs_care {
            true => matches!(look_through(&ALL_VERSIONS, &[], MOST_IN_ALL), Continue(())),
            false => BEYOND.run(Transaction, &[&MOST_IN_ALL]) == 0,
        };
        Self { is_small, needs_care }
    }
}

enum TooMany {
    Jobs,
    DeadRows,
}

fn look_through(versions: &Statement, params: Params, most: i64) -> ControlFlow<TooMany> {
    let (mut live, mut dead) = (0, 0);
    OpenTable::with(Table::Job, |table| {
        versions.scan(WithDead, params, |row| {
            match table.version(row.get()) {
                Version::Free | Version::Held => live += 1,
                Version::Uncommitted | Version::Dead => dead += 1,
            }
            if live > most || dead > MOST_DEAD { Break(()) } else { Continue(()) }
        })
    });
    match (live > most, dead > MOST_DEAD) {
        (true, _) => Break(TooMany::Jobs),
        (_, true) => Break(TooMany::DeadRows),
        _ => Continue(()),
    }
}

pub fn of_all() -> BTreeMap<Text, Summary> {
    count(&ALL, &[], i64::MAX)
}

/// If it is not exact, it has the jobs that were counted before giving up.
pub fn of_queue(name: &Text, size: Size) -> Summary {
    let is_cluttered = || {
        matches!(
            look_through(&VERSIONS_OF_QUEUE, &[name], MOST_IN_A_QUEUE),
            Break(TooMany::DeadRows)
        )
    };
    if !size.is_small && size.needs_care && is_cluttered() {
        return Summary::default();
    }
    let most = if size.is_small { i64::MAX } else { MOST_IN_A_QUEUE };
    count(&OF_QUEUE, &[name], most)
        .remove(name)
        .unwrap_or(Summary { is_exact: true, ..Summary::default() })
}

fn count(jobs: &Statement, params: Params, most: i64) -> BTreeMap<Text, Summary> {
    let (mut cells, mut count, mut now) = (Cells::default(), 0, None);
    jobs.scan(Transaction, params, |row| {
        // A clock that was read before the snapshot would show a job just pushed as not due.
        cells.count(&Job::read(row), *now.get_or_insert_with(clock::now));
        count += 1;
        if count > most { Break(()) } else { Continue(()) }
    });
    cells.settled().into_summaries(count <= most)
}
