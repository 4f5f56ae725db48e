//! Moving waiting jobs to their new buckets after `buckets` has changed.
//!
//! A row of the table `resize` asks for a pass over all jobs, and keeps that pass's place. A pass
//! moves the jobs of every queue, so one serves all the requests that were there before it began.
//!
//! No job depends on this to be claimed: a claim scans whatever lanes exist. What a pass misses,
//! because it was locked or uncommitted, the sweep notices later.

use std::ops::ControlFlow::{Break, Continue};

use super::budget::{Budget, Progress};
use crate::job::{Change, Job, aside, lock, settings};
use crate::ops::configure;
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::value::Tid;
use crate::shared::queue_key::QueueKey;
use crate::time::Time;

statements! {
    ANY: whole_table = "SELECT FROM queue_ext.resize LIMIT 1";
    UNDER_WAY: whole_table = "
        SELECT ctid, after_id FROM queue_ext.resize WHERE after_id > 0 LIMIT 1 FOR UPDATE SKIP LOCKED";
    NOT_BEGUN: whole_table = "
        SELECT ctid FROM queue_ext.resize WHERE after_id <= 0 LIMIT $1 FOR UPDATE SKIP LOCKED";
    ADVANCE = "UPDATE queue_ext.resize SET after_id = $2 WHERE ctid = $1";
    END = "DELETE FROM queue_ext.resize WHERE ctid = ANY ($1)";
    JOBS_AFTER = "SELECT", Job::columns(), "FROM queue_ext.job WHERE id > $1 ORDER BY id";
}

/// Looking at a job is about this many times cheaper than moving it.
const LOOKS_PER_MOVE: usize = 50;
/// How many requests one batch merges.
const MOST_REQUESTS: i64 = 5000;

pub fn is_misplaced(job: &Job) -> bool {
    !job.has_lease()
        && !job.shelf.is_finished()
        && job.bucket != settings::of(&job.queue).bucket_of(job.id)
        && !aside::list::is_resting(job.id, clock::now())
}

/// If a pass is under way and has missed the queue's jobs, a later sweep asks again.
pub fn ask_for_resize_once(queue: &QueueKey) {
    if ANY.run(Latest, &[]) == 0 {
        configure::ask_for_resize(queue);
    }
}

pub fn move_jobs(budget: Budget) -> Progress {
    let mut count = 0;
    let mut requests_ended = 0;
    while !budget.is_spent(count + requests_ended) {
        let (request, after_id) = match UNDER_WAY.first(Latest, &[], |row| (row.get(), row.get())) {
            Some(under_way) => under_way,
            None => {
                let mut requests: Vec<Tid> =
                    NOT_BEGUN.all(Latest, &[&MOST_REQUESTS], |row| row.get());
                let may_be_more = requests.len() as i64 == MOST_REQUESTS;
                let Some(kept) = requests.pop() else {
                    return Progress { count, next: Time::NEVER };
                };
                requests_ended += END.run(Latest, &[&requests]) as usize;
                if may_be_more {
                    continue;
                }
                (kept, 0)
            }
        };
        let (moved, stopped_after) = move_after(after_id, budget);
        count += moved;
        if let Some(id) = stopped_after {
            ADVANCE.run(Latest, &[&request, &id]);
            break;
        }
        requests_ended += END.run(Latest, &[&vec![request]]) as usize;
    }
    Progress { count, next: Time::DAWN }
}

/// Returns how many jobs it moved, and the last id it looked at unless that was the end.
fn move_after(after_id: i64, budget: Budget) -> (usize, Option<i64>) {
    let (mut moved, mut looks, mut stopped_after) = (0, 0, None);
    let ((), refused) = aside::write_as_found(|add| {
        JOBS_AFTER.scan(Latest, &[&after_id], |row| {
            let job = Job::read(row);
            if is_misplaced(&job)
                && let Some(job) = lock::try_lock(&job)
            {
                add(job, Change::Refile);
                moved += 1;
            }
            looks += 1;
            stopped_after = budget.is_spent(moved + looks / LOOKS_PER_MOVE).then_some(job.id);
            if stopped_after.is_some() { Break(()) } else { Continue(()) }
        });
    });
    (moved - refused.count(), stopped_after)
}
