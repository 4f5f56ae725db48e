//! Claiming jobs: scan the queue's lanes in order, lock what is due, and lease it in one UPDATE.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use super::admission::Admission;
use super::job::{Shelf, in_span};
use super::settle::{groups, leftovers};
use super::{lanes, leases, lock, stride, tables};
use crate::pg::lock::RowLocker;
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot, statements};
use crate::pg::value::{Json, LazyText, Tid};
use crate::pg::{self, clock};
use crate::receipt::Receipt;
use crate::shared::lane::{Key, LaneId, Span, Watch};
use crate::shared::queue_key::QueueKey;
use crate::shared::{self, news, scan};
use crate::text::Text;
use crate::time::{Interval, Time};

statements! {
    /// Read until enough jobs are locked; `RowLocker::try_lock` is its SKIP LOCKED.
    SCAN = "
        SELECT due_at, id, ctid, shelf, lease_until, attempt, max_attempts, group_key,
               reply_to IS NOT NULL, pushed_at, payload
        FROM queue_ext.job WHERE", in_span!(), "
        ORDER BY due_at, id";
    /// Changes no indexed column.
    LEASE = "
        UPDATE queue_ext.job
        SET attempt = attempt + 1, lease_until = $2, worker = $3,
            token = $4 | (reply_to IS NOT NULL)::integer::bigint
        WHERE ctid = ANY ($1)";
}

/// How long a waiting claim leaves a job that has lapsed for good to the background worker.
const GRACE: Duration = Duration::from_secs(1);

pub struct Request {
    pub worker: Text,
    pub n: usize,
    pub queues: Vec<QueueKey>,
    pub lease: Option<Interval>,
    /// Whether the caller will go on waiting if it gets nothing, and so wants to hold no lock.
    pub will_wait: bool,
}

pub struct Claimed<'a> {
    pub receipt: Receipt,
    pub payload: Json<'a>,
    pub attempt: i32,
    pub max_attempts: i32,
    pub queue: &'a QueueKey,
    pub priority: i16,
    pub group_key: Option<LazyText<'a>>,
    pub pushed_at: Time,
    pub lease_until: Time,
}

#[derive(Default)]
pub struct Outcome {
    pub claimed: usize,
    /// Whether it marked a job dead, which others hear of only when the transaction commits.
    pub buried: bool,
    /// Whether its commit will settle dependencies that no background worker is there for.
    pub adopts_leftovers: bool,
    /// Whether `worker_concurrency` stood in its way.
    pub is_at_own_limit: bool,
    /// For each queue that it looked at, when that may have more.
    pub due_times: Vec<Time>,
}

impl Request {
    /// Whether to pass over a job whose last attempt lapsed at this time.
    pub(super) fn leaves_burial(&self, lapsed_at: Time, now: Time) -> bool {
        self.will_wait && shared::exists() && now < lapsed_at + GRACE
    }
}

pub fn claim(request: &Request, hand_out: &mut dyn FnMut(Claimed)) -> Outcome {
    shared::resolve_prepared();
    let mut outcome = Outcome::default();
    for queue in &request.queues {
        if outcome.claimed == request.n {
            break;
        }
        let admission = Admission::for_claim(queue, request, request.n - outcome.claimed);
        let mut batch = Batch::new(queue, request, &admission, hand_out);
        batch.fill();
        let Batch { receipts, buried, mut due, .. } = batch;

        if request.will_wait {
            let known =
                shared::with(|memory| memory.board.next_due(queue, admission.now)).flatten();
            due = admission.due.unwrap_or(known.map_or(due, |known| known.min(due)));
        }
        outcome.claimed += receipts.len();
        outcome.buried |= buried || admission.buried;
        outcome.is_at_own_limit |= admission.is_at_own_limit();
        outcome.due_times.push(due);
        admission.close(&receipts);
    }
    if outcome.claimed < request.n && !shared::exists() && leftovers::adopt_at_commit() > 0 {
        outcome.adopts_leftovers = leftovers::has_dependencies();
    }
    outcome
}

/// One queue's share of a claim.
struct Batch<'a> {
    queue: &'a QueueKey,
    request: &'a Request,
    admission: &'a Admission,
    hand_out: &'a mut dyn FnMut(Claimed),
    token: i64,
    lease_until: Time,
    receipts: Vec<Receipt>,
    /// Locked, and still to be leased.
    locked: Vec<Tid>,
    /// Locked, and still to be put back or marked dead because their leases have ended.
    lapsed: Vec<i64>,
    /// The groups of jobs that have fallen due and need a turn.
    awake_groups: BTreeSet<Text>,
    buried: bool,
    due: Time,
}

/// What the scan of one lane has found so far.
struct Progress {
    lane: LaneId,
    /// Whether to go on to the first job that is not needed, so that the floor can be raised to it.
    looks_ahead: bool,
    taken: Option<Span>,
    running: Option<Watch>,
}

impl<'a> Batch<'a> {
    fn new(
        queue: &'a QueueKey,
        request: &'a Request,
        admission: &'a Admission,
        hand_out: &'a mut dyn FnMut(Claimed),
    ) -> Self {
        Self {
            queue,
            request,
            admission,
            hand_out,
            token: (pg::random() as i64 & !1) | i64::from(admission.settings.is_keeper()),
            lease_until: clock::after(
                admission.now,
                request.lease.unwrap_or(admission.settings.lease),
            ),
            receipts: Vec::new(),
            locked: Vec::new(),
            lapsed: Vec::new(),
            awake_groups: BTreeSet::new(),
            buried: false,
            due: Time::NEVER,
        }
    }

