//! Ending the leases that have lapsed.
//!
//! A claim writes no index entry, so most jobs are acked without ever being in an index of leases.
//! The few that still run when the worker looks are *filed* under their lease's end.

use std::ops::ControlFlow::{Break, Continue};

use super::{Budget, Progress, timers};
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::lane::{LaneId, Span, Watch};
use crate::shared::queue_key::QueueKey;
use crate::shared::{self, news};
use crate::store::job::{self, Job, Shelf, columns, in_span};
use crate::store::leases::{Cause, expire};
use crate::store::{lock, tables};
use crate::time::Time;

statements! {
    UNFILED = "
        SELECT", columns!(), "FROM queue_ext.job
        WHERE", in_span!(), "AND lease_until IS NOT NULL AND shelf <> 'r'
        ORDER BY due_at, id";
    ALL_LAPSED: whole_table = "SELECT", columns!(), "FROM queue_ext.job WHERE lease_until <= $1";
}

pub fn file_and_expire(budget: Budget) -> Progress {
    let expired = timers::act(
        Shelf::Leased,
        timers::no_delay,
        budget,
        |_| true,
        |job| expire(&job, Cause::Lapsed),
    );

    let (home, mut filed) = (tables::get().home, Progress::NOTHING);
    let watches =
        shared::with(|memory| memory.board.take_watches(home, budget.rows)).unwrap_or_default();
    if watches.len() == budget.rows {
        filed.next = Time::DAWN;
    }
    // If this transaction aborts, the scans that pass these jobs again put them back under watch.
    watches.iter().for_each(|(queue, lane, span)| news::held(queue, *lane, *span, 0));
    for (queue, lane, span) in watches {
        filed = filed.and(file(
            &queue,
            lane,
            span,
            Budget { rows: budget.rows - filed.count, ..budget },
        ));
    }
    expired.and(filed)
}

fn file(queue: &QueueKey, lane: LaneId, span: Span, budget: Budget) -> Progress {
    let mut progress = Progress::NOTHING;
    let Span { first, last } = span;
    UNFILED.scan(
        Latest,
        &[&queue.name, &lane.priority, &lane.bucket, &first.at, &first.id, &last],
        |row| {
            let (job, now) = (Job::read(row), clock::now());
            if budget.is_spent(progress.count) {
                // The worker is back for the rest at once; should it not be, claims take over.
                let rest =
                    Watch { span: Span { last, ..job.span() }, until: now + timers::WHEN_LOCKED };
                news::running(queue, lane, rest);
                progress.next = Time::DAWN;
                return Break(());
            }
            // Whoever holds a job publishes it again, unless that is the end of it.
            if lock::try_lock(&job) {
                progress.count += 1;
                if job.has_lapsed(now) {
                    expire(&job, Cause::Lapsed);
                } else {
                    job::replace(&job, Job { shelf: Shelf::Leased, ..job.clone() }, None);
                }
            }
            Continue(())
        },
    );
    progress
}

/// Needs no shared memory, and reads the whole table instead.
pub fn expire_all() -> usize {
    let mut count = 0;
    ALL_LAPSED.scan(Latest, &[&clock::now()], |row| {
        let job = Job::read(row);
        if lock::try_lock(&job) {
            expire(&job, Cause::Lapsed);
            count += 1;
        }
        Continue(())
    });
    count
}
