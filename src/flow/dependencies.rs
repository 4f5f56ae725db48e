//! Dependencies: an edge for each job that a blocked job still waits for.
//!
//! A commit that finishes jobs holds the lock `finishing` shared, and one that adds edges holds it
//! exclusively, so one of the two sees the other. Edges are deleted only under the lock `edges`,
//! so exactly one commit sees a job's last edge go.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use super::locks;
use crate::job::{Change, Failure, Job, Shelf, aside, lock};
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::lock::Mode;
use crate::pg::spi::{Snapshot::Latest, Statement, statements};
use crate::pg::value::Tid;
use crate::txn::commit_work::CommitWork;
use crate::txn::id_set::IdSet;
use crate::txn::{self, Merge, Transaction};

statements! {
    SHELVES = "SELECT id, shelf FROM queue_ext.job WHERE id = ANY ($1)";
    DELETE = "DELETE FROM queue_ext.edge WHERE ctid = ANY ($1)";
    /// The edges to a run of dependencies.
    TO = "SELECT ctid, needs, job FROM queue_ext.edge WHERE needs BETWEEN $1 AND $2 ORDER BY needs";
    /// The edges from a run of dependents.
    FROM = "SELECT ctid, needs, job FROM queue_ext.edge WHERE job BETWEEN $1 AND $2";
    // A search outward from the edge that just went meets few dead entries, however wide the fan-in.
    NEXT = "SELECT FROM queue_ext.edge WHERE job = $1 AND (job, needs) >= ($1, $2) ORDER BY job, needs LIMIT 1";
    PREVIOUS = "SELECT FROM queue_ext.edge WHERE job = $1 AND (job, needs) < ($1, $2) ORDER BY job DESC, needs DESC LIMIT 1";
}

const BATCH: usize = 10_000;

#[derive(Clone, Copy)]
struct Edge {
    tid: Tid,
    needs: i64,
    job: i64,
}

/// Those of the jobs that are stored and not done.
pub fn unmet(ids: &[i64]) -> Vec<i64> {
    shelves(ids.to_vec())
        .into_iter()
        .filter(|(_, shelf)| !shelf.is_done())
        .map(|(id, _)| id)
        .collect()
}

pub fn has_dependents(id: i64) -> bool {
    first_needed(id, id).is_some()
}

fn shelves(ids: Vec<i64>) -> BTreeMap<i64, Shelf> {
    if ids.is_empty() {
        return BTreeMap::new();
    }
    SHELVES.all(Latest, &[&ids], |row| (row.get(), row.get())).into_iter().collect()
}

fn first_needed(first: i64, last: i64) -> Option<i64> {
    let mut found = None;
    TO.scan(Latest, &[&first, &last], |row| {
        found = Some((row.get::<Tid>(), row.get()).1);
        Break(())
    });
    found
}

/// Visits the edges that a statement finds for a run of ids, a batch at a time.
fn for_edges(statement: &Statement, (first, last): (i64, i64), mut visit: impl FnMut(Vec<Edge>)) {
    let mut edges = Vec::new();
    statement.scan(Latest, &[&first, &last], |row| {
        edges.push(Edge { tid: row.get(), needs: row.get(), job: row.get() });
        if edges.len() == BATCH {
            visit(std::mem::take(&mut edges));
        }
        Continue(())
    });
    if !edges.is_empty() {
        visit(edges);
    }
}

fn delete(edges: &[Edge]) {
    if !edges.is_empty() {
        DELETE.run(Latest, &[&edges.iter().map(|edge| edge.tid).collect::<Vec<_>>()]);
    }
}

/// For a commit that only finishes jobs: true if no job in the database can have a dependent.
pub fn lock_and_find_none() -> bool {
    locks::finishing(Mode::Shared).acquire();
    Table::Edge.relation().has_no_pages()
}

/// Whether any of the jobs has a dependent. Mostly one probe, however many runs there are.
fn any_needed(ids: &IdSet) -> bool {
    let (mut runs, mut needed) = (ids.runs().peekable(), 0);
    let end = ids.runs().next_back().map_or(0, |(_, last)| last);
    while let Some(&(first, last)) = runs.peek() {
        if last < needed {
            runs.next();
        } else if first <= needed {
            return true;
        } else {
            needed = first_needed(first, end).unwrap_or(i64::MAX);
        }
    }
    false
}

/// Releases and cancels the dependents that `work` affects. What is locked goes to `left`.
pub fn settle(work: &mut CommitWork, left: &mut CommitWork) {
    let adds_edges = !(work.pushed.is_empty() && work.blocked.is_empty());
    if adds_edges {
        locks::finishing(Mode::Exclusive).acquire();
    } else if (work.done.is_empty() && work.dropped.is_empty())
        || lock_and_find_none()
        || (work.dropped.is_empty() && !any_needed(&work.done))
    {
        return;
    }
    locks::edges().acquire();

    let mut graph = Graph { work, left, candidates: BTreeMap::new() };
    for run in std::mem::take(&mut graph.work.done).runs() {
        for_edges(&TO, run, |edges| graph.meet(&edges));
    }
    graph.cascade();
    // A new job shares the fate of a dependency that was cancelled. A revived one waits for its revival.
    for (ids, is_new) in [
        (std::mem::take(&mut graph.work.pushed), true),
        (std::mem::take(&mut graph.work.blocked), false),
    ] {
        graph.candidates.extend(ids.ids().map(|id| (id, 0)));
        ids.runs().for_each(|run| for_edges(&FROM, run, |edges| graph.recheck(edges, is_new)));
    }
    graph.cascade();
    graph.unblock();
}

