//! Everything that can happen to a stored job, and what each change makes of its row.

use super::row::Job;
use super::settings::Settings;
use super::shelf::Shelf;
use super::state::State;
use crate::pg::varlena::Json;
use crate::text::Text;
use crate::time::Time;

/// The error of an attempt whose lease ran out. The view `queue_jobs` shows the same words until
/// the job is put back.
pub const LEASE_EXPIRED: &str = "lease expired";

/// An entry for a job's `errors`.
#[derive(Clone)]
pub struct Failure {
    pub at: Time,
    pub error: Option<Text>,
}

#[derive(Clone)]
pub enum Change<'a> {
    // To a job that was claimed.
    /// Its attempt failed, and the next is due at `run_at`.
    Fail {
        failure: Failure,
        run_at: Time,
    },
    /// Its worker hands it back, and the attempt is refunded.
    Release {
        run_at: Time,
    },
    Extend {
        until: Time,
    },
    /// It has run for a while, so the indexes now list it by its worker and its lease's end.
    IndexLease,
    /// Its lease ran out. It keeps its place in line, and its receipt until the next claim.
    PutBack(Failure),
    /// A claim takes it. If its last lease ran out, that failure is recorded in the same step.
    Claim {
        failure: Option<Failure>,
        worker: Text,
        token: i64,
        until: Time,
    },
    /// It was put back, and its worker is now known to have crashed.
    VoidReceipt,

    // To a job that waits.
    Reschedule {
        run_at: Time,
    },
    /// A push with its dedupe key takes its place, and starts without attempts or errors.
    Replace {
        payload: Json<'a>,
        priority: i16,
        run_at: Time,
        /// Whether `due_at` stays as it is until a `Refile`, which spares the indexes a change.
        keeps_place: bool,
    },
    /// Its bucket and its `due_at` are worked out again.
    Refile,
    /// Its last dependency is met.
    Unblock {
        now: Time,
    },
    GiveTurn {
        now: Time,
    },
    /// It waits for a turn in its group, and gives up the one that it may have.
    Park,
    /// The same for a job of a loose group that is not due yet.
    Sleep,

    // To an unfinished job.
    Done {
        result: Option<Json<'a>>,
    },
    Dead(Failure),
    /// Another change was refused, so it is dead without a reply.
    SetAside(Failure),
    /// With the cause, if that is not an operator.
    Cancel(Option<Failure>),

    // To a finished job.
    /// It starts again with all its attempts, and waits for the jobs that it still `needs`.
    Revive {
        run_at: Time,
        needs: Vec<i64>,
        keeps_dedupe_key: bool,
    },
    /// Retention removes it. To a dependent, a job that is no longer stored counts as done.
    Forget,

    // To any job.
    /// An operator removes it. Unless it was done, its dependents are cancelled.
    Delete,
}

impl Failure {
    /// The attempt of a job whose lease has run out.
    pub fn of_lapsed(job: &Job) -> Self {
        let at = job.lease_until.expect("a lapsed job has a lease");
        Self { at, error: Some(LEASE_EXPIRED.as_bytes().into()) }
    }
}

