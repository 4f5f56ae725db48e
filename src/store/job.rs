//! A job's row without its bulk, and the one way to write a changed job back.

use std::time::Duration;

use super::settings::{self, Settings};
use super::{slots, tables};
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::value::Tid;
use crate::receipt::Receipt;
use crate::shared::lane::{Key, LaneId, Span, Watch};
use crate::shared::news;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Time;

/// What [`Job::read`] reads.
macro_rules! columns {
    () => {
        " ctid, id, due_at, run_at, priority, bucket, shelf, queue, attempt, lease_until, token,
          max_attempts, turn, group_key, dedupe_key, reply_to "
    };
}

/// The predicate of the index `job_lane`.
macro_rules! in_a_lane {
    () => {
        " shelf IN ('q', 'r', 's') "
    };
}

/// The jobs in the lanes of the queue `$1`.
macro_rules! in_its_lanes {
    () => {
        concat!(
            " hashtext(queue) = hashtext($1) AND queue = $1 AND",
            $crate::store::job::in_a_lane!()
        )
    };
}

/// The jobs of the queue `$1` and the lane `$2, $3`, from the key `$4, $5` to the time `$6`.
macro_rules! in_span {
    () => {
        concat!(
            $crate::store::job::in_its_lanes!(),
            "AND priority = $2 AND bucket = $3 AND (due_at, id) >= ($4, $5) AND due_at <= $6 "
        )
    };
}
pub(crate) use {columns, in_a_lane, in_its_lanes, in_span};

statements! {
    BY_ID = "SELECT", columns!(), "FROM queue_ext.job WHERE id = $1";
    REPLACE = "
        UPDATE queue_ext.job
        SET due_at = $2, run_at = $3, priority = $4, bucket = $5, shelf = $6, attempt = $7,
            lease_until = $8, token = $9, turn = $10, dedupe_key = $11,
            worker = CASE WHEN $9 IS NOT NULL THEN worker END,
            errors = CASE WHEN $12 IS NULL THEN errors
                          ELSE queue_ext.add_error(errors, attempt, worker, $12, $13) END
        WHERE ctid = $1
        RETURNING ctid";
}

/// See the table in `sql/install/10_tables.sql`.
#[derive(Clone, Copy, PartialEq)]
pub enum Shelf {
    Queued,
    Leased,
    Sleeping,
    Parked,
    Blocked,
    Done { result: bool, keyed: bool },
    Dead,
    Cancelled,
}

const LETTERS: [(u8, Shelf); 11] = [
    (b'q', Shelf::Queued),
    (b'r', Shelf::Leased),
    (b's', Shelf::Sleeping),
    (b'p', Shelf::Parked),
    (b'b', Shelf::Blocked),
    (b'd', Shelf::Done { result: false, keyed: false }),
    (b'v', Shelf::Done { result: true, keyed: false }),
    (b'D', Shelf::Done { result: false, keyed: true }),
    (b'V', Shelf::Done { result: true, keyed: true }),
    (b'x', Shelf::Dead),
    (b'c', Shelf::Cancelled),
];

impl Shelf {
    pub fn all() -> impl Iterator<Item = Self> {
        LETTERS.into_iter().map(|(_, shelf)| shelf)
    }

    pub fn from_letter(letter: u8) -> Self {
        LETTERS.iter().find(|(it, _)| *it == letter).expect("a known shelf").1
    }

    pub fn letter(self) -> u8 {
        LETTERS.iter().find(|(_, it)| *it == self).expect("every shelf has one").0
    }

    pub fn is_in_a_lane(self) -> bool {
        matches!(self, Self::Queued | Self::Leased | Self::Sleeping)
    }

