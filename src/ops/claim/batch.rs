//! One queue's share of a claim.
//!
//! A waiting job is leased here and not through `job::write`: as the scan finds it, with an update
//! that changes no indexed column. A job takes the general path if its lease has lapsed, or if the
//! table has a user's trigger, index or constraint. That may refuse it, so it and the jobs after it
//! are handed out only once they are written.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{self, Break, Continue};

use super::lane_scan::{LaneScan, Reader};
use super::lanes;
use super::request::{Claimed, Request};
use crate::flow::groups;
use crate::flow::limits::Admission;
use crate::job::lane_sql::span_scan;
use crate::job::receipt::Receipt;
use crate::job::{Change, Failure, Shelf, aside, lock, places};
use crate::pg::extension::Table;
use crate::pg::record::record;
use crate::pg::spi::{Snapshot, statements};
use crate::pg::table::{Columns, OpenTable, RowId, Tuple};
use crate::pg::varlena::{Json, LazyText};
use crate::pg::{self, clock, setting};
use crate::shared::group_floors::GroupFloor;
use crate::shared::lane::{Key, LaneId, Span};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::{self, Spans};
use crate::text::Text;
use crate::time::Time;
use crate::txn::{self, scan};

record! {
    /// A job that a scan comes across.
    struct Candidate<'a> {
        queue: LazyText<'a>,
        shelf: Shelf,
        lease_until: Option<Time>,
        attempt: i32,
        max_attempts: Option<i32>,
        group_key: Option<LazyText<'a>>,
        pushed_at: Time,
        payload: Json<'a>,
    }
}

static CANDIDATE: Columns = Columns(Candidate::columns);
static LEASE: Columns = Columns(|| "attempt, lease_until, worker, token".into());

/// A scan is read until enough jobs are locked; `Tuple::try_lock` is its SKIP LOCKED. Each further
/// column or condition would add to the cost of starting it, so the rest is read from the row itself.
const PLACE: &str = "due_at, id, tableoid, ctid";
span_scan!(SCAN = PLACE, by_hash);
span_scan!(UNPINNED_SCAN: unpinned = PLACE, by_hash);

statements! {
    LEASED = "SELECT priority,", Candidate::columns(), "FROM queue_ext.job WHERE id = $1";
}

pub struct Taken {
    pub receipts: Vec<Receipt>,
    /// Whether it marked a job dead, or set one aside.
    pub must_commit: bool,
    /// The earliest time at which a job that was passed over can be claimed.
    pub due: Time,
    pub lease_until: Time,
}

/// Takes as many jobs as the admission has room for, and gives each to `hand_out`.
pub fn take(
    queue: &QueueKey,
    request: &Request,
    admission: &Admission,
    hand_out: &mut dyn FnMut(Claimed),
) -> Taken {
    let lease_until =
        clock::after(admission.now, request.lease.unwrap_or(admission.settings.lease));
    let mut batch = Batch {
        queue,
        request,
        admission,
        hand_out,
        token: pg::random() as i64,
        taken: Taken { receipts: Vec::new(), must_commit: false, due: Time::NEVER, lease_until },
        leased_in_lane: Default::default(),
        general: BTreeMap::new(),
        handed_out: 0,
        groups_fallen_due: BTreeMap::new(),
    };
    batch.take_from_lanes();
    let groups = std::mem::take(&mut batch.groups_fallen_due);
    if groups::give_turns_early(queue, groups, batch.room(), admission.now) {
        batch.take_from_lanes();
    }
    batch.taken
}

struct Batch<'a> {
    queue: &'a QueueKey,
    request: &'a Request,
    admission: &'a Admission,
    hand_out: &'a mut dyn FnMut(Claimed),
    token: i64,
    taken: Taken,
    /// How many waiting jobs have been leased in the lane that is being scanned, and where they are.
    leased_in_lane: (i64, Spans<Key, 3>),
    /// The locked jobs for the general path, by id, each with its new token or else to be marked dead.
    general: BTreeMap<i64, Option<i64>>,
    /// How many of the receipts taken have gone to the caller.
    handed_out: usize,
    /// The loose groups in which a delayed job has fallen due, and needs a turn.
    groups_fallen_due: BTreeMap<Text, GroupFloor>,
}

impl Reader for Batch<'_> {
    fn read(&mut self, span: Span, scan: &mut LaneScan) -> ControlFlow<Key> {
        let mut flow = Continue(());
        OpenTable::with(Table::Job, |table| {
            let statement = if setting::has_usual_search_path() { &UNPINNED_SCAN } else { &SCAN };
            statement.scan_at_once(Snapshot::Transaction, (scan.queue, scan.lane), span, |row| {
                let (key, row_id): (Key, RowId) = (Key { at: row.get(), id: row.get() }, row.get());
                if self.room() == 0 {
                    // All that was wanted of this job is where the floor can go.
                    flow = Break(key);
                    return Break(());
                }
                let examine = |tuple: &Tuple| {
                    tuple.read(&CANDIDATE, |row| {
                        self.examine(key, &Candidate::read(row), (table, tuple), scan)
                    })
                };
                flow = table.at(row_id, examine).expect("the scan has the row pinned");
                // The span's last job need not be followed by a look at the next entry.
                if flow.is_break() || key == span.last { Break(()) } else { Continue(()) }
            });
        });
        flow
    }

    fn wants_more(&self) -> bool {
        self.room() > 0
    }
}

