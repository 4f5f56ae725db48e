//! Letting grouped jobs ask for their turn once they are due, or their group has a token again.

use super::budget::{Budget, Progress};
use super::timers::Route;
use crate::job::timer_floor::Timer::OnShelf;
use crate::job::{Change, Shelf};

const SLEEPING: Route = Route::when_due(&[OnShelf(Shelf::Sleeping)], |walks| &mut walks.sleepers);

pub fn wake(budget: Budget) -> Progress {
    SLEEPING.change_due(budget, |_| Some(Change::Park)).progress
}
