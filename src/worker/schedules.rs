//! Running the schedules that are due.
//!
//! A tick pushes its job and moves `next_run_at` in one transaction, under the row's lock, so it
//! happens once whoever else is at it and whatever crashes.

use std::ops::ControlFlow::{Break, Continue};

use super::budget::{Budget, Progress};
use super::timers;
use crate::config;
use crate::flow::dedupe::OnDuplicate;
use crate::job::insert::NewJob;
use crate::job::{Job, queue};
use crate::ops::push;
use crate::ops::schedule::Schedule;
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::row_lock::{RowId, RowLocker};
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::time::Time;

statements! {
    SOONEST_FIRST = "SELECT next_run_at, tableoid, ctid, last_job_id,", Schedule::columns(),
        "FROM queue_ext.schedule ORDER BY next_run_at";
    ADVANCE = "
        UPDATE queue_ext.schedule
        SET next_run_at = $2, last_run_at = coalesce($3, last_run_at), last_job_id = coalesce($4, last_job_id)
        WHERE ctid = $1";
}

/// Counts the jobs that it pushed.
pub fn tick(budget: Budget) -> Progress {
    let (now, mut progress, mut ticks) = (config::schedule_clock(), Progress::NOTHING, 0);
    SOONEST_FIRST.scan(Latest, &[], |row| {
        let (due, row_id, last_job): (Time, RowId, Option<i64>) = (row.get(), row.get(), row.get());
        if due > now || budget.is_spent(ticks) {
            progress.next = progress.next.min(due);
            return Break(());
        }
        if !RowLocker::with(Table::Schedule.relation(), |locker| locker.try_lock(row_id)) {
            progress.next = now + timers::WHEN_LOCKED;
            return Continue(());
        }
        let schedule = Schedule::read(row);
        // Counted from now, so the ticks that were missed become this one.
        let next = schedule.next_tick(now).unwrap_or_else(|error| error.raise());
        let is_busy = !schedule.overlap
            && last_job.and_then(Job::find).is_some_and(|job| !job.shelf.is_finished());
        let pushed = (!is_busy).then(|| {
            let job = NewJob::plain(queue::named(schedule.queue), schedule.priority, clock::now());
            push::one(&job, schedule.payload, OnDuplicate::Keep)
        });
        ADVANCE.run(Latest, &[&row_id.tid, &next, &pushed.map(|_| now), &pushed]);
        ticks += 1;
        progress = progress.and(Progress { count: usize::from(!is_busy), next });
        Continue(())
    });
    progress
}