struct Graph<'a> {
    work: &'a mut CommitWork,
    left: &'a mut CommitWork,
    /// The jobs that may have no edge left, each with a dependency whose edge went.
    candidates: BTreeMap<i64, i64>,
}

impl Graph<'_> {
    /// Deletes edges whose dependencies are met.
    fn meet(&mut self, edges: &[Edge]) {
        delete(edges);
        self.candidates.extend(edges.iter().map(|edge| (edge.job, edge.needs)));
    }

    /// Catches up with what became of the dependencies while the dependents were uncommitted.
    fn recheck(&mut self, edges: Vec<Edge>, is_new: bool) {
        let shelves = shelves(edges.iter().map(|edge| edge.needs).collect());
        let (met, unmet): (Vec<Edge>, Vec<Edge>) = edges
            .into_iter()
            .partition(|edge| shelves.get(&edge.needs).is_none_or(|shelf| shelf.is_done()));
        self.meet(&met);
        if is_new {
            self.cancel_dependents(
                unmet.into_iter().filter(|edge| shelves[&edge.needs] == Shelf::Cancelled).collect(),
            );
        }
    }

    /// Cancels the dependents of dropped jobs, and theirs in turn, from a list and not by recursion.
    fn cascade(&mut self) {
        while let Some(run) = self.work.dropped.pop_run() {
            for_edges(&TO, run, |mut edges| {
                // A dependency that was revived meanwhile is worth waiting for.
                let shelves = shelves(edges.iter().map(|edge| edge.needs).collect());
                edges.retain(|edge| {
                    shelves.get(&edge.needs).is_none_or(|&shelf| shelf == Shelf::Cancelled)
                });
                self.cancel_dependents(edges);
            });
            for_edges(&FROM, run, |mut edges| {
                let shelves = shelves(edges.iter().map(|edge| edge.job).collect());
                edges.retain(|edge| shelves.get(&edge.job) != Some(&Shelf::Blocked));
                delete(&edges);
            });
        }
    }

    fn cancel_dependents(&mut self, mut edges: Vec<Edge>) {
        if edges.is_empty() {
            return;
        }
        let causes: BTreeMap<i64, i64> = edges.iter().map(|edge| (edge.job, edge.needs)).collect();
        let at = clock::now();
        let held = self.change(causes.keys().copied().collect(), |job| {
            let error = format!("dependency {} was cancelled or removed", causes[&job.id]);
            Change::Cancel(Some(Failure { at, error: Some(error.as_bytes().into()) }))
        });
        for edge in edges.extract_if(.., |edge| held.binary_search(&edge.job).is_ok()) {
            self.left.dropped.add(edge.needs);
        }
        delete(&edges);
    }

    /// Lets the jobs go on that have no edge left.
    fn unblock(&mut self) {
        let has_edge = |job: &i64, near: &i64| {
            NEXT.run(Latest, &[job, near]) > 0 || PREVIOUS.run(Latest, &[job, near]) > 0
        };
        let free: Vec<i64> = self
            .candidates
            .iter()
            .filter(|(job, near)| !has_edge(job, near))
            .map(|(&job, _)| job)
            .collect();
        for ids in free.chunks(BATCH) {
            let now = clock::now();
            let held = self.change(ids.to_vec(), |_| Change::Unblock { now });
            held.into_iter().for_each(|id| self.left.blocked.add(id));
        }
    }

    /// Changes those of the jobs that are blocked, and takes on the commit work that this makes.
    /// Returns, in order, the ones that have to wait because they are locked or passed over.
    fn change(&mut self, mut ids: Vec<i64>, change: impl Fn(&Job) -> Change<'static>) -> Vec<i64> {
        let now = clock::now();
        let is_passed_over =
            |id: &mut i64| aside::list::retry_at(*id).is_some_and(|at| at > now && at.is_finite());
        let resting: Vec<i64> = ids.extract_if(.., is_passed_over).collect();
        let (jobs, mut held) = lock::available(ids, is_blocked);
        let refused = aside::write_all(jobs.into_iter().map(|job| {
            let change = change(&job);
            (job, change)
        }));
        self.work.merge(txn::with(Transaction::take_work));
        held.extend(resting.into_iter().chain(refused.passed_over));
        held.sort_unstable();
        held
    }
}

fn is_blocked(job: &Job) -> bool {
    job.shelf == Shelf::Blocked
}
