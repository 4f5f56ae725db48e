//! Releasing dependents before the commit, for a claim that is to see its own transaction's work.
//!
//! A job whose dependencies are all met may run, whatever edges are left, and nothing undoes that. So
//! this takes no lock but the job's, and deletes no edge. The commit does that as always, and finds
//! the job no longer blocked. It also releases the jobs that this misses.

use std::collections::{BTreeMap, BTreeSet};

use super::edges;
use crate::flow::leftovers;
use crate::job::{Change, Job, Shelf, aside, lock};
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::scope::Scope;
use crate::shared::queue_key::QueueKey;
use crate::txn;
use crate::txn::commit_work::Step;

statements! {
    /// Up to `$3` edges of each job on either side of a dependency.
    NEARBY = "
        SELECT id, needs, is_tolerant FROM unnest($1, $2) candidate (id, near), LATERAL (
            (SELECT needs, is_tolerant FROM queue_ext.edge WHERE (job, needs) >= (id, near) AND job <= id
             ORDER BY job, needs LIMIT $3)
            UNION ALL
            (SELECT needs, is_tolerant FROM queue_ext.edge WHERE (job, needs) < (id, near) AND job >= id
             ORDER BY job DESC, needs DESC LIMIT $3)) nearby";
}

/// A call stops once it has released about so many jobs in its own queues, or as many as it claims if
/// that is more, or when it has been through `MOST_EDGES`. The next goes on from there.
const BATCH: usize = 600;
const MOST_EDGES: usize = 10_000;

/// Jobs that may be free, each with one of its dependencies to begin the search at.
type Candidates = BTreeMap<i64, i64>;

/// Jobs outside the `scope` are left to the commit, so that the caller holds no lock on them meanwhile.
pub fn release_early(queues: &[QueueKey], wanted: usize, scope: &Scope) {
    if !txn::with(|txn| txn.may_release_jobs()) || Table::Edge.relation().has_no_pages() {
        return;
    }
    txn::with(|txn| txn.begin_look());
    let (mut released, mut edges) = (0, 0);
    while released < wanted.max(BATCH) && edges < MOST_EDGES {
        let mut candidates = Candidates::new();
        while candidates.len() < BATCH
            && let Some(step) = txn::with(|txn| txn.looks.to_do.pop_step())
        {
            candidates.extend(candidates_of(step));
        }
        if candidates.is_empty() {
            break;
        }
        edges += candidates.len();
        released +=
            release(candidates, scope, &mut edges).iter().filter(|it| queues.contains(it)).count();
    }
}

/// Returns the queue of each job that was free.
fn release(candidates: Candidates, scope: &Scope, edges_read: &mut usize) -> Vec<QueueKey> {
    // Read before the edges. A job that is cancelled and revived meanwhile has another version.
    let (mut jobs, now) = (Job::find_all(candidates.keys().copied().collect()), clock::now());
    jobs.retain(|job| job.shelf == Shelf::Blocked && job.is_in(scope));
    let free =
        those_free(jobs.iter().map(|job| (job.id, candidates[&job.id])).collect(), edges_read);
    jobs.retain(|job| free.contains(&job.id) && !aside::list::is_resting(job.id, now));
    aside::write_all(
        jobs.iter().filter_map(lock::try_lock).map(|it| (it, Change::Unblock { now })),
    );
    jobs.into_iter().map(|job| job.queue).collect()
}

/// Takes a batch of the step, and puts the rest back.
fn candidates_of(step: Step) -> Candidates {
    if edges::is_about_dependents(step.task) {
        let (edges, rest) = edges::of_step(step, BATCH);
        txn::with(|txn| txn.looks.to_do.resumed.extend(rest));
        return edges.iter().map(|edge| (edge.job, edge.needs)).collect();
    }
    let last = step.last.min(step.first.saturating_add(BATCH as i64 - 1));
    if last < step.last {
        txn::with(|txn| txn.looks.to_do.jobs(step.task).add_run(last + 1, step.last));
    }
    (step.first..=last).map(|id| (id, 0)).collect()
}

/// Reads outward from each one's dependency, further each time, until it meets one that is not met.
fn those_free(mut candidates: Candidates, edges_read: &mut usize) -> BTreeSet<i64> {
    let (mut free, mut reach) = (BTreeSet::new(), 4i64);
    while !candidates.is_empty() {
        let (ids, near): (Vec<i64>, Vec<i64>) = candidates.iter().unzip();
        let edges =
            NEARBY.all(Latest, &[&ids, &near, &reach], |row| (row.get(), row.get(), row.get()));
        let (held_back, mut counts) = (held_back(&edges), BTreeMap::<i64, i64>::new());
        edges.iter().for_each(|&(job, ..)| *counts.entry(job).or_default() += 1);
        candidates.retain(|id, _| !held_back.contains(id));
        let has_no_more = |id: &i64| counts.get(id).is_none_or(|&count| count < reach);
        free.extend(candidates.keys().copied().filter(has_no_more));
        candidates.retain(|id, _| !has_no_more(id));
        (reach, *edges_read) = (reach * 8, *edges_read + edges.len());
    }
    free
}

/// The jobs that one of these edges, each a job, what it needs and whether it is tolerant, still
/// holds back.
fn held_back(edges: &[(i64, i64, bool)]) -> BTreeSet<i64> {
    let shelves = edges::shelves(edges.iter().map(|&(_, needs, _)| needs).collect());
    // A job that is gone is done, unless it was deleted and its dependents have yet to hear of it.
    // Read after the shelves, since the deletion may have committed only just now.
    let dropped = leftovers::dropped();
    let is_unmet = |&&(job, needs, is_tolerant): &&(i64, i64, bool)| match shelves.get(&needs) {
        Some(shelf) => !shelf.meets(is_tolerant),
        None if is_tolerant => false,
        None => dropped.will_drop(needs, job) || txn::with(|txn| txn.will_drop(needs, job)),
    };
    edges.iter().filter(is_unmet).map(|&(job, ..)| job).collect()
}