impl Batch<'_> {
    fn room(&self) -> usize {
        self.admission.room - self.taken.receipts.len()
    }

    fn take_from_lanes(&mut self) {
        loop {
            self.scan_lanes();
            let lost_jobs = self.write_general();
            self.hand_out_the_rest();
            if !lost_jobs {
                break;
            }
        }
    }

    fn scan_lanes(&mut self) {
        let mut after = LaneId::BEFORE_ALL;
        while self.room() > 0 {
            let (lanes, mut begun) = lanes::next_priority(self.queue, after, self.admission.now);
            let Some(lane) = lanes.first() else { break };
            after = lane.end_of_priority();
            for lane in lanes {
                if self.room() > 0 {
                    self.scan_lane(lane, begun.take());
                }
            }
        }
    }

    fn scan_lane(&mut self, lane: LaneId, begun: Option<scan::Start>) {
        let (queue, now) = (self.queue, self.admission.now);
        let reached = LaneScan::begin(queue, lane, begun, now).run(self, self.request.will_wait);
        if reached.at > now {
            self.taken.due = self.taken.due.min(reached.at);
        }
        let (count, leased) = std::mem::take(&mut self.leased_in_lane);
        if count > 0 {
            txn::with(|txn| {
                leased.iter().for_each(|it| txn.running(queue, lane, it, self.taken.lease_until));
                txn.hints().queue(queue).counts.claimed += count;
            });
        }
    }

    /// Takes the job or passes it over, or breaks with the first key that was not dealt with.
    fn examine(
        &mut self,
        key: Key,
        job: &Candidate,
        (table, tuple): (&OpenTable, &Tuple),
        found: &mut LaneScan,
    ) -> ControlFlow<Key> {
        let (now, id) = (self.admission.now, key.id);
        if *job.queue.bytes() != *self.queue.name {
            return Continue(());
        }
        if key.at > now {
            return Break(key);
        }
        let max_attempts = job.max_attempts.unwrap_or(self.admission.settings.max_attempts);
        let is_last_attempt = job.lease_until.is_some() && job.attempt >= max_attempts;
        let direct = table.direct().filter(|_| job.lease_until.is_none());
        if direct.is_none() {
            let until = job.lease_until.unwrap_or(now);
            let until = if is_last_attempt { until + self.request.grace() } else { until };
            let retry_at = match job.lease_until {
                _ if until > now => None,
                Some(_) => aside::list::retry_at(id),
                None => aside::list::claim_again_at(id),
            };
            let until = retry_at.unwrap_or(until);
            if until > now {
                self.taken.due = self.taken.due.min(until);
                found.running.add(Span::of(key), until);
                return Continue(());
            }
        }
        if job.shelf == Shelf::Sleeping {
            if let Some(key) = job.group_key {
                let group = self.groups_fallen_due.entry(key.bytes().into()).or_default();
                group.waiting.add(spans::Span::of(id));
            }
            return Continue(());
        }
        if !tuple.try_lock() {
            return Continue(());
        }
        scan::note_locked(key);

        if is_last_attempt {
            self.general.insert(id, None);
            self.taken.must_commit = true;
            return Continue(());
        }
        let receipt = Receipt { id, token: self.token };
        if let Some(direct) = direct {
            let (until, worker) = (&self.taken.lease_until, &self.request.worker);
            let place =
                direct.update(tuple, &LEASE, &[&(job.attempt + 1), until, worker, &self.token]);
            places::remember(id, place.expect("the job is locked"));
            self.leased_in_lane.0 += 1;
            self.leased_in_lane.1.add(Span::of(key));
        } else {
            self.general.insert(id, Some(receipt.token));
        }
        if direct.is_some() && self.handed_out == self.taken.receipts.len() {
            self.hand_out(job, receipt, job.attempt + 1, found.lane.priority);
        }
        self.taken.receipts.push(receipt);
        if self.room() > 0 || found.has_ticket { Continue(()) } else { Break(key) }
    }

    fn hand_out(&mut self, job: &Candidate, receipt: Receipt, attempt: i32, priority: i16) {
        self.handed_out += 1;
        (self.hand_out)(Claimed {
            receipt,
            pushed_at: job.pushed_at,
            payload: job.payload,
            attempt,
            max_attempts: job.max_attempts.unwrap_or(self.admission.settings.max_attempts),
            queue: self.queue,
            priority,
            group_key: job.group_key,
            lease_until: self.taken.lease_until,
        });
    }

    fn hand_out_the_rest(&mut self) {
        for place in self.handed_out..self.taken.receipts.len() {
            let receipt = self.taken.receipts[place];
            LEASED.scan(Snapshot::Latest, &[&receipt.id], |row| {
                let (priority, job) = (row.get(), Candidate::read(row));
                self.hand_out(&job, receipt, job.attempt, priority);
                Break(())
            });
        }
    }

    /// Returns whether a job that was to be handed out could not be written.
    fn write_general(&mut self) -> bool {
        let tokens = std::mem::take(&mut self.general);
        if tokens.is_empty() {
            return false;
        }
        // The scan has locked them already, so this only reads their whole rows.
        let jobs = lock::all(tokens.keys().copied().collect(), |_| true);
        let refused = aside::write_all(jobs.into_iter().map(|job| {
            let change = match tokens[&job.id] {
                Some(token) => {
                    let worker = self.request.worker.clone();
                    let failure = job.has_lease().then(|| Failure::of_lapsed(&job));
                    Change::Claim { failure, worker, token, until: self.taken.lease_until }
                }
                None => Change::Dead(Failure::of_lapsed(&job)),
            };
            (job, change)
        }));
        self.taken.must_commit |= refused.count() > 0;
        let lost: BTreeSet<i64> = refused.dead.into_iter().chain(refused.passed_over).collect();
        let room = self.room();
        self.taken.receipts.retain(|receipt| !lost.contains(&receipt.id));
        self.room() > room
    }
}
