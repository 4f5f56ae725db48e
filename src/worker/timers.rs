//! Walking the index `job_timer`: the jobs of one shelf whose time has come, queue by queue.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use super::budget::{Budget, Progress};
use crate::job::{Change, Job, Shelf, lock, write};
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Time;

statements! {
    AFTER_QUEUE = "SELECT", Job::columns(), "FROM queue_ext.job
        WHERE shelf = $1 AND queue > $2 AND shelf NOT IN ('q', 'p', 'b')
        ORDER BY shelf, queue, due_at, id";
}

/// How soon to look again at a row that another transaction holds.
pub const WHEN_LOCKED: Duration = Duration::from_millis(500);

/// Visits each job whose `due_at` is at least its queue's `delay` ago, with the time when that
/// came about. Returns when the next job is due, or `DAWN` if `visit` broke off.
pub fn walk(
    shelf: Shelf,
    delay: impl Fn(&QueueKey) -> Option<Duration>,
    mut visit: impl FnMut(Job, Time) -> ControlFlow<()>,
) -> Time {
    let (now, mut next) = (clock::now(), Time::NEVER);
    let mut last_queue = Some(Text::default());
    while let Some(after) = last_queue.take().filter(|_| next != Time::DAWN) {
        AFTER_QUEUE.scan(Latest, &[&shelf, &after], |row| {
            let job = Job::read(row);
            last_queue = Some(job.queue.name.clone());
            let due = delay(&job.queue).map_or(Time::NEVER, |delay| job.due_at + delay);
            if due > now {
                next = next.min(due);
                return Break(());
            }
            visit(job, due).map_break(|()| next = Time::DAWN)
        });
    }
    next
}

/// Changes as many as the budget allows of the jobs that `walk` finds. `change_for` may pass one over.
pub fn change_due(
    shelf: Shelf,
    delay: impl Fn(&QueueKey) -> Option<Duration>,
    budget: Budget,
    change_for: impl Fn(&Job) -> Option<Change<'static>>,
) -> Progress {
    let mut progress = Progress::NOTHING;
    let next = write::as_found(|add| {
        walk(shelf, delay, |job, _| {
            if budget.is_spent(progress.count) {
                return Break(());
            }
            if let Some(change) = change_for(&job) {
                match lock::try_lock(&job) {
                    Some(job) => {
                        add(job, change);
                        progress.count += 1;
                    }
                    None => progress.next = clock::now() + WHEN_LOCKED,
                }
            }
            Continue(())
        })
    });
    progress.and(Progress { count: 0, next })
}

/// For the shelves whose `due_at` is the time to act.
pub fn no_delay(_: &QueueKey) -> Option<Duration> {
    Some(Duration::ZERO)
}
