//! Everything that can happen to a stored job, and what each change makes of its row.

use std::time::Duration;

use super::row::Job;
use super::settings::Settings;
use super::shelf::Shelf;
use super::spared;
use super::state::State;
use crate::pg::varlena::Json;
use crate::text::Text;
use crate::time::Time;

/// The error of an attempt whose lease ran out. The view `queue_jobs` shows the same words until
/// the job is put back.
pub const LEASE_EXPIRED: &str = "lease expired";
const TIMED_OUT: &str = "timed out";
const EXPIRED: &str = "expired";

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
    /// The same, until a signal sets this name.
    Suspend {
        name: Text,
        until: Time,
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
        at: Time,
        until: Time,
    },
    /// It was put back, and its worker is now known to have crashed.
    VoidReceipt,

    // To a job that waits.
    /// An operator makes it due then, even if it has expired.
    Reschedule {
        run_at: Time,
    },
    /// It was suspended, and its signal has come.
    Resume,
    /// A push with its dedupe key takes its place, and starts without attempts or errors.
    Replace {
        payload: Json<'a>,
        headers: Option<Json<'a>>,
        priority: i16,
        run_at: Time,
        timeout: Option<Duration>,
        expires_at: Option<Time>,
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
    /// The same for a job that has to ask again, when it is due or `until` a token is there.
    Sleep {
        until: Time,
    },
    /// A claim takes its turn away, since its group is paused or has no token.
    HoldBack,

    // To an unfinished job.
    /// It is due then. A lease ends, as neither a failure nor a refund.
    Postpone {
        run_at: Time,
    },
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
    /// It has its first checkpoint.
    Mark,
    /// An operator removes it. Unless it was done, its dependents are cancelled.
    Delete,
}

impl Failure {
    pub fn new(at: Time, error: &str) -> Self {
        Self { at, error: Some(error.as_bytes().into()) }
    }

    /// The attempt of a job whose lease has run out.
    pub fn of_lapsed(job: &Job) -> Self {
        let at = job.lease_until.expect("a lapsed job has a lease");
        Self::new(at, if job.lease_is_capped() { TIMED_OUT } else { LEASE_EXPIRED })
    }
}

