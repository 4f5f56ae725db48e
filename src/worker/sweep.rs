//! The safety net under shared memory: it reads the head of each lane from the index, ignoring the
//! floors, and publishes what it finds.
//!
//! That covers jobs which arrived without firing a trigger or from a prepared transaction that
//! outlived a restart, and the running jobs that shared memory forgot in a restart or an eviction.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use super::buckets;
use super::budget::{Budget, Progress};
use crate::job::{Job, Shelf, lane_sql};
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::{catalog, clock};
use crate::shared;
use crate::shared::lane::{LaneId, Span, UnindexedLeases};
use crate::shared::queue_key::QueueKey;
use crate::time::Time;

statements! {
    AFTER_LANE = "
        SELECT hashtext(queue),", Job::columns(), "FROM queue_ext.job
        WHERE (hashtext(queue), priority, bucket) > ($1, $2, $3) AND", lane_sql::IN_A_LANE, "
        ORDER BY hashtext(queue), priority, bucket, due_at, id";
}

/// How many jobs without a lease make a lane's head. Claims take jobs in order, so those that
/// still run lie before them.
const HEAD: usize = 50;
/// The head ends after this many running jobs too. The next sweep finds their leases indexed, and
/// gets further.
const MOST_RUNNING: usize = 1000;
/// Sweeping a lane is about this many times dearer than changing a row.
const ROWS_PER_LANE: usize = 4;

/// The hash of a queue's name, and a lane.
type Place = (i32, LaneId);

/// Goes on from where the last batch stopped.
pub fn next_lanes(budget: Budget) -> Progress {
    let oid = catalog::current_database();
    let swept = shared::with(|memory| memory.databases.get(oid)?.throttle.swept).flatten();
    let (count, swept) = sweep(swept, budget);
    shared::with(|memory| {
        memory.databases.get(oid).map(|database| database.throttle.swept = swept)
    });
    Progress { count, next: if swept.is_some() { Time::DAWN } else { Time::NEVER } }
}

pub fn all_lanes() -> usize {
    sweep(None, Budget::UNLIMITED).0
}

/// Returns how many lanes it swept, and the last of them unless that was the end.
fn sweep(after: Option<Place>, budget: Budget) -> (usize, Option<Place>) {
    let mut place = after.unwrap_or((i32::MIN, LaneId::BEFORE_ALL));
    let mut count = 0;
    while !budget.is_spent(count * ROWS_PER_LANE) {
        let Some(next) = sweep_lane_after(place) else {
            return (count, None);
        };
        (place, count) = (next, count + 1);
    }
    (count, Some(place))
}

#[derive(Default)]
struct Head {
    waiting: Vec<Span>,
    running: Option<UnindexedLeases>,
    running_jobs: usize,
    is_misplaced: bool,
}

fn sweep_lane_after((hash, lane): Place) -> Option<Place> {
    // More than one only where hashes collide.
    let mut heads: BTreeMap<QueueKey, Head> = BTreeMap::new();
    let mut place = None;
    AFTER_LANE.scan(Latest, &[&hash, &lane.priority, &lane.bucket], |row| {
        let (hash, job) = (row.get(), Job::read(row));
        if *place.get_or_insert((hash, job.lane())) != (hash, job.lane()) {
            return Break(());
        }
        let head = heads.entry(job.queue.clone()).or_default();
        head.is_misplaced |= buckets::is_misplaced(&job);
        match job.lease_until.filter(|_| job.shelf == Shelf::Queued) {
            Some(until) if head.running_jobs < MOST_RUNNING => {
                UnindexedLeases { span: job.span(), until }.add_to(&mut head.running);
                head.running_jobs += 1;
            }
            None if head.waiting.len() < HEAD => head.waiting.push(job.span()),
            _ => {
                head.waiting.push(Span::from(job.span().first));
                return Break(());
            }
        }
        Continue(())
    });

    let ((_, lane), now) = (place?, clock::now());
    for (queue, head) in heads {
        shared::with(|memory| {
            head.running.inspect(|&leases| memory.add_leases(&queue, lane, leases, now));
            memory.publish_found(&queue, lane, &head.waiting, now);
        });
        if head.is_misplaced {
            buckets::ask_for_resize_once(&queue);
        }
    }
    place
}
