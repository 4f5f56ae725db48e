//! A closer estimate for `queue_summary` than a reader could afford. It is made only while someone reads that.

use std::time::{Duration, Instant};

use super::budget::{Budget, Progress};
use super::slow_walk;
use crate::ops::summary::stored;

/// The surveys go on for this long after the last reader.
const WANTED_FOR: Duration = Duration::from_secs(300);
const REST_FACTOR: u32 = 2;

pub fn go_on(budget: Budget) -> Progress {
    let wanted_at = slow_walk::with_throttle(|throttle| throttle.survey_wanted_at).flatten();
    if wanted_at.is_none_or(|at| at.elapsed() > WANTED_FOR) {
        return Progress::NOTHING;
    }
    slow_walk::batch(
        |throttle| &mut throttle.survey_at,
        |took| took * REST_FACTOR,
        || Progress { count: 0, next: stored::go_on(budget.until.unwrap_or_else(Instant::now)) },
    )
}
