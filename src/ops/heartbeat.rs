//! Renewing leases: one for `queue_extend`, and many at once, without waiting, for `queue_heartbeat`.

use std::collections::BTreeMap;

use crate::flow::limits::Admission;
use crate::job::receipt::Receipt;
use crate::job::{Change, Job, LockedJob, Shelf, aside, lock, settings, write};
use crate::pg::clock;
use crate::pg::spi::Snapshot::{Dirty, Latest};
use crate::pg::table::{Lookup, among, lookups};
use crate::scope::Scope;
use crate::shared::queue_key::QueueKey;
use crate::time::{Interval, Time};

lookups! {
    TOKENS = Job("id") => "id, token, queue";
}

#[derive(Clone, Copy)]
pub enum Status {
    Held { until: Time },
    Busy,
    Cancelled,
    TimedOut,
    Stale,
}

impl Status {
    /// Its columns in `queue_heartbeat`.
    pub fn columns(self) -> (&'static str, Option<Time>) {
        match self {
            Self::Held { until } => ("held", Some(until)),
            Self::Busy => ("busy", None),
            Self::Cancelled => ("cancelled", None),
            Self::TimedOut => ("timed_out", None),
            Self::Stale => ("stale", None),
        }
    }
}

pub fn extend(receipt: Receipt, lease: Interval, scope: &Scope) -> bool {
    let renewed = lock::by_receipt(receipt, scope).map(|job| renew(vec![job], Some(lease)));
    renewed.is_some_and(|it| matches!(it[..], [(_, Status::Held { .. })]))
}

/// Without a `lease`, each gets its queue's.
pub fn heartbeat(
    receipts: &[Receipt],
    lease: Option<Interval>,
    scope: &Scope,
) -> BTreeMap<Receipt, Status> {
    let mut statuses: BTreeMap<_, _> = receipts.iter().map(|&it| (it, Status::Stale)).collect();
    let mut locked = Vec::new();
    let jobs = Job::find_all(receipts.iter().map(|receipt| receipt.id).collect());
    for job in jobs.into_iter().filter(|job| job.is_in(scope)) {
        if let Some(status) = job.revoked_receipt().and_then(|it| statuses.get_mut(&it)) {
            let is_cancelled = job.shelf == Shelf::Cancelled;
            *status = if is_cancelled { Status::Cancelled } else { Status::TimedOut };
        }
        if let Some(status) = job.last_receipt().and_then(|it| statuses.get_mut(&it)) {
            let holds = job.receipt().is_some();
            *status = if holds { Status::Busy } else { Status::TimedOut };
            locked.extend(holds.then(|| lock::try_lock(&job)).flatten());
        }
    }
    statuses.extend(renew(locked, lease));

    // The claim may have yet to commit. The second scan finds what the first missed as that committed.
    for snapshot in [Dirty, Latest] {
        let stale = statuses.iter().filter(|(_, status)| matches!(status, Status::Stale));
        TOKENS.each(snapshot, (&[], among(stale.map(|(it, _)| it.id).collect())), |row| {
            if let (id, Some(token)) = (row.get(), row.get())
                && scope.covers(&row.get::<QueueKey>().name)
                && let Some(status @ Status::Stale) = statuses.get_mut(&Receipt { id, token })
            {
                *status = Status::Busy;
            }
        });
    }
    statuses
}

/// For jobs whose receipts hold.
fn renew(jobs: Vec<LockedJob>, lease: Option<Interval>) -> Vec<(Receipt, Status)> {
    let (mut statuses, mut extended) = (Vec::new(), Vec::new());
    for job in jobs {
        let (receipt, now) = (job.last_receipt().expect("it holds"), clock::now());
        let lease = lease.unwrap_or_else(|| settings::of(&job.queue).lease);
        let until = job.cap_lease(clock::after(now, lease));
        let status = match job.has_lease() {
            // Its lease could not be ended, and a claim may have taken its slot all the same.
            true if job.has_lapsed(now) && aside::list::retry_at(job.id).is_some() => Status::Busy,
            true => {
                extended.push((job, Change::Extend { until }));
                Status::Held { until }
            }
            // Another job may have its dedupe key by now.
            false if job.has_expired(now) => Status::Cancelled,
            false if job.turn == Some(false) => Status::Busy,
            false => run_again(job, receipt, until),
        };
        statuses.push((receipt, status));
    }
    write::all(extended);
    statuses
}

/// For a job that was put back, and that nobody has claimed since. It needs a slot.
fn run_again(job: LockedJob, receipt: Receipt, until: Time) -> Status {
    let worker = job.worker.as_ref().expect("a receipt has a worker");
    let admission = Admission::for_renewal(&job.queue, worker);
    if admission.room == 0 {
        admission.close(&[], Time::NEVER);
        return Status::Busy;
    }
    write::one(job, Change::Extend { until });
    admission.close(&[receipt], until);
    Status::Held { until }
}
