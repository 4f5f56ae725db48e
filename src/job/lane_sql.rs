//! Conditions that let a statement use the index `job_lane`.

use std::ops::ControlFlow::{self, Continue};
use std::time::Duration;

use crate::pg::row::Row;
use crate::pg::spi::{Snapshot, Statement};
use crate::pg::value::Params;
use crate::pg::varlena::hash_of_text;
use crate::shared::lane::{Key, LaneId, Span};
use crate::shared::queue_key::QueueKey;

/// The predicate of the index.
pub const IN_A_LANE: &str = "shelf IN ('q', 'r', 's')";

/// The first column of the index.
pub const QUEUE_HASH: &str = "hashtextextended(queue, 0)";

/// The jobs in the lanes of the queue `$1`. The index has only the hash of its name.
pub fn in_queue() -> String {
    [QUEUE_HASH, "= hashtextextended($1, 0) AND queue = $1 AND", IN_A_LANE].join(" ")
}

/// A statement that reads a span of a lane in order. Declare it with [`span_scan!`].
///
/// An index scan stops only at a bound on the first column that is not fixed. So among the jobs of
/// one batch, which are all due at the same time, it takes another statement.
pub struct SpanScan {
    /// One for each of the [`Bounds`].
    pub statements: [Statement; 3],
    /// If not, it also finds the jobs of any queue whose name has the same hash.
    pub checks_name: bool,
}

#[derive(Clone, Copy)]
pub enum Bounds {
    AtOneTime,
    /// This costs a tenth less to start than the next.
    ToATime,
    ToAKey,
}

/// A statement of a [`SpanScan`]. Of itself it names no function or operator that the search path
/// could replace.
pub fn span_sql(columns: &str, conditions: Option<&str>, bounds: Bounds) -> String {
    let [eq, ge, le] = ["=", ">=", "<="].map(|it| format!("OPERATOR(pg_catalog.{it})"));
    let from_key = format!("(due_at, id) {ge} ($4, $5)");
    let (span, order, name) = match bounds {
        Bounds::AtOneTime => (format!("due_at {eq} $4 AND id {ge} $5 AND id {le} $6"), "id", 7),
        Bounds::ToATime => (format!("{from_key} AND due_at {le} $6"), "due_at, id", 7),
        Bounds::ToAKey => (format!("{from_key} AND (due_at, id) {le} ($6, $7)"), "due_at, id", 8),
    };
    let conditions =
        conditions.map(|it| format!("AND queue = ${name} AND {it}")).unwrap_or_default();
    format!(
        "SELECT {columns} FROM queue_ext.job
         WHERE shelf {eq} ANY ('{{q,r,s}}') AND pg_catalog.{QUEUE_HASH} {eq} $1
           AND priority {eq} $2 AND bucket {eq} $3 AND {span} {conditions}
         ORDER BY {order}"
    )
}

/// Declares a [`SpanScan`] from its select list and a further condition. With `by_hash` in place of
/// that, the caller checks the queue's name.
macro_rules! span_scan {
    ($name:ident $(: $option:ident)? = $columns:expr, by_hash) => {
        span_scan!(@ $name $(: $option)? = $columns, None::<&str>);
    };
    ($name:ident = $columns:expr, $condition:expr) => {
        span_scan!(@ $name = $columns, Some($condition));
    };
    (@ $name:ident $(: $option:ident)? = $columns:expr, $condition:expr) => {
        static $name: $crate::job::lane_sql::SpanScan = {
            use $crate::job::lane_sql::{Bounds, SpanScan, span_sql};
            use $crate::pg::spi::Statement;
            fn sql(bounds: Bounds) -> String {
                span_sql(&$columns, $condition, bounds)
            }
            let statements = [
                Statement::new(|| sql(Bounds::AtOneTime))$(.$option())?,
                Statement::new(|| sql(Bounds::ToATime))$(.$option())?,
                Statement::new(|| sql(Bounds::ToAKey))$(.$option())?,
            ];
            SpanScan { statements, checks_name: $condition.is_some() }
        };
    };
}
pub(crate) use span_scan;

impl SpanScan {
    /// Visits the rows until `visit` breaks.
    pub fn scan(
        &self,
        snapshot: Snapshot,
        lane: (&QueueKey, LaneId),
        span: Span,
        mut visit: impl FnMut(&Row) -> ControlFlow<()>,
    ) {
        let (mut rest, mut flow) = (span, Continue(()));
        if span.first.at < span.last.at && span.last.id < i64::MAX {
            let last = Key::last_at(span.last.at - Duration::from_micros(1));
            self.scan_at_once(snapshot, lane, Span { last, ..span }, |row| {
                flow = visit(row);
                flow
            });
            rest.first = Key { id: i64::MIN, ..span.last };
        }
        if flow.is_continue() {
            self.scan_at_once(snapshot, lane, rest, visit);
        }
    }

    /// The same in one statement, for a `visit` that breaks at the span's last job. If that job is
    /// gone, the scan checks the index entries of the rest of its batch.
    pub fn scan_at_once(
        &self,
        snapshot: Snapshot,
        (queue, lane): (&QueueKey, LaneId),
        Span { first, last }: Span,
        visit: impl FnMut(&Row) -> ControlFlow<()>,
    ) {
        let (bounds, end): (Bounds, Params) = match last.id {
            _ if first.at == last.at => (Bounds::AtOneTime, &[&last.id]),
            i64::MAX => (Bounds::ToATime, &[&last.at]),
            _ => (Bounds::ToAKey, &[&last.at, &last.id]),
        };
        let start: Params =
            &[&hash_of_text(&queue.name), &lane.priority, &lane.bucket, &first.at, &first.id];
        let name: Params = if self.checks_name { &[&queue.name] } else { &[] };
        self.statements[bounds as usize].scan(snapshot, &[start, end, name].concat(), visit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::shelf::Shelf;
    use crate::pg::value::StoredAs;

    #[test]
    fn the_index_the_condition_and_the_shelves_agree() {
        assert!(include_str!("../../sql/install/10_tables.sql").contains(IN_A_LANE));
        let letters: String = IN_A_LANE["shelf IN".len()..].replace([' ', '\'', '(', ')'], "");
        assert!(span_sql("id", None, Bounds::ToAKey).contains(&format!("'{{{letters}}}'")));
        for shelf in Shelf::all() {
            let letter = format!("'{}'", char::from(shelf.stored()));
            assert_eq!(IN_A_LANE.contains(&letter), shelf.is_in_a_lane(), "{letter}");
        }
    }
}
