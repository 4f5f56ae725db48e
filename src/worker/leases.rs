//! Ending the leases that have lapsed, and indexing those that last.
//!
//! A claim writes no index entry, so most jobs are acked without ever being in an index of leases.
//! The few that still run when the worker looks are indexed by the end of their leases.

use std::ops::ControlFlow::{Break, Continue};

use super::budget::{Budget, Progress};
use super::timers::{self, Route};
use crate::job::timer_floor::Timer::OnShelf;
use crate::job::{Change, Job, LockedJob, Shelf, aside, claimed, lock, queue};
use crate::pg::clock;
use crate::shared::lane::{Lane, LaneId, Span};
use crate::shared::queue_key::QueueKey;
use crate::shared::registry::LanePlace;
use crate::shared::walks::Indexing;
use crate::time::Time;
use crate::{shared, txn};

const INDEXED: Route = Route::when_due(&[OnShelf(Shelf::Leased)], |walks| &mut walks.leases);

pub(super) fn index_and_expire(budget: Budget) -> Progress {
    expire_indexed(budget).and(index_next_lanes(budget))
}

/// Goes on from where the last batch stopped, so that busy lanes cannot starve those after them.
fn index_next_lanes(budget: Budget) -> Progress {
    let start = shared::with_database(|database| database.walks.indexing).unwrap_or_default();
    let (installation, mut lanes) = (queue::installation(), Vec::new());
    shared::visit_leases(
        installation,
        start.after.unwrap_or(LanePlace::START),
        |queue, place, _| {
            lanes.push((queue.clone(), place));
            if lanes.len() < budget.rows { Continue(()) } else { Break(()) }
        },
    );
    let (mut count, mut pass, mut is_at_end) = (0, start, lanes.len() < budget.rows);
    aside::write_as_found(|add| {
        for (queue, place) in &lanes {
            if budget.is_spent(count) {
                is_at_end = false;
                break;
            }
            pass.has_left_some |= !index(queue, place.lane, budget, &mut count, add);
            pass.after = Some(*place);
        }
    });
    let stored = if is_at_end { Indexing::default() } else { pass };
    shared::with_database(|database| database.walks.indexing = stored);
    let next = match start.after {
        _ if !is_at_end || pass.has_left_some => Time::DAWN,
        // The lanes before that place may have called for this visit.
        Some(_) => clock::now() + timers::WHEN_LOCKED,
        None => Time::NEVER,
    };
    Progress { count, next }
}

fn expire_indexed(budget: Budget) -> Progress {
    INDEXED.change_due(budget, |job| Some(Change::for_lapsed(job))).progress
}

/// Returns whether it got through the lane.
fn index(
    queue: &QueueKey,
    lane: LaneId,
    budget: Budget,
    count: &mut usize,
    add: &mut dyn FnMut(LockedJob, Change<'static>),
) -> bool {
    let leases =
        shared::with_queue(queue, |it| it.registry.change(queue, lane, Lane::begin_indexing));
    let Some(leases) = leases.flatten() else { return true };
    txn::with(|txn| txn.hints().lane(queue, lane).ends_indexing = true);
    let soon = clock::now() + timers::WHEN_LOCKED;
    let leave = |span, until| txn::with(|txn| txn.running(queue, lane, span, until));

    let mut is_done = true;
    for span in leases.spans.iter() {
        claimed::in_span((queue, lane), span, |job| {
            let now = clock::now();
            if budget.is_spent(*count) {
                // The worker is back for the rest at once; should it not be, claims take over.
                leave(job.span().union(Span::of(span.last)), soon);
                is_done = false;
                return Break(());
            }
            // The sweep tells the lane about it again. Doing so here would take each batch back to it.
            if aside::list::is_resting(job.id, now) {
                *count += 1;
            } else if let Some(job) = lock::try_lock(&job) {
                let change =
                    if job.has_lapsed(now) { Change::for_lapsed(&job) } else { Change::IndexLease };
                add(job, change);
                *count += 1;
            } else {
                leave(job.span(), job.lease_until.map_or(Time::NEVER, |until| until.max(soon)));
            }
            Continue(())
        });
    }
    is_done
}

/// For `queue_maintain()`, which indexes nothing.
pub(super) fn expire_all() -> usize {
    let (now, mut count) = (clock::now(), 0);
    let mut seen = std::collections::BTreeSet::new();
    let ((), refused) = aside::write_as_found(|add| {
        claimed::each_unindexed(|job| {
            if job.has_lapsed(now)
                && seen.insert(job.id)
                && !aside::list::is_resting(job.id, now)
                && let Some(job) = lock::try_lock(&job)
            {
                let change = Change::for_lapsed(&job);
                add(job, change);
                count += 1;
            }
        });
    });
    count - refused.count() + expire_indexed(Budget::UNLIMITED).count
}

/// For `queue_health`: the first end of a lease that nobody has acted on.
pub fn behind_since() -> Time {
    let mut since = Time::NEVER;
    claimed::each_unindexed(|job: Job| since = since.min(job.lease_until.unwrap_or(Time::NEVER)));
    since.min(INDEXED.first_due(|_| true))
}