impl Change<'_> {
    /// What becomes of a job whose lease has run out.
    pub fn for_lapsed(job: &Job) -> Self {
        match Failure::of_lapsed(job) {
            failure if job.is_out_of_attempts() => Self::Dead(failure),
            failure if job.lease_is_capped() => {
                Self::Fail { run_at: failure.at + job.backoff(), failure }
            }
            failure => Self::PutBack(failure),
        }
    }

    /// For a job that is waiting, or whose lease has run out.
    pub fn for_claim(job: &Job, worker: &Text, token: i64, (at, until): (Time, Time)) -> Self {
        let failure = job.has_lease().then(|| Failure::of_lapsed(job));
        Self::Claim { failure, worker: worker.clone(), token, at, until }
    }

    /// What becomes of a waiting job that is past its expiry.
    pub fn for_expired(now: Time) -> Self {
        Self::Cancel(Some(Failure::new(now, EXPIRED)))
    }

    /// The row after the change, or `None` if it is removed.
    pub(super) fn apply(&self, old: &Job, settings: &Settings, now: Time) -> Option<Job> {
        let same = || old.clone();
        let unclaimed =
            |shelf, run_at| Job { shelf, run_at, lease_until: None, token: None, ..same() };
        // A sleeper that gets another time has to ask its group again whether it is due.
        let awake = if old.shelf == Shelf::Sleeping { Shelf::Parked } else { old.shelf };
        // A job that was put back keeps its receipt when it loses its turn, so a late report can come.
        let in_line = if old.turn == Some(false) { Shelf::Parked } else { Shelf::Queued };
        let queued = |run_at| unclaimed(in_line, run_at);
        let without_turn = |shelf| Job { turn: Some(false), shelf, ..same() };
        let refunded = |run_at| Job { attempt: old.attempt - 1, ..queued(run_at) };
        let finished = |shelf| {
            let run_at = old.suspended_on(now).map_or(old.run_at, |_| now);
            Job { turn: None, ..unclaimed(shelf, run_at) }
        };
        let future_expiry = old.expires_at.filter(|&at| at > now);

        let mut new = match *self {
            Self::Fail { run_at, .. } => queued(run_at),
            Self::Release { run_at } => refunded(run_at),
            Self::Suspend { until, .. } => Job { has_checkpoints: Some(true), ..refunded(until) },
            Self::Extend { until } => Job { lease_until: Some(until), ..same() },
            Self::IndexLease if old.has_lease() => Job { shelf: Shelf::Leased, ..same() },
            Self::IndexLease => same(),
            Self::PutBack(_) => Job { token: old.token, ..queued(old.run_at) },
            Self::Claim { ref worker, token, at, until, .. } => Job {
                attempt: old.attempt + 1,
                started_at: Some(at),
                lease_until: Some(until),
                token: Some(token),
                worker: Some(worker.clone()),
                ..queued(old.run_at)
            },
            Self::VoidReceipt => queued(old.run_at),

            Self::Reschedule { run_at } => {
                Job { run_at, shelf: awake, expires_at: future_expiry, ..same() }
            }
            Self::Resume => Job { run_at: now, shelf: awake, ..same() },
            Self::Replace { priority, run_at, timeout, expires_at, .. } => Job {
                priority,
                timeout,
                expires_at,
                attempt: 0,
                started_at: None,
                worker: None,
                last_worker: None,
                ..unclaimed(awake, run_at)
            },
            Self::Refile if old.due_at <= now => Job { shelf: awake, ..same() },
            Self::Refile => same(),
            // A job that had to wait for others joins the back of the line.
            Self::Unblock { now } if old.group_key.is_some() => {
                Job { run_at: old.run_at.max(now), ..without_turn(Shelf::Parked) }
            }
            Self::Unblock { now } => queued(old.run_at.max(now)),
            Self::GiveTurn { now } => Job {
                turn: Some(true),
                shelf: Shelf::Queued,
                run_at: old.run_at.max(now),
                ..same()
            },
            Self::Park | Self::HoldBack => without_turn(Shelf::Parked),
            Self::Sleep { until } => Job { due_at: until, ..without_turn(Shelf::Sleeping) },

            Self::Postpone { run_at } if old.token.is_some() => queued(run_at),
            Self::Postpone { run_at } => Job { run_at, shelf: awake, ..same() },
            Self::Done { result } => {
                let has_key = old.dedupe_key.is_some();
                let shelf = Shelf::Done { has_result: result.is_some(), has_key };
                let is_spared = || result.is_some() && spared::contains(old.id);
                if shelf.retention(settings).is_some_and(|keep| keep.is_zero()) && !is_spared() {
                    return None;
                }
                finished(shelf)
            }
            Self::Dead(_) | Self::SetAside(_) => finished(Shelf::Dead),
            Self::Cancel(_) => finished(Shelf::Cancelled),

            Self::Revive { run_at, ref needs, keeps_dedupe_key } => Job {
                attempt: 0,
                expires_at: future_expiry,
                turn: old.group_key.as_ref().map(|_| false),
                dedupe_key: old.dedupe_key.clone().filter(|_| keeps_dedupe_key),
                ..unclaimed(Shelf::first(!needs.is_empty(), old.group_key.is_some()), run_at)
            },
            Self::Mark => Job { has_checkpoints: Some(true), ..same() },
            Self::Forget | Self::Delete => return None,
        };
        self.carry_over(old, &mut new, now);
        derive_columns(&mut new, settings, now);
        if matches!(self, Self::Replace { keeps_place: true, .. } | Self::Mark) {
            new.due_at = old.due_at;
        }
        Some(new)
    }

    /// Sets the columns that remember something of the job's past.
    fn carry_over(&self, old: &Job, new: &mut Job, now: Time) {
        let keeps_time = new.run_at == old.run_at;
        new.due_since = match self {
            Self::GiveTurn { .. } => old.due_since.or(Some(old.run_at)),
            _ => old.due_since.filter(|_| keeps_time),
        };
        new.awaiting = match self {
            Self::Suspend { name, .. } => Some(name.clone()),
            _ => old.suspended_on(now).filter(|_| keeps_time).cloned(),
        };
        let has_timed_out = old.times_out_at().is_some_and(|end| end <= now);
        new.revoked_token = match self {
            Self::Revive { .. } | Self::Replace { .. } => None,
            // The receipt of a call that was just in time is used, not revoked.
            Self::Done { .. } | Self::Release { .. } | Self::Suspend { .. } => old.revoked_token,
            Self::Cancel(_) => old.token.or(old.revoked_token),
            _ if has_timed_out && new.token != old.token => old.token.or(old.revoked_token),
            _ => old.revoked_token,
        };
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

    /// They go with the payload.
    pub(super) fn headers(&self) -> Option<Json<'_>> {
        if let Self::Replace { headers, .. } = self { *headers } else { None }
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
fn derive_columns(job: &mut Job, settings: &Settings, now: Time) {
    job.lease_until = job.lease_until.map(|until| job.cap_lease(until));
    job.due_at = match (job.shelf, job.lease_until) {
        (Shelf::Leased, Some(until)) => until,
        (Shelf::Sleeping, _) => job.run_at.max(job.due_at),
        (shelf, _) if shelf.is_finished() => now,
        _ => job.run_at,
    };
    if job.token.is_none() && job.worker.is_some() {
        job.last_worker = job.worker.take();
    }
    let is_waiting = !job.has_lease() && !job.shelf.is_finished();
    if is_waiting {
        job.bucket = settings.bucket_of(job.id);
    }
    // Until its lease is indexed, a running job changes no indexed column.
    if job.shelf == Shelf::Leased || !job.has_lease() {
        job.indexed_worker = job.worker.clone();
        // The floors of the index rely on no entry being made in the past.
        job.indexed_expiry = job.expires_at.filter(|_| is_waiting).map(|at| at.max(now));
    }
}
