//! Floors in the index `job_timer`: where the live entries of one shelf and queue begin.
//!
//! No commit has to lower them. An entry is made with the present time or a later one, and holds the
//! floor down from then on, committed or not. So a floor that stays a little behind the present is
//! safe, unless a write was held up for that long or the clock was set back, which void it.

use std::time::{Duration, Instant};

use super::shelf::Shelf;
use crate::pg::value::StoredAs;
use crate::shared;
use crate::shared::cache::{Stamp, Subject};
use crate::shared::lane::Key;
use crate::shared::queue_key::QueueKey;
use crate::shared::walks::TimerFloor;
use crate::time::Time;

const MARGIN: Duration = Duration::from_secs(2);

/// A floor as one scan has found it, and the means to raise it.
pub struct Floor {
    stamp: Stamp,
    /// No live entry has this key or a lower one.
    pub known: Option<Key>,
    /// When the scan began, by both clocks.
    at: (Time, Instant),
}

/// `None` without preload.
pub fn of(shelf: Shelf, queue: &QueueKey, at: (Time, Instant)) -> Option<Floor> {
    let subject = Subject::new(queue, &[shelf.stored()]);
    let (stamp, floor) = shared::with(|memory| memory.timer_floors.get(subject))?;
    let keeps_time = |floor: &TimerFloor| {
        floor.found_at + at.1.saturating_duration_since(floor.found) < at.0 + MARGIN / 2
    };
    Some(Floor { stamp, known: floor.filter(keeps_time).map(|floor| floor.key), at })
}

impl Floor {
    /// The scan has found only dead entries up to and including this key.
    pub fn raise(&self, key: Key) {
        let (found_at, found) = self.at;
        let floor = TimerFloor { key: key.min(Key::last_at(found_at - MARGIN)), found_at, found };
        shared::with(|memory| memory.timer_floors.set(self.stamp, floor));
    }
}

/// For the write path, once it has made entries, the earliest of them at `due_at`.
pub(super) fn after_write(queue: &QueueKey, due_at: Time, now: Time) {
    if due_at + MARGIN / 2 < now {
        shared::with(|memory| memory.timer_floors.forget(queue.installation));
    }
}
