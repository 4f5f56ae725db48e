//! Removing finished jobs once they have been kept long enough.

use std::ops::ControlFlow::{Break, Continue};

use super::{Budget, Progress, timers};
use crate::store::job::{Job, Shelf};
use crate::store::settle::dependencies;
use crate::store::{remove, settings};
use crate::time::Time;

const CHUNK: usize = 1000;

fn shelves() -> impl Iterator<Item = Shelf> {
    Shelf::all().filter(|shelf| shelf.is_finished())
}

/// A job that others wait for stays until it is retried or deleted.
fn may_go(job: &Job) -> bool {
    job.shelf.is_done() || !dependencies::has_dependents(job.id)
}

pub(super) fn remove_old(budget: Budget) -> Progress {
    let (mut progress, mut old) = (Progress::NOTHING, Vec::new());
    for shelf in shelves() {
        progress = progress.and(timers::act(
            shelf,
            |queue| shelf.retention(&settings::of(queue)),
            budget,
            may_go,
            |job| {
                old.push(job);
                if old.len() == CHUNK {
                    remove::forget(&std::mem::take(&mut old));
                }
            },
        ));
    }
    remove::forget(&old);
    progress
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
