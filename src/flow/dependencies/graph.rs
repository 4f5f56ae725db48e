//! Releasing and cancelling dependents at a commit.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use super::edges::{self, ANY_TO, Edge, delete, is_needed, shelves};
use crate::flow::{leftovers, locks};
use crate::job::{Change, Failure, Job, Shelf, aside, lock};
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::lock::Mode;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::table::OpenTable;
use crate::txn::commit_work::{CommitWork, MOST_IN_MEMORY, Step, Task, Unsettled};
use crate::txn::id_set::IdSet;
use crate::txn::{self, Merge, Transaction};

statements! {
    NEEDED_RUNS = "
        SELECT first, last FROM unnest($1, $2) run (first, last)
        WHERE (SELECT true FROM queue_ext.edge WHERE needs BETWEEN first AND last ORDER BY needs LIMIT 1)";
    /// A search outward from the edge that just went meets few dead entries, however wide the fan-in.
    WITHOUT_EDGES = "
        SELECT id FROM unnest($1, $2) candidate (id, near)
        WHERE coalesce(
            (SELECT false FROM queue_ext.edge WHERE (job, needs) >= (id, near) AND job <= id
             ORDER BY job, needs LIMIT 1),
            (SELECT false FROM queue_ext.edge WHERE (job, needs) < (id, near) AND job >= id
             ORDER BY job DESC, needs DESC LIMIT 1),
            true)";
}

/// How many edges one commit deals with, and for how many each run of jobs counts besides.
const MOST_EDGES: usize = 600;
const EDGES_PER_STEP: usize = 4;
/// So many runs of finished jobs are looked up one by one.
const FEW_RUNS: usize = 32;

/// For a commit that only finishes jobs: true, with the lock held, if none of them has a dependent.
/// It runs no statement, and so needs no rights.
pub fn lock_if_none() -> bool {
    let lock = locks::finishing(Mode::Shared);
    lock.acquire();
    let finds_no_edge = || {
        let runs = txn::with(|txn| txn.work().unsettled.few_runs(FEW_RUNS))?;
        OpenTable::with(Table::Edge, |it| it.look_up(&ANY_TO, Latest, (&[], runs), |_| Break(())))
    };
    Table::Edge.relation().has_no_pages() || finds_no_edge() == Some(Continue(())) || {
        // There may be much to write down first.
        lock.release();
        false
    }
}

/// Keeps the runs in which a job has a dependent.
fn keep_needed(ids: &mut IdSet) {
    let (firsts, lasts): (Vec<i64>, Vec<i64>) = std::mem::take(ids).runs().unzip();
    match (&firsts[..], &lasts[..]) {
        ([], _) => {}
        (&[first], &[last]) => _ = is_needed(first, last).then(|| ids.add_run(first, last)),
        _ => {
            _ = NEEDED_RUNS
                .each(Latest, &[&firsts, &lasts], |row| ids.add_run(row.get(), row.get()))
        }
    }
}

/// Whether none of these jobs has ended.
fn are_all_pending(ids: &IdSet) -> bool {
    let ids: Vec<i64> = ids.ids().take(MOST_IN_MEMORY + 1).collect();
    let is_pending = |shelf: &&Shelf| !shelf.is_finished();
    ids.len() <= MOST_IN_MEMORY
        && shelves(ids.clone()).values().filter(is_pending).count() == ids.len()
}

/// Releases and cancels the dependents that `work` affects. What is over the bound stays there, and
/// what is locked goes to `held_up`.
pub fn settle(commit: &mut CommitWork, held_up: &mut Unsettled, is_bounded: bool) {
    let has_any = |work: &Unsettled| Task::ALL.into_iter().any(|task| work.has(task));
    if !has_any(&commit.unsettled) {
        return;
    }
    let adds_edges = commit.unsettled.has(Task::Pushed) || commit.unsettled.has(Task::Blocked);
    locks::finishing(if adds_edges { Mode::Exclusive } else { Mode::Shared }).acquire();
    if commit.unsettled.has(Task::Pushed) && commit.needed().is_some_and(are_all_pending) {
        *commit.unsettled.jobs(Task::Pushed) = IdSet::default();
    }
    let work = &mut commit.unsettled;
    if !adds_edges && Table::Edge.relation().has_no_pages() {
        return drop(work.take_steps());
    }
    [Task::Done, Task::Died, Task::Dropped]
        .into_iter()
        .for_each(|task| keep_needed(work.jobs(task)));
    if !has_any(work) {
        return;
    }
    locks::edges().acquire();

    let mut graph = Graph { work, held_up, candidates: BTreeMap::new() };
    let mut budget = if is_bounded { MOST_EDGES } else { usize::MAX };
    while budget > 0
        && let Some(step) = graph.work.pop_step()
    {
        budget =
            budget.saturating_sub(graph.take_step(step, budget.min(MOST_EDGES)) + EDGES_PER_STEP);
        if graph.candidates.len() > MOST_EDGES {
            graph.unblock();
        }
    }
    graph.unblock();
}

struct Graph<'a> {
    work: &'a mut Unsettled,
    held_up: &'a mut Unsettled,
    /// The jobs that may have no edge left, each with a dependency whose edge went.
    candidates: BTreeMap<i64, i64>,
}

