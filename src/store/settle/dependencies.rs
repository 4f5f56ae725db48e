//! Dependencies: an edge for each job that a blocked job still waits for.
//!
//! A commit that finishes jobs holds the lock `Finishing` shared, and one that adds edges holds it
//! exclusively, so one of the two sees the other. Edges are deleted only under the lock `Edges`,
//! so exactly one commit sees a job's last edge go.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use super::todo::{self, Todo};
use crate::id_set::IdSet;
use crate::pg::clock;
use crate::pg::lock::{Lock, Mode};
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::value::Tid;
use crate::savepoints::Merge;
use crate::store::finish::{self, Ending};
use crate::store::job::{self, Job, Shelf};
use crate::store::lock::{self, Kind};
use crate::store::tables;

statements! {
    LAST_ISSUED = "SELECT coalesce(pg_sequence_last_value('queue_ext.job_id'), 0)";
    SHELVES = "SELECT id, shelf FROM queue_ext.job WHERE id = ANY ($1)";
    INSERT = "INSERT INTO queue_ext.edge (needs, job) SELECT needs, job FROM unnest($1) job, unnest($2) needs";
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

pub fn last_issued_id() -> i64 {
    LAST_ISSUED.one(Latest, &[], |row| row.get())
}

/// Those of the jobs that are stored and not done.
pub fn unmet(ids: &[i64]) -> Vec<i64> {
    shelves(ids.to_vec())
        .into_iter()
        .filter(|(_, shelf)| !shelf.is_done())
        .map(|(id, _)| id)
        .collect()
}

pub fn add_edges(jobs: Vec<i64>, needs: Vec<i64>) {
    INSERT.run(Latest, &[&jobs, &needs]);
}

pub fn has_dependents(id: i64) -> bool {
    first_needed(id, id).is_some()
}

fn shelves(ids: Vec<i64>) -> BTreeMap<i64, Shelf> {
    if ids.is_empty() {
        return BTreeMap::new();
    }
    SHELVES
        .all(Latest, &[&ids], |row| (row.get(), Shelf::from_letter(row.get())))
        .into_iter()
        .collect()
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
fn for_edges(
    statement: &crate::pg::spi::Statement,
    (first, last): (i64, i64),
    mut visit: impl FnMut(Vec<Edge>),
) {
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

fn lock(kind: Kind, mode: Mode) {
    Lock::new(kind as u8, 0, mode).acquire();
}

/// For a commit that only finishes jobs: true if no job in the database can have a dependent.
pub fn lock_and_find_none() -> bool {
    lock(Kind::Finishing, Mode::Shared);
    tables::get().edge.is_bare()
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

pub fn settle(todo: &mut Todo, left: &mut Todo) {
    let adds_edges = !(todo.pushed.is_empty() && todo.blocked.is_empty());
    if adds_edges {
        lock(Kind::Finishing, Mode::Exclusive);
    } else if (todo.done.is_empty() && todo.dropped.is_empty())
        || lock_and_find_none()
        || (todo.dropped.is_empty() && !any_needed(&todo.done))
    {
        return;
    }
    lock(Kind::Edges, Mode::Exclusive);

    let mut graph = Graph { todo, left, loosened: BTreeMap::new() };
    for run in std::mem::take(&mut graph.todo.done).runs() {
        for_edges(&TO, run, |edges| graph.meet(&edges));
    }
    graph.cascade();
    // A new job shares the fate of a dependency that was cancelled. A revived one waits for its revival.
    for (ids, is_new) in [
        (std::mem::take(&mut graph.todo.pushed), true),
        (std::mem::take(&mut graph.todo.blocked), false),
    ] {
        graph.loosened.extend(ids.ids().map(|id| (id, 0)));
        ids.runs().for_each(|run| for_edges(&FROM, run, |edges| graph.recheck(edges, is_new)));
    }
    graph.cascade();
    graph.unblock();
}

struct Graph<'a> {
    todo: &'a mut Todo,
    left: &'a mut Todo,
    /// The jobs that may have no edge left, each with a dependency whose edge went.
    loosened: BTreeMap<i64, i64>,
}

impl Graph<'_> {
    fn meet(&mut self, edges: &[Edge]) {
        delete(edges);
        self.loosened.extend(edges.iter().map(|edge| (edge.job, edge.needs)));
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
        while let Some(run) = self.todo.dropped.pop_run() {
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
        let (jobs, held) = lock::available(edges.iter().map(|edge| edge.job).collect(), is_blocked);
        finish::finish(&jobs, &Ending::Cancelled);
        self.todo.merge(todo::take());
        for edge in edges.extract_if(.., |edge| held.binary_search(&edge.job).is_ok()) {
            self.left.dropped.add(edge.needs);
        }
        delete(&edges);
    }

    fn unblock(&mut self) {
        let has_edge = |job: &i64, near: &i64| {
            NEXT.run(Latest, &[job, near]) > 0 || PREVIOUS.run(Latest, &[job, near]) > 0
        };
        let free: Vec<i64> = self
            .loosened
            .iter()
            .filter(|(job, near)| !has_edge(job, near))
            .map(|(&job, _)| job)
            .collect();
        for ids in free.chunks(BATCH) {
            let (jobs, held) = lock::available(ids.to_vec(), is_blocked);
            held.into_iter().for_each(|id| self.left.blocked.add(id));
            for job in jobs {
                if let Some(key) = &job.group_key {
                    job::replace(&job, Job { shelf: Shelf::Parked, ..job.clone() }, None);
                    self.todo.touch_group(&job.queue, key);
                } else {
                    job::let_run(&job, clock::now());
                }
            }
        }
    }
}

fn is_blocked(job: &Job) -> bool {
    job.shelf == Shelf::Blocked
}
