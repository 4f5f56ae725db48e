//! Letting the jobs of loose groups ask for their turn once they are due.

use super::{Budget, Progress, timers};
use crate::store::job::{self, Job, Shelf};
use crate::store::settle::todo;

pub fn wake(budget: Budget) -> Progress {
    timers::act(
        Shelf::Sleeping,
        timers::no_delay,
        budget,
        |_| true,
        |job| {
            job::replace(&job, Job { shelf: Shelf::Parked, ..job.clone() }, None);
            todo::touch_group(&job);
        },
    )
}
