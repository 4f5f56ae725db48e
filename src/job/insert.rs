//! Adding jobs to the table. Dedupe keys and dependencies have been looked at by now.

use super::sequence::Sequence;
use super::settings::{self, GroupOrder, Settings};
use super::shelf::Shelf;
use super::timer_floor;
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::table::{Columns, OpenTable};
use crate::pg::value::Params;
use crate::pg::varlena::Json;
use crate::shared::lane::{Key, LaneId, Span};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans;
use crate::text::Text;
use crate::time::Time;
use crate::txn::{self, Transaction};

const COLUMNS: &str = "
    id, payload, bucket, due_at, run_at, pushed_at, priority, shelf, queue, attempt, max_attempts,
    turn, group_key, dedupe_key, reply_to, parent_id, depends_on";
static INSERTED: Columns = Columns(|| COLUMNS.into());
/// The values after the id, the payload and the bucket, which all jobs of one push share.
const OPTIONS: &str = "$4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17";

statements! {
    INSERT_ONE = "INSERT INTO queue_ext.job (", COLUMNS, ") VALUES ($1, $2, $3,", OPTIONS, ")";
    INSERT_MANY = "INSERT INTO queue_ext.job (", COLUMNS, ") SELECT id, payload, id % $3,", OPTIONS,
        "FROM (SELECT unnest($1), jsonb_array_elements($2)) batch (id, payload)";
    INSERT_EDGES = "
        INSERT INTO queue_ext.edge (needs, job) SELECT needs, job FROM unnest($1) job, unnest($2) needs";
}

/// Everything about a new job but its id and its payload.
pub struct NewJob {
    pub queue: QueueKey,
    pub priority: i16,
    pub run_at: Time,
    pub pushed_at: Time,
    pub max_attempts: Option<i32>,
    pub reply_to: Option<Text>,
    pub parent_id: Option<i64>,
    pub dedupe_key: Option<Text>,
    pub group_key: Option<Text>,
    pub depends_on: Option<Vec<i64>>,
}

impl NewJob {
    pub fn plain(queue: QueueKey, priority: i16, now: Time) -> Self {
        Self {
            queue,
            priority,
            run_at: now,
            pushed_at: now,
            max_attempts: None,
            reply_to: None,
            parent_id: None,
            dedupe_key: None,
            group_key: None,
            depends_on: None,
        }
    }
}

pub fn next_id() -> i64 {
    Sequence::JobId.take(1)
}

/// `needs` are those of the job's dependencies that it has to wait for.
pub fn one(job: &NewJob, id: i64, payload: Json, needs: &[i64]) {
    insert(job, &[id], Payloads::One(payload), needs);
}

/// Adds a job for each of the `count` elements of `payloads`, and returns their ids.
pub fn many(job: &NewJob, payloads: Json, count: usize, needs: &[i64]) -> Vec<i64> {
    if count == 0 {
        return Vec::new();
    }
    let ids: Vec<i64> = (Sequence::JobId.take(count)..).take(count).collect();
    insert(job, &ids, Payloads::Elements(payloads), needs);
    ids
}

/// Records that each of the `jobs` waits for each of the `needs`.
pub(super) fn edges(jobs: &[i64], needs: &[i64]) {
    if !needs.is_empty() {
        INSERT_EDGES.run(Latest, &[&jobs.to_vec(), &needs.to_vec()]);
    }
}

#[derive(Clone, Copy)]
enum Payloads<'a> {
    One(Json<'a>),
    Elements(Json<'a>),
}

fn insert(job: &NewJob, ids: &[i64], payloads: Payloads, needs: &[i64]) {
    let settings = &settings::of(&job.queue);
    let is_asleep = job.run_at > job.pushed_at && settings.group_order == GroupOrder::Loose;
    let shelf = match Shelf::first(!needs.is_empty(), job.group_key.is_some()) {
        Shelf::Parked if is_asleep => Shelf::Sleeping,
        shelf => shelf,
    };
    let options: Params = &[
        &job.run_at,
        &job.run_at,
        &job.pushed_at,
        &job.priority,
        &shelf,
        &job.queue.name,
        &0,
        &job.max_attempts,
        &job.group_key.as_ref().map(|_| false),
        &job.group_key,
        &job.dedupe_key,
        &job.reply_to,
        &job.parent_id,
        &job.depends_on,
    ];
    store(ids, payloads, options, settings);
    edges(ids, needs);
    if shelf.has_a_timer() {
        timer_floor::after_write(&job.queue, job.run_at, clock::now());
    }
    txn::with(|txn| note_effects(txn, job, ids, shelf, needs, settings));
}

fn store(ids: &[i64], payloads: Payloads, options: Params, settings: &Settings) {
    OpenTable::with(Table::Job, |table| match (table.direct(), payloads) {
        (Some(direct), _) => direct.insert(&INSERTED, options, |add| {
            let mut ids = ids.iter();
            let mut add = |payload: Json| {
                let id = ids.next().expect("an id for each");
                add(&[id, &payload, &settings.bucket_of(*id)]);
            };
            match payloads {
                Payloads::One(payload) => add(payload),
                Payloads::Elements(array) => array.each_element(add),
            }
        }),
        (None, Payloads::One(payload)) => {
            let own: Params = &[&ids[0], &payload, &settings.bucket_of(ids[0])];
            INSERT_ONE.run(Latest, &[own, options].concat());
        }
        (None, Payloads::Elements(array)) => {
            let own: Params = &[&ids.to_vec(), &array, &settings.buckets];
            INSERT_MANY.run(Latest, &[own, options].concat());
        }
    });
}

/// What `effects` does for a change, but for many jobs at a time.
fn note_effects(
    txn: &mut Transaction,
    job: &NewJob,
    ids: &[i64],
    shelf: Shelf,
    needs: &[i64],
    settings: &Settings,
) {
    txn.hints().queue(&job.queue).counts.pushed += ids.len() as i64;
    let all = spans::Span { first: ids[0], last: ids[ids.len() - 1] };
    if let Some(key) = &job.group_key {
        txn.work().unsettled.join_group(&job.queue, key, all);
    }
    if shelf == Shelf::Blocked {
        txn.work().add_dependents(all, needs);
    }
    if shelf == Shelf::Sleeping {
        txn.hints().call_worker(job.run_at);
    }
    if shelf.is_in_a_lane() {
        for run in ids.chunk_by(|a, b| settings.bucket_of(*a) == settings.bucket_of(*b)) {
            let lane = LaneId { priority: job.priority, bucket: settings.bucket_of(run[0]) };
            let [first, last] = [run[0], run[run.len() - 1]].map(|id| Key { at: job.run_at, id });
            txn.claimable(
                &job.queue,
                lane,
                Span { first, last },
                run.len() * usize::from(shelf == Shelf::Queued),
            );
        }
    }
}