    pub fn is_done(self) -> bool {
        matches!(self, Self::Done { .. })
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done { .. } | Self::Dead | Self::Cancelled)
    }

    /// For how long a job that finished on this shelf is kept. `None` is for ever.
    pub fn retention(self, settings: &Settings) -> Option<Duration> {
        match self {
            Self::Done { result, keyed } => {
                let keep = if result { settings.keep_results } else { settings.keep_done };
                Some(if keyed { keep.max(settings.dedupe_for) } else { keep })
            }
            Self::Cancelled => Some(settings.keep_results),
            Self::Dead => settings.keep_dead,
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct Job {
    pub tid: Tid,
    pub id: i64,
    pub due_at: Time,
    pub run_at: Time,
    pub lane: LaneId,
    pub shelf: Shelf,
    pub queue: QueueKey,
    pub attempt: i32,
    pub lease_until: Option<Time>,
    pub token: Option<i64>,
    pub max_attempts: Option<i32>,
    pub turn: Option<bool>,
    pub group_key: Option<Text>,
    pub dedupe_key: Option<Text>,
    pub reply_to: Option<Text>,
}

/// An entry for a job's `errors`.
pub struct Failure {
    pub at: Time,
    pub error: Option<Text>,
}

impl Job {
    pub fn read(row: &Row) -> Self {
        Self {
            tid: row.get(),
            id: row.get(),
            due_at: row.get(),
            run_at: row.get(),
            lane: LaneId { priority: row.get(), bucket: row.get() },
            shelf: Shelf::from_letter(row.get()),
            queue: tables::queue(row.get()),
            attempt: row.get(),
            lease_until: row.get(),
            token: row.get(),
            max_attempts: row.get(),
            turn: row.get(),
            group_key: row.get(),
            dedupe_key: row.get(),
            reply_to: row.get(),
        }
    }

    pub fn find(id: i64) -> Option<Self> {
        BY_ID.first(Latest, &[&id], Self::read)
    }

    pub fn span(&self) -> Span {
        Span::of(Key { at: self.due_at, id: self.id })
    }

    pub fn receipt(&self) -> Option<Receipt> {
        self.token.map(|token| Receipt { id: self.id, token })
    }

    /// True until its lease's end has been acted on, which may be later than that end.
    pub fn has_lease(&self) -> bool {
        self.lease_until.is_some()
    }

    pub fn has_lapsed(&self, now: Time) -> bool {
        self.lease_until.is_some_and(|until| until <= now)
    }

    pub fn is_out_of_attempts(&self) -> bool {
        self.attempt >= self.max_attempts.unwrap_or_else(|| settings::of(&self.queue).max_attempts)
    }

    /// The view `queue_ext.job_state` is the same rule in SQL.
    pub fn state(&self, now: Time) -> &'static str {
        match self.shelf {
            _ if self.has_lapsed(now) && !self.is_out_of_attempts() => "ready",
            _ if self.has_lease() => "running",
            Shelf::Queued | Shelf::Leased | Shelf::Sleeping if self.due_at > now => "scheduled",
            Shelf::Queued | Shelf::Leased => "ready",
            Shelf::Sleeping | Shelf::Parked | Shelf::Blocked => "blocked",
            Shelf::Done { .. } => "done",
            Shelf::Dead => "dead",
            Shelf::Cancelled => "cancelled",
        }
    }

    /// This job waiting in its lane, with no lease and no receipt.
    pub fn queued(&self, run_at: Time) -> Self {
        Self { shelf: Shelf::Queued, run_at, lease_until: None, token: None, ..self.clone() }
    }

    /// Call once this version is locked: claims pass it over, so an abort must say so.
    pub fn note_held(&self) {
        if self.shelf.is_in_a_lane() {
            news::held(&self.queue, self.lane, self.span(), usize::from(!self.has_lease()));
        }
    }

    /// Call for the version that a commit leaves behind, even if it was only locked.
    pub fn note_placed(&self) {
        match (self.shelf, self.lease_until) {
            (Shelf::Queued, Some(until)) => {
                news::running(&self.queue, self.lane, Watch { span: self.span(), until })
            }
            (Shelf::Queued, None) => news::offered(&self.queue, self.lane, self.span(), 1),
            (Shelf::Leased | Shelf::Sleeping, _) => {
                news::offered(&self.queue, self.lane, self.span(), 0);
                news::call_worker(self.due_at);
            }
            _ => {}
        }
    }

    /// Call when this version's lease, if it has one, is given up.
    pub fn note_lease_over(&self) {
        if self.has_lease() {
            news::made_room(&self.queue, 1);
            slots::note_freed();
        }
    }
}

/// Writes an unfinished job over the locked version `old`, and returns it as stored. Its due time
/// and bucket follow from the rest. The caller sees to the job's group.
pub fn replace(old: &Job, mut new: Job, failure: Option<Failure>) -> Job {
    new.due_at = new.lease_until.filter(|_| new.shelf == Shelf::Leased).unwrap_or(new.run_at);
    if !new.has_lease() {
        new.lane.bucket = settings::of(&new.queue).bucket_of(new.id);
        old.note_lease_over();
    }
    let (failed_at, error) = failure.map(|failure| (failure.at, failure.error)).unzip();
    new.tid = REPLACE.one(
        Latest,
        &[
            &old.tid,
            &new.due_at,
            &new.run_at,
            &new.lane.priority,
            &new.lane.bucket,
            &new.shelf.letter(),
            &new.attempt,
            &new.lease_until,
            &new.token,
            &new.turn,
            &new.dedupe_key,
            &failed_at,
            &error.flatten(),
        ],
        |row| row.get(),
    );
    new.note_placed();
    new
}

/// Moves a locked job that was waiting for others into its lane. It is due from now at the earliest.
pub fn let_run(job: &Job, now: Time) {
    replace(job, Job { turn: job.turn.map(|_| true), ..job.queued(job.run_at.max(now)) }, None);
}

pub fn tids(jobs: &[Job]) -> Vec<Tid> {
    jobs.iter().map(|job| job.tid).collect()
}