    fn room(&self) -> usize {
        self.admission.room - self.receipts.len()
    }

    fn fill(&mut self) {
        self.take_from_lanes();
        let awake = std::mem::take(&mut self.awake_groups);
        if groups::give_turns_early(self.queue, awake, self.room(), self.admission.now) {
            self.take_from_lanes();
        }
    }

    fn take_from_lanes(&mut self) {
        let mut after = LaneId::BEFORE_ALL;
        while self.room() > 0 {
            let lanes = lanes::next_priority(self.queue, after, self.admission.now);
            let Some(lane) = lanes.first() else { break };
            after = lane.end_of_priority();
            for lane in lanes {
                if self.room() > 0 {
                    self.scan_lane(lane);
                }
            }
        }
        self.lease();
    }

    fn scan_lane(&mut self, lane: LaneId) {
        let (queue, now) = (self.queue, self.admission.now);
        let (route, looks_ahead) = scan::begin(queue, lane, now);
        let mut progress = Progress { lane, looks_ahead, taken: None, running: None };
        let mut stopped_at = None;
        RowLocker::with(tables::get().job, |locker| {
            for Span { first, last } in stride::split(route, now).0.into_iter().flatten() {
                if stopped_at.is_none() {
                    SCAN.scan(
                        Snapshot::Transaction,
                        &[&queue.name, &lane.priority, &lane.bucket, &first.at, &first.id, &last],
                        |row| {
                            self.examine(row, locker, &mut progress)
                                .map_break(|key| stopped_at = Some(key))
                        },
                    );
                }
            }
        });
        let reached = stopped_at.unwrap_or(Key::END);
        scan::end(reached, progress.running, now);
        stride::learn(route.start(), reached, now);
        if let Some(span) = progress.taken {
            news::running(queue, lane, Watch { span, until: self.lease_until });
        }
    }

    /// Takes the job or passes it over, or breaks with the first key that was not dealt with.
    fn examine(
        &mut self,
        row: &Row,
        locker: &RowLocker,
        progress: &mut Progress,
    ) -> ControlFlow<Key> {
        let now = self.admission.now;
        let key = Key { at: row.get(), id: row.get() };
        if key.at > now {
            self.due = self.due.min(key.at);
            return Break(key);
        }
        let (tid, shelf, lease_until): (Tid, u8, Option<Time>) = (row.get(), row.get(), row.get());
        let attempts_spent: i32 = row.get();
        let max_attempts = row.get::<Option<i32>>().unwrap_or(self.admission.settings.max_attempts);
        let is_spent = lease_until.is_some() && attempts_spent >= max_attempts;

        if let Some(until) = lease_until {
            let until = if is_spent && self.request.leaves_burial(until, now) {
                until + GRACE
            } else {
                until
            };
            if until > now {
                self.due = self.due.min(until);
                Watch { span: Span::of(key), until }.add_to(&mut progress.running);
                return Continue(());
            }
        }
        if self.room() == 0 {
            return Break(key);
        }
        if shelf == Shelf::Sleeping.letter() {
            self.awake_groups.insert(row.get());
            return Continue(());
        }
        if !locker.try_lock(tid) {
            return Continue(());
        }
        scan::note_locked(key);

        if lease_until.is_some() {
            self.lapsed.push(key.id);
        } else {
            self.locked.push(tid);
            Span::of(key).add_to(&mut progress.taken);
        }
        if is_spent {
            self.buried = true;
            return Continue(());
        }
        let (group_key, replies): (_, bool) = (row.get(), row.get());
        let receipt = Receipt { id: key.id, token: self.token | i64::from(replies) };
        self.receipts.push(receipt);
        (self.hand_out)(Claimed {
            receipt,
            pushed_at: row.get(),
            payload: row.get(),
            attempt: attempts_spent + 1,
            max_attempts,
            queue: self.queue,
            priority: progress.lane.priority,
            group_key,
            lease_until: self.lease_until,
        });
        if self.room() > 0 || progress.looks_ahead { Continue(()) } else { Break(key) }
    }

    fn lease(&mut self) {
        if !self.lapsed.is_empty() {
            let handed_out: BTreeSet<i64> =
                self.receipts.iter().map(|receipt| receipt.id).collect();
            for job in lock::all(std::mem::take(&mut self.lapsed), |_| true) {
                if handed_out.contains(&job.id) {
                    let job = leases::put_back(&job, leases::Cause::Lapsed);
                    news::running(
                        self.queue,
                        job.lane,
                        Watch { span: job.span(), until: self.lease_until },
                    );
                    self.locked.push(job.tid);
                } else {
                    leases::bury(&job, leases::Cause::Lapsed);
                }
            }
        }
        if !self.locked.is_empty() {
            let tids = std::mem::take(&mut self.locked);
            LEASE.run(
                Snapshot::Latest,
                &[&tids, &self.lease_until, &self.request.worker, &self.token],
            );
            news::count(self.queue, |counts| counts.claimed += tids.len() as i64);
        }
    }
}
