//! Finding the jobs that have a receipt out, without reading the whole table.
//!
//! A claim changes no indexed column. The lanes know where such jobs are until the worker has
//! indexed them: by the end of their lease in `job_timer`, and by their worker in `job_worker`.

use std::iter::successors;
use std::ops::ControlFlow::{self, Continue};

use super::lane_sql::{IN_A_LANE, span_scan};
use super::queue;
use super::row::Job;
use super::shelf::Shelf;
use super::timer_floor::{self, Timer};
use crate::pg::row::Row;
use crate::pg::spi::Snapshot::{Latest, Transaction, WithDead};
use crate::pg::spi::statements;
use crate::pg::xact;
use crate::shared::lane::{Key, LaneId, Span};
use crate::shared::queue_key::QueueKey;
use crate::shared::registry::LanePlace;
use crate::shared::spans::Point;
use crate::text::Text;
use crate::txn::prepared;
use crate::{shared, txn};

/// Whether the job has a receipt that the indexes do not know of.
pub const IS_UNINDEXED: &str = "token IS NOT NULL
    AND (indexed_worker IS DISTINCT FROM worker OR lease_until IS NOT NULL AND shelf <> 'r')";

span_scan!(IN_SPAN = Job::columns(), IS_UNINDEXED);

statements! {
    IN_ANY_LANE = "SELECT", Job::columns(), "FROM queue_ext.job WHERE", IN_A_LANE, "AND", IS_UNINDEXED;
    SET_ASIDE = "SELECT", Job::columns(), "FROM queue_ext.job
        WHERE id = ANY (ARRAY(SELECT job FROM queue_ext.set_aside WHERE job > 0)) AND", IS_UNINDEXED;
    OF_WORKER = "SELECT", Job::columns(), "FROM queue_ext.job WHERE indexed_worker = $1";
    NEXT_QUEUE = "
        SELECT queue, attempt FROM queue_ext.job WHERE shelf = 'r' AND queue > $1 ORDER BY queue LIMIT 1";
    INDEXED_LEASES = "
        SELECT id FROM queue_ext.job WHERE shelf = 'r' AND queue = $1 AND (due_at, id) > ($2, $3)
        ORDER BY due_at, id";
    ALL_LEASES: whole_table = "SELECT id FROM queue_ext.job WHERE lease_until IS NOT NULL";
}

/// Visits the unindexed jobs of a span in order, until `visit` breaks.
pub fn in_span(
    lane: (&QueueKey, LaneId),
    span: Span,
    mut visit: impl FnMut(Job) -> ControlFlow<()>,
) {
    IN_SPAN.scan(Latest, lane, span, |row| visit(Job::read(row)));
}

/// Visits every job whose receipt is not indexed, some perhaps twice. Look in the indexes after
/// this and not before, since jobs move from here to there.
pub fn each_unindexed(mut visit: impl FnMut(Job)) {
    let mut visit_row = |row: &Row| {
        visit(Job::read(row));
        Continue(())
    };
    let Some(spans) = known_spans() else {
        return IN_ANY_LANE.scan(Latest, &[], visit_row);
    };
    for (queue, lane, span) in spans {
        IN_SPAN.scan(Latest, (&queue, lane), span, &mut visit_row);
    }
    // The lanes forget a job that the worker could not write.
    SET_ASIDE.scan(Latest, &[], visit_row);
}

/// The jobs for which this worker has a receipt, some perhaps twice.
pub fn of_worker(worker: &Text, mut visit: impl FnMut(Job)) {
    let mut visit =
        |job: Job| Some(job).filter(|it| it.worker.as_ref() == Some(worker)).map(&mut visit);
    each_unindexed(|job| _ = visit(job));
    OF_WORKER.each(Latest, &[worker], |row| _ = visit(Job::read(row)));
}

/// The ids of all the jobs that have a lease, and perhaps some more.
pub fn with_leases() -> Vec<i64> {
    if !xact::is_read_committed() {
        return ALL_LEASES.all(Transaction, &[], |row| row.get());
    }
    let mut ids = Vec::new();
    each_unindexed(|job| ids.push(job.id));
    let next = |after: &Text| NEXT_QUEUE.first(WithDead, &[after], |row| row.get::<QueueKey>());
    let start = timer_floor::Start::now();
    for queue in successors(next(&Text::default()), |queue| next(&queue.name)) {
        let floor =
            start.floor(Timer::OnShelf(Shelf::Leased), &queue).and_then(|floor| floor.known);
        let Key { at, id } = floor.unwrap_or(Key::START);
        INDEXED_LEASES.each(Latest, &[&queue.name, &at, &id], |row| ids.push(row.get()));
    }
    ids
}

/// `None` unless shared memory is sure to know them all.
fn known_spans() -> Option<Vec<(QueueKey, LaneId, Span)>> {
    prepared::resolve();
    let installation = queue::installation();
    let mut spans = txn::with(|txn| txn.own_leases())?;
    let is_complete = shared::visit_leases(installation, LanePlace::START, |queue, place, lane| {
        spans.extend(lane.leases().spans.iter().map(|span| (queue.clone(), place.lane, span)));
        Continue(())
    });
    is_complete.then_some(spans)
}
