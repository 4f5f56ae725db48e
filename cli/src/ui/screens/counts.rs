//! A row of `queue_summary`.

use serde::Deserialize;

use crate::ui::words::{STATES, Seconds, count_or_estimate};

/// As in the alert `QueueExtJobsWaiting`.
const TOO_LONG: f64 = 300.0;

#[derive(Default, Deserialize)]
pub struct Counts {
    pub queue: String,
    /// In the order of [`STATES`].
    pub jobs: [i64; 7],
    pub oldest: Option<Seconds>,
    pub paused: bool,
    pub exact: bool,
}

impl Counts {
    pub const SELECT: &str = "
        SELECT queue, ARRAY[ready, running, scheduled, blocked, done, dead, cancelled] AS jobs,
               extract(epoch FROM oldest_ready_age) AS oldest, paused, exact
        FROM queue_summary";

    /// For a queue that has neither jobs nor settings.
    pub fn none(queue: String) -> Self {
        Self { queue, exact: true, ..Self::default() }
    }

    pub fn of(&self, state: &str) -> i64 {
        let place = STATES.iter().position(|&it| it == state);
        place.map_or(0, |place| self.jobs[place])
    }

    pub fn shown(&self, state: &str) -> String {
        count_or_estimate(self.of(state), self.exact)
    }

    pub fn is_behind(&self) -> bool {
        !self.paused && self.oldest.is_some_and(|age| age.0 > TOO_LONG)
    }
}
