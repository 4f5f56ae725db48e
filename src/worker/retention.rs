//! Removing finished jobs once they have been kept long enough.

use std::ops::ControlFlow::{Break, Continue};

use super::budget::{Budget, Progress};
use super::timers;
use crate::flow::dependencies;
use crate::job::{Change, Job, Shelf, settings};
use crate::time::Time;

fn shelves() -> impl Iterator<Item = Shelf> {
    Shelf::all().filter(|shelf| shelf.is_finished())
}

/// A job that others wait for stays until it is retried or deleted.
fn may_go(job: &Job) -> bool {
    job.shelf.is_done() || !dependencies::has_dependents(job.id)
}

pub(super) fn remove_old(budget: Budget) -> Progress {
    let remove_from = |shelf: Shelf| {
        let retention = |queue: &_| shelf.retention(&settings::of(queue));
        timers::change_due(shelf, retention, budget, |job| may_go(job).then_some(Change::Forget))
    };
    shelves().map(remove_from).fold(Progress::NOTHING, Progress::and)
}

/// Since when a job has been waiting to be removed, judging by the first such job of each shelf.
pub fn behind_since() -> Time {
    let mut since = Time::NEVER;
    for shelf in shelves() {
        timers::walk(
            shelf,
            |queue| shelf.retention(&settings::of(queue)),
            |job, due| {
                if !may_go(&job) {
                    return Continue(());
                }
                since = since.min(due);
                Break(())
            },
        );
    }
    since
}
