//! The pace of the chores that are in no hurry, and may have very much to look at.

use std::time::{Duration, Instant};

use super::budget::Progress;
use crate::pg::clock;
use crate::shared;
use crate::shared::databases::Throttle;

/// Changing a row is about this many times dearer than looking at one.
pub const LOOKS_PER_ROW: usize = 16;

/// Reads or changes this database's places and rests.
pub fn with_throttle<T>(work: impl FnOnce(&mut Throttle) -> T) -> Option<T> {
    shared::with_database(|database| work(&mut database.throttle))
}

/// Runs `work` unless it is resting, and then has it rest, given how long it took.
pub fn batch(
    rests_until: fn(&mut Throttle) -> &mut Option<Instant>,
    rest: impl FnOnce(Duration) -> Duration,
    work: impl FnOnce() -> Progress,
) -> Progress {
    let started = Instant::now();
    if let Some(until) = with_throttle(|it| *rests_until(it)).flatten().filter(|&it| it > started) {
        return Progress { count: 0, next: clock::now() + (until - started) };
    }
    let progress = work();
    let until = Instant::now() + rest(started.elapsed());
    with_throttle(|throttle| *rests_until(throttle) = Some(until));
    progress
}
