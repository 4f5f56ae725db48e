//! Moving waiting jobs to their new buckets after `buckets` has changed.
//!
//! No job depends on this to be claimed: a claim scans whatever lanes exist. What a pass misses,
//! because it was locked or uncommitted, the sweep notices later.

use std::ops::ControlFlow::{Break, Continue};

use super::budget::{Budget, Progress};
use crate::job::{Change, Job, lock, settings, write};
use crate::ops::configure;
use crate::pg::extension::Table;
use crate::pg::row_lock::{RowId, RowLocker};
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::queue_key::QueueKey;
use crate::time::Time;

statements! {
    RESIZES: whole_table = "SELECT tableoid, ctid, queue, after_id FROM queue_ext.resize";
    ADVANCE = "UPDATE queue_ext.resize SET after_id = $2 WHERE ctid = $1";
    END = "DELETE FROM queue_ext.resize WHERE ctid = $1";
    JOBS_AFTER = "SELECT", Job::columns(), "FROM queue_ext.job WHERE id > $1 ORDER BY id";
}

/// Looking at a job is about this many times cheaper than moving it.
const LOOKS_PER_MOVE: usize = 50;

pub fn is_misplaced(job: &Job) -> bool {
    !job.has_lease()
        && !job.shelf.is_finished()
        && job.bucket != settings::of(&job.queue).bucket_of(job.id)
}

fn resizes() -> Vec<(RowId, QueueKey, i64)> {
    RESIZES.all(Latest, &[], |row| (row.get(), row.get(), row.get()))
}

pub fn ask_for_resize_once(queue: &QueueKey) {
    if !resizes().iter().any(|(_, other, _)| other == queue) {
        configure::ask_for_resize(queue);
    }
}

pub fn move_jobs(budget: Budget) -> Progress {
    let mut progress = Progress::NOTHING;
    for (resize, queue, after_id) in resizes() {
        if progress.next != Time::DAWN
            && RowLocker::with(Table::Resize.relation(), |locker| locker.try_lock(resize))
        {
            let (moved, stopped_after) = move_after(&queue, after_id, budget);
            match stopped_after {
                Some(id) => ADVANCE.run(Latest, &[&resize.tid, &id]),
                None => END.run(Latest, &[&resize.tid]),
            };
            progress = progress.and(Progress {
                count: moved,
                next: stopped_after.map_or(Time::NEVER, |_| Time::DAWN),
            });
        }
    }
    progress
}

/// Returns how many jobs it moved, and the last id it looked at unless that was the end.
fn move_after(queue: &QueueKey, after_id: i64, budget: Budget) -> (usize, Option<i64>) {
    let (mut moved, mut looks, mut stopped_after) = (0, 0, None);
    write::as_found(|add| {
        JOBS_AFTER.scan(Latest, &[&after_id], |row| {
            let job = Job::read(row);
            if job.queue == *queue
                && is_misplaced(&job)
                && let Some(job) = lock::try_lock(&job)
            {
                add(job, Change::Rebucket);
                moved += 1;
            }
            looks += 1;
            stopped_after = budget.is_spent(moved + looks / LOOKS_PER_MOVE).then_some(job.id);
            if stopped_after.is_some() { Break(()) } else { Continue(()) }
        });
    });
    (moved, stopped_after)
}
