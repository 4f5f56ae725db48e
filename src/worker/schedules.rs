//! Running the schedules that are due.
//!
//! A tick pushes its job and moves `next_run_at` in one transaction, under the row's lock, so it
//! happens once whoever else is at it and whatever crashes.

use std::ops::ControlFlow::{Break, Continue};

use super::{Budget, Progress, timers};
use crate::config;
use crate::pg::clock;
use crate::pg::lock::RowLocker;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::value::Tid;
use crate::store::job::Job;
use crate::store::push::{self, NewJob, OnDuplicate};
use crate::store::schedule::Schedule;
use crate::store::tables;
use crate::time::Time;

statements! {
    SOONEST_FIRST = "
        SELECT next_run_at, ctid, last_job_id, name, cron, payload, queue, timezone, priority, overlap
        FROM queue_ext.schedule ORDER BY next_run_at";
    ADVANCE = "
        UPDATE queue_ext.schedule
        SET next_run_at = $2, last_run_at = coalesce($3, last_run_at), last_job_id = coalesce($4, last_job_id)
        WHERE ctid = $1";
}

/// Counts the jobs that it pushed.
pub fn tick(budget: Budget) -> Progress {
    let (now, mut progress, mut ticks) = (config::schedule_clock(), Progress::NOTHING, 0);
    SOONEST_FIRST.scan(Latest, &[], |row| {
        let (due, tid, last_job): (Time, Tid, Option<i64>) = (row.get(), row.get(), row.get());
        if due > now || budget.is_spent(ticks) {
            progress.next = progress.next.min(due);
            return Break(());
        }
        if !RowLocker::with(tables::get().schedule, |locker| locker.try_lock(tid)) {
            progress.next = now + timers::WHEN_LOCKED;
            return Continue(());
        }
        let schedule = Schedule {
            name: row.get(),
            cron: row.get(),
            payload: row.get(),
            queue: row.get(),
            timezone: row.get(),
            priority: row.get(),
            overlap: row.get(),
        };
        // Counted from now, so the ticks that were missed become this one.
        let next = schedule.next_tick(now).unwrap_or_else(|error| error.raise());
        let is_busy = !schedule.overlap
            && last_job.and_then(Job::find).is_some_and(|job| !job.shelf.is_finished());
        let pushed = (!is_busy).then(|| {
            let job = NewJob::plain(tables::queue(schedule.queue), schedule.priority, clock::now());
            push::one(&job, schedule.payload, OnDuplicate::Keep)
        });
        ADVANCE.run(Latest, &[&tid, &next, &pushed.map(|_| now), &pushed]);
        ticks += 1;
        progress = progress.and(Progress { count: usize::from(!is_busy), next });
        Continue(())
    });
    progress
}
