//! Reading and deleting edges.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use crate::job::Shelf;
use crate::pg::spi::Snapshot::{Dirty, Latest};
use crate::pg::spi::statements;
use crate::pg::table::{Lookup, among, lookups};
use crate::pg::value::Tid;
use crate::scope::Scope;
use crate::shared::queue_key::QueueKey;
use crate::txn::commit_work::{Step, Task};

lookups! {
    pub(super) ANY_TO = Edge("needs") => "ctid";
    QUEUES = Job("id") => "id, queue";
}

statements! {
    SHELVES = "SELECT id, shelf FROM queue_ext.job WHERE id = ANY ($1)";
    DELETE = "DELETE FROM queue_ext.edge WHERE ctid = ANY ($1)";
    /// The edges to a run of dependencies, and from a run of dependents. A revived job may have the
    /// same edge twice.
    TO = "
        SELECT ctid, needs, job, is_tolerant FROM queue_ext.edge WHERE (needs, job) > ($1, $3) AND needs <= $2
        ORDER BY needs, job FETCH FIRST $4 ROWS WITH TIES";
    FROM = "
        SELECT ctid, needs, job, is_tolerant FROM queue_ext.edge WHERE (job, needs) > ($1, $3) AND job <= $2
        ORDER BY job, needs FETCH FIRST $4 ROWS WITH TIES";
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    tid: Tid,
    pub needs: i64,
    pub job: i64,
    pub is_tolerant: bool,
}

impl Edge {
    /// For the `shelves` of the dependencies. One that is gone counts as done.
    pub fn is_met(&self, shelves: &BTreeMap<i64, Shelf>) -> bool {
        shelves.get(&self.needs).is_none_or(|shelf| shelf.meets(self.is_tolerant))
    }
}

/// Whether the task is about the edges that lead to its jobs, and not from them.
pub(super) fn is_about_dependents(task: Task) -> bool {
    matches!(task, Task::Done | Task::Died | Task::Dropped)
}

/// About the first `most` edges of a step, and the step that goes on after them.
pub(super) fn of_step(step: Step, most: usize) -> (Vec<Edge>, Option<Step>) {
    let is_to = is_about_dependents(step.task);
    let edges: Vec<Edge> = (if is_to { &TO } else { &FROM }).all(
        Latest,
        &[&step.first, &step.last, &step.after, &(most as i64)],
        |row| Edge { tid: row.get(), needs: row.get(), job: row.get(), is_tolerant: row.get() },
    );
    let rest = edges.get(most - 1).map(|&Edge { needs, job, .. }| {
        let (first, after) = if is_to { (needs, job) } else { (job, needs) };
        Step { first, after, ..step }
    });
    (edges, rest)
}

/// Those of the jobs that a dependent has to wait for.
pub fn unmet(ids: &[i64], is_tolerant: bool) -> Vec<i64> {
    shelves(ids.to_vec())
        .into_iter()
        .filter(|(_, shelf)| !shelf.meets(is_tolerant))
        .map(|(id, _)| id)
        .collect()
}

/// One of the jobs that is stored in a queue outside the scope, or will be when its push commits.
pub fn first_outside(ids: &[i64], scope: &Scope) -> Option<i64> {
    // The second scan finds what the first missed because it was being updated.
    [Dirty, Latest].into_iter().filter(|_| !scope.is_all()).find_map(|snapshot| {
        let flow = QUEUES.scan(snapshot, (&[], among(ids.to_vec())), |row| {
            let (id, queue): (i64, QueueKey) = (row.get(), row.get());
            if scope.covers(&queue.name) { Continue(()) } else { Break(id) }
        });
        flow.break_value()
    })
}

pub fn has_dependents(id: i64) -> bool {
    is_needed(id, id)
}

pub(super) fn is_needed(first: i64, last: i64) -> bool {
    ANY_TO.finds_any(Latest, first..=last)
}

pub(super) fn shelves(ids: Vec<i64>) -> BTreeMap<i64, Shelf> {
    if ids.is_empty() {
        return BTreeMap::new();
    }
    SHELVES.all(Latest, &[&ids], |row| (row.get(), row.get())).into_iter().collect()
}

pub(super) fn delete(edges: &[Edge]) {
    if !edges.is_empty() {
        DELETE.run(Latest, &[&edges.iter().map(|edge| edge.tid).collect::<Vec<_>>()]);
    }
}
