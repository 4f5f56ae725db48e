//! The safety net under shared memory: it reads the head of each lane from the index, ignoring the
//! floors, and publishes what it finds.
//!
//! That covers jobs which arrived behind the extension's back, by a restore or by logical
//! replication, and the running jobs that shared memory forgot in a restart or an eviction.

use std::ops::ControlFlow::{Break, Continue};

use super::{Budget, Progress, buckets};
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::{catalog, clock};
use crate::shared;
use crate::shared::lane::{LaneId, Span, Watch};
use crate::store::job::{Job, Shelf, columns, in_a_lane};
use crate::text::{InlineText, Text};
use crate::time::Time;

statements! {
    AFTER_LANE = "
        SELECT", columns!(), "FROM queue_ext.job
        WHERE (queue, priority, bucket) > ($1, $2, $3) AND", in_a_lane!(), "
        ORDER BY queue, priority, bucket, due_at, id";
}

/// How many jobs without a lease make a lane's head. Claims take jobs in order, so those that
/// still run lie before them.
const HEAD: usize = 50;
/// Sweeping a lane is about this many times dearer than changing a row.
const ROWS_PER_LANE: usize = 4;

type Place = (Text, LaneId);

/// Goes on from where the last batch stopped.
pub fn next_lanes(budget: Budget) -> Progress {
    let oid = catalog::current_database();
    let swept = shared::with(|memory| memory.databases.get(oid)?.paces.swept).flatten();
    let (count, last) = sweep(swept.map(|(queue, lane)| (queue.as_bytes().into(), lane)), budget);
    let swept = last.map(|(queue, lane)| (InlineText::new(&queue), lane));
    shared::with(|memory| memory.databases.get(oid).map(|database| database.paces.swept = swept));
    Progress { count, next: if swept.is_some() { Time::DAWN } else { Time::NEVER } }
}

pub fn all_lanes() -> usize {
    sweep(None, Budget::UNLIMITED).0
}

/// Returns how many lanes it swept, and the last of them unless that was the end.
fn sweep(after: Option<Place>, budget: Budget) -> (usize, Option<Place>) {
    let mut place = after.unwrap_or((Text::default(), LaneId::BEFORE_ALL));
    let mut count = 0;
    while !budget.is_spent(count * ROWS_PER_LANE) {
        let Some(next) = sweep_lane_after(&place) else {
            return (count, None);
        };
        (place, count) = (next, count + 1);
    }
    (count, Some(place))
}

fn sweep_lane_after((queue, lane): &Place) -> Option<Place> {
    let (mut first, mut waiting, mut running) = (None, Vec::new(), None);
    let mut is_misplaced = false;
    AFTER_LANE.scan(Latest, &[queue, &lane.priority, &lane.bucket], |row| {
        let job = Job::read(row);
        let (queue, lane) = first.get_or_insert_with(|| (job.queue.clone(), job.lane));
        if (&job.queue, job.lane) != (queue, *lane) {
            return Break(());
        }
        is_misplaced |= buckets::is_misplaced(&job);
        match job.lease_until.filter(|_| job.shelf == Shelf::Queued) {
            Some(until) => Watch { span: job.span(), until }.add_to(&mut running),
            None if waiting.len() < HEAD => waiting.push(job.span()),
            None => {
                waiting.push(Span::from(job.span().first));
                return Break(());
            }
        }
        Continue(())
    });

    let ((queue, lane), now) = (first?, clock::now());
    shared::with(|memory| {
        running.inspect(|&watch| memory.watch(&queue, lane, watch, now));
        memory.publish_found(&queue, lane, &waiting, now);
    });
    if is_misplaced {
        buckets::ask_for_resize_once(&queue);
    }
    Some((queue.name, lane))
}
