//! Finding the jobs that have a receipt out, without reading the whole table.
//!
//! A claim changes no indexed column. The lanes know where such jobs are until the worker has
//! indexed them: by the end of their lease in `job_timer`, and by their worker in `job_worker`.

use std::ops::ControlFlow::Continue;

use super::lane_sql::span_scan;
use super::queue;
use super::row::Job;
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot::Latest, Snapshot::Transaction, statements};
use crate::pg::xact;
use crate::shared::lane::{LaneId, Span};
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::txn::prepared;
use crate::{shared, txn};

/// Whether the job has a receipt that the indexes do not know of.
pub const IS_UNINDEXED: &str = "token IS NOT NULL
    AND (indexed_worker IS DISTINCT FROM worker OR lease_until IS NOT NULL AND shelf <> 'r')";

span_scan!(IN_SPAN = Job::columns(), IS_UNINDEXED);

statements! {
    ANYWHERE: whole_table = "SELECT", Job::columns(), "FROM queue_ext.job WHERE", IS_UNINDEXED;
    SET_ASIDE = "SELECT", Job::columns(), "FROM queue_ext.job
        WHERE id = ANY (ARRAY(SELECT job FROM queue_ext.set_aside WHERE job > 0)) AND", IS_UNINDEXED;
    OF_WORKER = "SELECT", Job::columns(), "FROM queue_ext.job WHERE indexed_worker = $1";
    INDEXED_LEASES = "SELECT id FROM queue_ext.job WHERE shelf = 'r' ORDER BY queue";
    ALL_LEASES: whole_table = "SELECT id FROM queue_ext.job WHERE lease_until IS NOT NULL";
}

/// Visits the unindexed jobs of a span in order, until `visit` breaks.
pub fn in_span(
    lane: (&QueueKey, LaneId),
    span: Span,
    mut visit: impl FnMut(Job) -> std::ops::ControlFlow<()>,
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
        return ANYWHERE.scan(Latest, &[], visit_row);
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
    INDEXED_LEASES.each(Latest, &[], |row| ids.push(row.get()));
    ids
}

/// `None` unless shared memory is sure to know them all.
fn known_spans() -> Option<Vec<(QueueKey, LaneId, Span)>> {
    prepared::resolve();
    let installation = queue::installation();
    let mut spans = txn::with(|txn| txn.own_leases())?;
    shared::with(|memory| {
        memory.registry.censuses.is_complete(installation).then(|| {
            memory.registry.visit_leases(installation, |queue, id, lane| {
                spans.extend(lane.leases().spans.iter().map(|span| (queue.clone(), id, span)));
                Continue(())
            });
        })
    })??;
    Some(spans)
}
