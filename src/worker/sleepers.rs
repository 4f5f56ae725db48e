//! Letting the jobs of loose groups ask for their turn once they are due.

use super::budget::{Budget, Progress};
use super::timers;
use crate::job::{Change, Shelf};

pub fn wake(budget: Budget) -> Progress {
    timers::change_due(Shelf::Sleeping, timers::no_delay, budget, |_| Some(Change::Park))
}
