//! What a worker reports about a claimed job that is not done: it failed, it is handed back, it
//! needs more time, or its worker has crashed.

use super::backoff;
use crate::flow::limits::Admission;
use crate::job::receipt::Receipt;
use crate::job::{Change, Failure, Job, aside, claimed, lock, settings, write};
use crate::pg::{self, clock};
use crate::text::Text;
use crate::time::{Interval, Time};

pub enum Retry {
    AfterBackoff,
    After(Interval),
    Never,
}

/// Returns `'retry'`, `'dead'` or `'stale'`.
pub fn fail(receipt: Receipt, error: Option<Text>, retry: Retry) -> &'static str {
    let Some(job) = lock::by_receipt(receipt) else {
        return "stale";
    };
    let (now, settings) = (clock::now(), settings::of(&job.queue));
    let failure = Failure { at: now, error };
    let run_at = match retry {
        Retry::After(delay) if !job.is_out_of_attempts() => clock::after(now, delay),
        Retry::AfterBackoff if !job.is_out_of_attempts() => {
            now + backoff::delay(settings.backoff, settings.max_backoff, job.attempt, pg::random())
        }
        _ => {
            write::one(job, Change::Dead(failure));
            return "dead";
        }
    };
    write::one(job, Change::Fail { failure, run_at });
    "retry"
}

/// Without a delay, the job keeps its place in the queue.
pub fn release(receipt: Receipt, delay: Option<Interval>) -> bool {
    let Some(job) = lock::by_receipt(receipt) else {
        return false;
    };
    let run_at = delay.map_or(job.run_at, |delay| clock::after(clock::now(), delay));
    write::one(job, Change::Release { run_at });
    true
}

pub fn extend(receipt: Receipt, lease: Interval) -> bool {
    let Some(job) = lock::by_receipt(receipt) else {
        return false;
    };
    let renew = |job| {
        let until = clock::after(clock::now(), lease);
        write::one(job, Change::Extend { until });
        until
    };
    // Its lease could not be ended, and a claim may have taken its slot all the same.
    if job.has_lapsed(clock::now()) && aside::list::retry_at(job.id).is_some() {
        return false;
    }
    if job.has_lease() {
        renew(job);
        return true;
    }

    // The job was put back and nobody has claimed it since. To run again it needs a slot.
    let worker = job.worker.as_ref().expect("a receipt has a worker");
    let admission = Admission::for_renewal(&job.queue, worker);
    if admission.room == 0 {
        admission.close(&[], Time::NEVER);
        return false;
    }
    admission.close(&[receipt], renew(job));
    true
}

/// Ends a worker's leases and voids its receipts. Returns how many leases it had.
pub fn expire_worker(worker: &Text) -> usize {
    let mut claims = Vec::new();
    claimed::of_worker(worker, |job| claims.extend(job.receipt()));
    claims.sort_unstable();
    claims.dedup();
    // A job that was claimed again while we waited for its lock is not the crashed worker's.
    let is_same_claim =
        |job: &Job| job.receipt().is_some_and(|it| claims.binary_search(&it).is_ok());
    let jobs = lock::all(claims.iter().map(|claim| claim.id).collect(), is_same_claim);
    let leased: Vec<i64> = jobs.iter().filter(|job| job.has_lease()).map(|job| job.id).collect();

    let error = Some(b"lease expired by queue_expire_worker"[..].into());
    let failure = Failure { at: clock::now(), error };
    let refused = aside::write_all(jobs.into_iter().map(|job| {
        let change = match job.has_lease() {
            true if job.is_out_of_attempts() => Change::Dead(failure.clone()),
            true => Change::Fail { failure: failure.clone(), run_at: job.run_at },
            false => Change::VoidReceipt,
        };
        (job, change)
    }));
    leased.iter().filter(|id| !refused.passed_over.contains(id)).count()
}