impl Change<'_> {
    /// What becomes of a job whose lease has run out.
    pub fn for_lapsed(job: &Job) -> Self {
        let failure = Failure::of_lapsed(job);
        if job.is_out_of_attempts() { Self::Dead(failure) } else { Self::PutBack(failure) }
    }

    /// The row after the change, or `None` if it is removed.
    pub(super) fn apply(&self, old: &Job, settings: &Settings, now: Time) -> Option<Job> {
        let same = || old.clone();
        let unclaimed =
            |shelf, run_at| Job { shelf, run_at, lease_until: None, token: None, ..same() };
        // A sleeper that gets another time has to ask its group again whether it is due.
        let awake = if old.shelf == Shelf::Sleeping { Shelf::Parked } else { old.shelf };
        let queued = |run_at| unclaimed(Shelf::Queued, run_at);
        let without_turn = |shelf| Job { turn: Some(false), ..unclaimed(shelf, old.run_at) };
        let finished = |shelf| Job { turn: None, ..unclaimed(shelf, old.run_at) };

        let new = match *self {
            Self::Fail { run_at, .. } => queued(run_at),
            Self::Release { run_at } => Job { attempt: old.attempt - 1, ..queued(run_at) },
            Self::Extend { until } => Job { lease_until: Some(until), ..same() },
            Self::IndexLease if old.has_lease() => Job { shelf: Shelf::Leased, ..same() },
            Self::IndexLease => same(),
            Self::PutBack(_) => Job { token: old.token, ..queued(old.run_at) },
            Self::Claim { ref worker, token, until, .. } => Job {
                attempt: old.attempt + 1,
                lease_until: Some(until),
                token: Some(token),
                worker: Some(worker.clone()),
                ..queued(old.run_at)
            },
            Self::VoidReceipt => queued(old.run_at),

            Self::Reschedule { run_at } => Job { run_at, shelf: awake, ..same() },
            Self::Replace { priority, run_at, .. } => {
                Job { priority, attempt: 0, ..unclaimed(awake, run_at) }
            }
            Self::Refile if old.due_at <= now => Job { shelf: awake, ..same() },
            Self::Refile => same(),
            // A job that had to wait for others joins the back of the line.
            Self::Unblock { now } if old.group_key.is_some() => {
                Job { run_at: old.run_at.max(now), ..without_turn(Shelf::Parked) }
            }
            Self::Unblock { now } => queued(old.run_at.max(now)),
            Self::GiveTurn { now } => Job { turn: Some(true), ..queued(old.run_at.max(now)) },
            Self::Park => without_turn(Shelf::Parked),
            Self::Sleep => without_turn(Shelf::Sleeping),

            Self::Done { result } => {
                let has_key = old.dedupe_key.is_some();
                let shelf = Shelf::Done { has_result: result.is_some(), has_key };
                if shelf.retention(settings).is_some_and(|keep| keep.is_zero()) {
                    return None;
                }
                finished(shelf)
            }
            Self::Dead(_) | Self::SetAside(_) => finished(Shelf::Dead),
            Self::Cancel(_) => finished(Shelf::Cancelled),

            Self::Revive { run_at, ref needs, keeps_dedupe_key } => Job {
                attempt: 0,
                turn: old.group_key.as_ref().map(|_| false),
                dedupe_key: old.dedupe_key.clone().filter(|_| keeps_dedupe_key),
                ..unclaimed(Shelf::first(!needs.is_empty(), old.group_key.is_some()), run_at)
            },
            Self::Forget | Self::Delete => return None,
        };
        let due_since = match self {
            Self::GiveTurn { .. } => old.due_since.or(Some(old.run_at)),
            _ => old.due_since.filter(|_| new.run_at == old.run_at),
        };
        let new = with_derived_columns(Job { due_since, ..new }, settings, now);
        let keeps_place = matches!(self, Self::Replace { keeps_place: true, .. });
        Some(Job { due_at: if keeps_place { old.due_at } else { new.due_at }, ..new })
    }

    /// What it adds to the job's `errors`.
    pub(super) fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Fail { failure, .. }
            | Self::PutBack(failure)
            | Self::SetAside(failure)
            | Self::Dead(failure) => Some(failure),
            Self::Cancel(failure) | Self::Claim { failure, .. } => failure.as_ref(),
            _ => None,
        }
    }

    pub(super) fn result(&self) -> Option<Json<'_>> {
        if let Self::Done { result } = self { *result } else { None }
    }

    pub(super) fn payload(&self) -> Option<Json<'_>> {
        if let Self::Replace { payload, .. } = self { Some(*payload) } else { None }
    }

    /// The state that its reply reports, whether or not the row is kept.
    pub(super) fn ending(&self) -> Option<State> {
        match self {
            Self::Done { .. } => Some(State::Done),
            Self::Dead(_) => Some(State::Dead),
            Self::Cancel(_) => Some(State::Cancelled),
            _ => None,
        }
    }
}

/// Sets the columns that follow from the others.
fn with_derived_columns(mut job: Job, settings: &Settings, now: Time) -> Job {
    job.due_at = match (job.shelf, job.lease_until) {
        (Shelf::Leased, Some(until)) => until,
        (shelf, _) if shelf.is_finished() => now,
        _ => job.run_at,
    };
    job.worker = job.worker.filter(|_| job.token.is_some());
    if job.shelf == Shelf::Leased || !job.has_lease() {
        job.indexed_worker = job.worker.clone();
    }
    if !job.has_lease() && !job.shelf.is_finished() {
        job.bucket = settings.bucket_of(job.id);
    }
    job
}
