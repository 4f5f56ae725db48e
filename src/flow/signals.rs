//! Signals, and the jobs that await them.
//!
//! A signal and a deadline each try to insert the same row of the table `checkpoint`, so exactly one
//! wins. The race to beat is a signal that finds the job running, while the job's await sees no
//! signal. So the signal's transaction notes the job, and locks it just before its commit. If it gets
//! the lock, the await is either visible or yet to come, and then sees the signal. If it does not, the
//! job becomes a leftover, for a later commit to try again.
//!
//! That commit also marks the job as having checkpoints, which spares other jobs a look at the table.

use std::time::Duration;

use super::leftovers;
use crate::error::Result;
use crate::job::checkpoint::{self, Checkpoint, SetBy};
use crate::job::{Change, Job, LockedJob, aside, lock, write};
use crate::pg::clock;
use crate::pg::spi::Snapshot::{Dirty, Latest};
use crate::pg::varlena::Json;
use crate::scope::Scope;
use crate::text::Text;
use crate::time::{Interval, Time};
use crate::txn::commit_work::Unsettled;
use crate::txn::id_set::IdSet;
use crate::txn::{self, Merge, Transaction};

/// How many jobs one commit deals with.
const MOST_JOBS: usize = 600;
/// After its deadline, a job waits this long at a time for a signal that has yet to commit.
const NAP: Duration = Duration::from_secs(1);

pub enum Awaited {
    Ready,
    Suspended,
    TimedOut,
}

/// False if the name is set or overdue, or the job is finished or gone.
pub fn send(to: Checkpoint, value: Option<Json>, scope: &Scope) -> Result<bool> {
    let unfinished =
        || Job::find(to.job).filter(|job| job.is_in(scope) && !job.shelf.is_finished());
    let entry = to.entry(Latest);
    let is_open = entry.set_by.is_none() && !entry.is_overdue(clock::now());
    if !(is_open && unfinished().is_some() && to.set(SetBy::Signal, value)) {
        return Ok(false);
    }
    // The name may be free only because the job's removal has taken its rows along.
    let Some(job) = unfinished() else {
        to.unset();
        return Ok(false);
    };
    checkpoint::check_limits(to.job)?;
    let is_awaited = job.suspended_on(clock::now()) == Some(to.name);
    match is_awaited.then(|| lock::try_lock(&job)).flatten() {
        Some(job) => write::one(job, Change::Resume),
        None => note(to.job),
    }
    Ok(true)
}

/// Suspends the job, unless the name is set or has timed out.
pub fn wait_for(job: LockedJob, name: &Text, timeout: Option<Interval>) -> Result<Awaited> {
    let checkpoint = Checkpoint { job: job.id, name };
    let until = loop {
        let (entry, now) = (checkpoint.entry(Latest), clock::now());
        match (entry.set_by, entry.deadline) {
            (Some(SetBy::Worker | SetBy::Signal), _) => return Ok(Awaited::Ready),
            (Some(SetBy::Deadline), _) => return Ok(Awaited::TimedOut),
            (None, None) => {
                let deadline = timeout.map_or(Time::NEVER, |timeout| clock::after(now, timeout));
                checkpoint.fix_deadline(deadline);
                checkpoint::check_limits(job.id)?;
                break deadline;
            }
            (None, Some(deadline)) if deadline > now => break deadline,
            // The worker need not wait for however long the signal's transaction stays open.
            _ if checkpoint.entry(Dirty).set_by.is_some() => break now + NAP,
            _ => _ = checkpoint.set(SetBy::Deadline, None),
        }
    };
    // A signal that commits first cannot lock the job, and this spares it the wait for a later commit.
    note(job.id);
    write::one(job, Change::Suspend { name: name.clone(), until });
    Ok(Awaited::Suspended)
}

fn note(id: i64) {
    txn::with(|txn| txn.work().unsettled.signalled.add(id));
}

/// The jobs that may have a signal, and are not marked yet.
pub struct Unmarked(IdSet);

impl Unmarked {
    /// Good for the rest of a claim: a job that is marked later has another version than it locks.
    pub fn read() -> Self {
        Self(leftovers::signalled())
    }

    pub fn contains(&self, id: i64) -> bool {
        self.0.contains(id) || txn::with(|txn| txn.has_signalled(id))
    }
}

/// Whether a commit would get anywhere with the leftovers. A worker may hold their jobs for long.
pub fn can_be_settled() -> bool {
    let ids = leftovers::signalled().pop_first(MOST_JOBS);
    let jobs = Job::find_all(ids.clone());
    jobs.len() < ids.len() || !jobs.iter().all(lock::is_held)
}

/// At a commit: resumes and marks the signalled jobs. What is over the bound stays in `work`, and
/// what is locked goes to `held_up`.
pub(super) fn settle(work: &mut Unsettled, held_up: &mut Unsettled, is_bounded: bool) {
    while !work.signalled.is_empty() {
        let ids = work.signalled.pop_first(MOST_JOBS);
        settle_each(ids).into_iter().for_each(|id| held_up.signalled.add(id));
        work.merge(txn::with(Transaction::take_work).unsettled);
        if is_bounded {
            break;
        }
    }
}

/// Returns the jobs that have to be tried again.
fn settle_each(mut gone: Vec<i64>) -> Vec<i64> {
    let (jobs, mut again) = lock::available(gone.clone(), |_| true);
    let now = clock::now();
    gone.retain(|id| {
        again.binary_search(id).is_err() && jobs.binary_search_by_key(id, |job| job.id).is_err()
    });
    checkpoint::delete_all(gone);

    let mut changes = Vec::new();
    for job in jobs {
        let is_set = |name| Checkpoint { job: job.id, name }.entry(Latest).set_by.is_some();
        let change = match job.suspended_on(now) {
            Some(name) if is_set(name) => Change::Resume,
            _ if !job.has_checkpoints() => Change::Mark,
            _ => continue,
        };
        if aside::list::is_passed_over(job.id, now) {
            again.push(job.id);
        } else {
            changes.push((job, change));
        }
    }
    again.extend(aside::write_all(changes).passed_over);
    again
}