impl Graph<'_> {
    /// Deals with at `most` so many edges or jobs, returns how many, and puts the rest back.
    fn take_step(&mut self, mut step: Step, most: usize) -> usize {
        let mut jobs = 0;
        // These jobs' edges may be gone already, and a scan cannot count the dead entries.
        if !edges::is_about_dependents(step.task) {
            let last = step.last.min(step.first.saturating_add(most as i64 - 1));
            (last < step.last).then(|| self.work.jobs(step.task).add_run(last + 1, step.last));
            (step.last, jobs) = (last, (step.first..=last).count());
        }
        if step.task == Task::Blocked {
            self.candidates.extend((step.first..=step.last).map(|id| (id, 0)));
        }
        let (edges, rest) = edges::of_step(step, most);
        self.work.resumed.extend(rest);
        let count = edges.len().max(jobs);
        match step.task {
            Task::Done => self.meet(&edges),
            Task::Died | Task::Dropped => self.follow_failures(edges, step.task == Task::Dropped),
            Task::Unlinked => unlink(edges),
            // A new job shares the fate of a dependency that was cancelled. A revived one waits
            // for its revival.
            Task::Pushed | Task::Blocked => self.recheck(edges, step.task == Task::Pushed),
        }
        count
    }

    /// Deletes edges whose dependencies are met.
    fn meet(&mut self, edges: &[Edge]) {
        delete(edges);
        self.candidates.extend(edges.iter().map(|edge| (edge.job, edge.needs)));
    }

    /// Catches up with what became of the dependencies while the dependents were uncommitted.
    fn recheck(&mut self, mut edges: Vec<Edge>, is_new: bool) {
        let shelves = shelves(edges.iter().map(|edge| edge.needs).collect());
        if edges.iter().any(|edge| !shelves.contains_key(&edge.needs)) {
            // A job that was deleted is not done, and its dependents may have yet to hear of it.
            // Read after the shelves, since the deletion may have committed only just now.
            let left = leftovers::dropped();
            let is_doomed = |edge: &Edge| {
                !edge.is_tolerant
                    && [&left, &*self.held_up].iter().any(|it| it.will_drop(edge.needs, edge.job))
            };
            edges.retain(|edge| shelves.contains_key(&edge.needs) || !is_doomed(edge));
        }
        let (met, mut unmet): (Vec<Edge>, Vec<Edge>) =
            edges.into_iter().partition(|edge| edge.is_met(&shelves));
        self.meet(&met);
        unmet.retain(|edge| is_new && shelves[&edge.needs] == Shelf::Cancelled);
        self.cancel_dependents(unmet);
    }

    /// Releases the tolerant dependents of jobs that were not done, and cancels the others if those
    /// `were_dropped`. A dependency that was revived meanwhile is worth waiting for.
    fn follow_failures(&mut self, mut edges: Vec<Edge>, were_dropped: bool) {
        edges.retain(|edge| edge.is_tolerant || were_dropped);
        let shelves = shelves(edges.iter().map(|edge| edge.needs).collect());
        let met = edges.extract_if(.., |edge| edge.is_tolerant).filter(|it| it.is_met(&shelves));
        self.meet(&met.collect::<Vec<_>>());
        edges
            .retain(|edge| shelves.get(&edge.needs).is_none_or(|&shelf| shelf == Shelf::Cancelled));
        self.cancel_dependents(edges);
    }

    /// Their own dependents follow in later steps, and not by recursion.
    fn cancel_dependents(&mut self, mut edges: Vec<Edge>) {
        if edges.is_empty() {
            return;
        }
        let causes: BTreeMap<i64, i64> = edges.iter().map(|edge| (edge.job, edge.needs)).collect();
        let at = clock::now();
        let held = self.change(causes.keys().copied().collect(), |job| {
            let error = format!("dependency {} was cancelled or removed", causes[&job.id]);
            Change::Cancel(Some(Failure::new(at, &error)))
        });
        for edge in edges.extract_if(.., |edge| held.binary_search(&edge.job).is_ok()) {
            self.held_up.jobs(Task::Dropped).add(edge.needs);
        }
        delete(&edges);
    }

    /// Lets the candidates go on that have no edge left.
    fn unblock(&mut self) {
        let (ids, near): (Vec<i64>, Vec<i64>) =
            std::mem::take(&mut self.candidates).into_iter().unzip();
        if !ids.is_empty() {
            let free = WITHOUT_EDGES.all(Latest, &[&ids, &near], |row| row.get());
            let now = clock::now();
            let held = self.change(free, |_| Change::Unblock { now });
            held.into_iter().for_each(|id| self.held_up.jobs(Task::Blocked).add(id));
        }
    }

    /// Changes those of the jobs that are blocked, and takes on the commit work that this makes.
    /// Returns, in order, the ones that have to wait because they are locked or passed over.
    fn change(&mut self, mut ids: Vec<i64>, change: impl Fn(&Job) -> Change<'static>) -> Vec<i64> {
        if ids.is_empty() {
            return ids;
        }
        let now = clock::now();
        let is_passed_over = |id: &mut i64| aside::list::is_passed_over(*id, now);
        let resting: Vec<i64> = ids.extract_if(.., is_passed_over).collect();
        let (jobs, mut held) = lock::available(ids, |job| job.shelf == Shelf::Blocked);
        let refused = aside::write_all(jobs.into_iter().map(|job| {
            let change = change(&job);
            (job, change)
        }));
        self.work.merge(txn::with(Transaction::take_work).unsettled);
        held.extend(resting.into_iter().chain(refused.passed_over));
        held.sort_unstable();
        held
    }
}

/// Deletes the edges of jobs that no longer wait, unless they were revived meanwhile.
fn unlink(mut edges: Vec<Edge>) {
    let shelves = shelves(edges.iter().map(|edge| edge.job).collect());
    edges.retain(|edge| shelves.get(&edge.job) != Some(&Shelf::Blocked));
    delete(&edges);
}
