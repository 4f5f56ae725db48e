//! Finding rows by a key, at a third of the cost of a statement.

use std::convert::Infallible;
use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::RangeInclusive;

use pgrx::pg_sys::{INT8OID, TEXTOID};

use super::index_scan::ReadTexts;
use super::open::OpenTable;
use super::shape::Columns;
use super::tuple::Tuple;
use crate::pg::extension::Table;
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot, Statement};
use crate::pg::value::Params;

/// `SELECT columns FROM table WHERE a = $1 AND ... AND z BETWEEN first AND last ORDER BY z`, for the
/// key `a, ..., z` and each of some ranges. It reads an index that begins with that key itself,
/// and runs the statement only if the table has none.
///
/// It takes any snapshot but the transaction's own. While it reads, it locks the table as a change would.
/// Afterwards it keeps the locks that the statement would, so that the rows stay in their places.
pub struct Lookup {
    table: Table,
    key: Columns,
    pub columns: Columns,
    statement: Statement,
}

/// Declares each [`Lookup`], which has to be in scope, as `NAME = Table("key") => "select, list";`.
macro_rules! lookups {
    ($($visibility:vis $name:ident = $table:ident($key:literal) => $columns:expr;)*) => {$(
        $visibility static $name: Lookup = Lookup::new(
            $crate::pg::extension::Table::$table,
            [|| $key.into(), || $columns.into(), || $name.sql()],
        );
    )*};
}
pub(crate) use lookups;

/// The fewest ranges that hold exactly these numbers, in order.
pub fn among(mut numbers: Vec<i64>) -> Vec<RangeInclusive<i64>> {
    numbers.sort_unstable();
    numbers.chunk_by(|a, b| a.abs_diff(*b) <= 1).map(|run| run[0]..=run[run.len() - 1]).collect()
}

impl Lookup {
    pub const fn new(table: Table, [key, columns, sql]: [fn() -> String; 3]) -> Self {
        Self { table, key: Columns(key), columns: Columns(columns), statement: Statement::new(sql) }
    }

    pub fn sql(&self) -> String {
        let key = self.key.0();
        let mut names: Vec<&str> = key.split(',').map(str::trim).collect();
        let (last, first) = (names.pop().expect("a key has a column"), names.len() + 1);
        let equal: String =
            names.iter().zip(1..).map(|(it, n)| format!("{it} = ${n} AND ")).collect();
        format!(
            "SELECT {} FROM queue_ext.{} WHERE {equal}{last} BETWEEN ${first} AND ${} ORDER BY {last}",
            self.columns.0(),
            self.table.name().to_string_lossy(),
            first + 1,
        )
    }

    pub fn all<T>(
        &'static self,
        snapshot: Snapshot,
        wanted: (Params, impl IntoIterator<Item = RangeInclusive<i64>>),
        mut read: impl FnMut(&Row) -> T,
    ) -> Vec<T> {
        let mut rows = Vec::new();
        self.each(snapshot, wanted, |row| rows.push(read(row)));
        rows
    }

    pub fn each(
        &'static self,
        snapshot: Snapshot,
        wanted: (Params, impl IntoIterator<Item = RangeInclusive<i64>>),
        mut visit: impl FnMut(&Row),
    ) {
        let Continue(()) = self.scan::<Infallible>(snapshot, wanted, |row| {
            visit(row);
            Continue(())
        });
    }

    /// For a key of one column: whether a row has one in the range.
    pub fn finds_any(&'static self, snapshot: Snapshot, range: RangeInclusive<i64>) -> bool {
        self.scan(snapshot, (&[], [range]), |_| Break(())).is_break()
    }

    /// Visits the rows until `visit` breaks.
    pub fn scan<B>(
        &'static self,
        snapshot: Snapshot,
        (equal, ranges): (Params, impl IntoIterator<Item = RangeInclusive<i64>>),
        mut visit: impl FnMut(&Row) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mut ranges = ranges.into_iter().peekable();
        if ranges.peek().is_none() {
            return Continue(());
        }
        // In a statement's order, lest it deadlock with a TRUNCATE of both.
        Table::Job.relation().lock();
        self.table.relation().lock();
        OpenTable::with(self.table, |table| {
            let read = |tuple: &Tuple| tuple.read(&self.columns, &mut visit);
            table.look_up(self, snapshot, (equal, &mut ranges), read)
        })
        .unwrap_or_else(|| {
            ranges.try_for_each(|range| {
                let mut flow = Continue(());
                let params = [equal, &[range.start(), range.end()]].concat();
                self.statement.scan(snapshot, &params, |row| keep(&mut flow, visit(row)));
                flow
            })
        })
    }
}

impl OpenTable {
    /// [`Lookup::scan`] for a caller that writes the rows as it visits them. It leaves no lock on the
    /// table by itself, so their places are not to be kept. `None` if there is no index for it.
    pub fn look_up<B>(
        &self,
        lookup: &'static Lookup,
        snapshot: Snapshot,
        (equal, ranges): (Params, impl IntoIterator<Item = RangeInclusive<i64>>),
        mut visit: impl FnMut(&Tuple) -> ControlFlow<B>,
    ) -> Option<ControlFlow<B>> {
        let places = self.shape.places(&lookup.key);
        let index = self.shape.key_indexes.iter().find(|index| index.serves(&places, INT8OID))?;
        let mut flow = Continue(());
        index.scan(self, snapshot, (equal, &mut ranges.into_iter()), &mut |tuple| {
            keep(&mut flow, visit(tuple))
        });
        Some(flow)
    }

    /// Lets `work` read ranges of a key's last column, a text, where the others are `equal` to these.
    /// All is read as of one moment. False if there is no index for it.
    pub fn look_up_texts(
        &self,
        key: &'static Columns,
        equal: Params,
        mut work: impl FnMut(ReadTexts),
    ) -> bool {
        let places = self.shape.places(key);
        let index = self.shape.key_indexes.iter().find(|index| index.serves(&places, TEXTOID));
        index.map(|index| index.scan_texts(self, Snapshot::Latest, equal, &mut work)).is_some()
    }
}

/// For a scan that only wants to know whether to go on.
fn keep<B>(kept: &mut ControlFlow<B>, flow: ControlFlow<B>) -> ControlFlow<()> {
    flow.map_break(|value| *kept = Break(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_hold_each_number_once() {
        let (min, max) = (i64::MIN, i64::MAX);
        assert_eq!(among(vec![max, 7, 3, 2, 3, 4, min]), [min..=min, 2..=4, 7..=7, max..=max]);
    }
}
