//! Ending the leases that have lapsed, and indexing those that last.
//!
//! A claim writes no index entry, so most jobs are acked without ever being in an index of leases.
//! The few that still run when the worker looks are indexed by the end of their leases.

use std::ops::ControlFlow::{Break, Continue};

use super::budget::{Budget, Progress};
use super::timers::{self, Route};
use crate::job::{Change, Job, LockedJob, Shelf, aside, lane_sql, lock, queue};
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::lane::{LaneId, Span, UnindexedLeases};
use crate::shared::queue_key::QueueKey;
use crate::time::Time;
use crate::{shared, txn};

statements! {
    UNINDEXED = "SELECT", Job::columns(), "FROM queue_ext.job WHERE", lane_sql::in_span(),
        "AND lease_until IS NOT NULL AND shelf <> 'r' ORDER BY due_at, id";
    ALL_LAPSED: whole_table = "SELECT", Job::columns(), "FROM queue_ext.job
        WHERE lease_until <= $1 AND", lane_sql::IN_A_LANE;
}

const INDEXED: Route = Route::when_due(&[Shelf::Leased], |walks| &mut walks.leases);

pub fn index_and_expire(budget: Budget) -> Progress {
    let expired = INDEXED.change_due(budget, |job| Some(Change::for_lapsed(job))).progress;

    let (installation, mut indexed) = (queue::installation(), Progress::NOTHING);
    let spans = shared::with(|memory| memory.registry.take_leases(installation, budget.rows))
        .unwrap_or_default();
    if spans.len() == budget.rows {
        indexed.next = Time::DAWN;
    }
    // The lanes have forgotten these jobs. If this transaction aborts it publishes them, and the
    // scans that then pass them make the lanes remember their leases again.
    txn::with(|txn| {
        spans.iter().for_each(|(queue, lane, span)| txn.locked(queue, *lane, *span, 0))
    });
    let mut jobs_seen = 0;
    aside::write_as_found(|add| {
        for (queue, lane, span) in spans {
            indexed = indexed.and(index(&queue, lane, span, budget, &mut jobs_seen, add));
        }
    });
    expired.and(indexed)
}

fn index(
    queue: &QueueKey,
    lane: LaneId,
    Span { first, last }: Span,
    budget: Budget,
    jobs_seen: &mut usize,
    add: &mut dyn FnMut(LockedJob, Change<'static>),
) -> Progress {
    let mut progress = Progress::NOTHING;
    UNINDEXED.scan(
        Latest,
        &[&queue.name, &lane.priority, &lane.bucket, &first.at, &first.id, &last],
        |row| {
            let (job, now) = (Job::read(row), clock::now());
            if budget.is_spent(*jobs_seen) {
                // The worker is back for the rest at once; should it not be, claims take over.
                let span = Span { last, ..job.span() };
                let rest = UnindexedLeases { span, until: now + timers::WHEN_LOCKED };
                txn::with(|txn| txn.running(queue, lane, rest));
                progress.next = Time::DAWN;
                return Break(());
            }
            *jobs_seen += 1;
            // The sweep tells the lane about it again. Doing so here would take each batch back to it.
            if aside::list::is_resting(job.id, now) {
                return Continue(());
            }
            // A job that is locked can be passed over. The transaction that holds it tells the
            // lane about it again when it ends, unless it has finished the job.
            if let Some(job) = lock::try_lock(&job) {
                let change =
                    if job.has_lapsed(now) { Change::for_lapsed(&job) } else { Change::IndexLease };
                add(job, change);
                progress.count += 1;
            }
            Continue(())
        },
    );
    progress
}

/// Needs no shared memory, and reads the whole table instead.
pub fn expire_all() -> usize {
    let mut count = 0;
    let ((), refused) = aside::write_as_found(|add| {
        ALL_LAPSED.scan(Latest, &[&clock::now()], |row| {
            let job = Job::read(row);
            if !aside::list::is_resting(job.id, clock::now())
                && let Some(job) = lock::try_lock(&job)
            {
                let change = Change::for_lapsed(&job);
                add(job, change);
                count += 1;
            }
            Continue(())
        });
    });
    count - refused.count()
}
