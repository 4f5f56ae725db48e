//! Conditions that let a statement use the index `job_lane`.

use std::ops::ControlFlow::{self, Continue};
use std::time::Duration;

use crate::pg::row::Row;
use crate::pg::spi::{Snapshot, Statement};
use crate::pg::value::Params;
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
    pub at_one_time: Statement,
    pub over_time: Statement,
}

pub const AT_ONE_TIME: &str =
    "AND priority = $2 AND bucket = $3 AND due_at = $4 AND id BETWEEN $5 AND $6 ORDER BY id";
pub const OVER_TIME: &str = "AND priority = $2 AND bucket = $3
    AND (due_at, id) >= ($4, $5) AND (due_at, id) <= ($6, $7) ORDER BY due_at, id";

/// Declares a [`SpanScan`] from its select list and any further conditions.
macro_rules! span_scan {
    ($(#[$doc:meta])* $name:ident = $columns:expr $(, $condition:expr)*) => {
        $(#[$doc])*
        static $name: $crate::job::lane_sql::SpanScan = {
            use $crate::job::lane_sql::{AT_ONE_TIME, OVER_TIME, SpanScan, in_queue};
            use $crate::pg::spi::Statement;
            fn sql(span: &str) -> String {
                let from = "FROM queue_ext.job WHERE";
                ["SELECT", &$columns, from, $($condition, "AND",)* &in_queue(), span].join(" ")
            }
            SpanScan {
                at_one_time: Statement::new(|| sql(AT_ONE_TIME)),
                over_time: Statement::new(|| sql(OVER_TIME)),
            }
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
        let (name, LaneId { priority, bucket }) = (&queue.name, &lane);
        if first.at == last.at {
            let bounds: Params = &[name, priority, bucket, &first.at, &first.id, &last.id];
            self.at_one_time.scan(snapshot, bounds, visit);
        } else {
            let bounds: Params =
                &[name, priority, bucket, &first.at, &first.id, &last.at, &last.id];
            self.over_time.scan(snapshot, bounds, visit);
        }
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
        for shelf in Shelf::all() {
            let letter = format!("'{}'", char::from(shelf.stored()));
            assert_eq!(IN_A_LANE.contains(&letter), shelf.is_in_a_lane(), "{letter}");
        }
    }
}
