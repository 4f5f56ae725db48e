//! Adding jobs.

use super::job::Shelf;
use super::settle::{dependencies, todo};
use super::{dedupe, settings, tables};
use crate::pg::spi::{Snapshot::Latest, Statement, statements};
use crate::pg::value::{Json, Value};
use crate::shared::lane::{Key, LaneId, Span};
use crate::shared::news;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Time;

macro_rules! insert {
    () => {
        "INSERT INTO queue_ext.job (
             id, payload, bucket, due_at, run_at, pushed_at, priority, shelf, queue, attempt,
             max_attempts, turn, group_key, dedupe_key, reply_to, parent_id, depends_on) "
    };
}

statements! {
    INSERT_ONE = insert!(), "
        VALUES ($1, $2, $1 % $3, $4, $4, $5, $6, $7, $8, 0, $9, $10, $11, $12, $13, $14, $15)";
    INSERT_MANY = insert!(), "
        SELECT id, payload, id % $3, $4, $4, $5, $6, $7, $8, 0, $9, $10, $11, $12, $13, $14, $15
        FROM (SELECT unnest($1), jsonb_array_elements($2)) batch (id, payload)";
    LARGEST_ELEMENT = "SELECT max(pg_column_size(payload)) - 4 FROM jsonb_array_elements($1) payload";
}

/// Everything about a new job but its payload.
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

#[derive(Clone, Copy, PartialEq)]
pub enum OnDuplicate {
    Keep,
    Replace,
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

/// Returns the new job's id, or that of the job which holds its dedupe key.
pub fn one(job: &NewJob, payload: Json, on_duplicate: OnDuplicate) -> i64 {
    let id = match &job.dedupe_key {
        None => tables::get().job_id.next_value(),
        Some(key) => match dedupe::take_or_merge(job, key, payload, on_duplicate) {
            dedupe::Outcome::Taken(id) => id,
            dedupe::Outcome::Held(id) => return id,
        },
    };
    insert(&INSERT_ONE, job, &[id], &id, payload);
    id
}

/// Adds a job for each of the `count` elements of `payloads`.
pub fn many(job: &NewJob, payloads: Json, count: usize) -> Vec<i64> {
    let sequence = tables::get().job_id;
    let ids: Vec<i64> = (0..count).map(|_| sequence.next_value()).collect();
    if count > 0 {
        insert(&INSERT_MANY, job, &ids, &ids, payloads);
    }
    ids
}

/// The size of an array's largest element, as [`Json::size`] measures it.
pub fn largest_element(payloads: Json) -> usize {
    LARGEST_ELEMENT.one(Latest, &[&payloads], |row| row.get::<Option<i32>>()).unwrap_or(0) as usize
}

fn insert(statement: &Statement, job: &NewJob, ids: &[i64], id_param: &dyn Value, payload: Json) {
    let settings = settings::of(&job.queue);
    let needs = job.depends_on.as_deref().map(dependencies::unmet).unwrap_or_default();
    let shelf = first_shelf(&needs, &job.group_key);
    statement.run(
        Latest,
        &[
            id_param,
            &payload,
            &settings.buckets(),
            &job.run_at,
            &job.pushed_at,
            &job.priority,
            &shelf.letter(),
            &job.queue.name,
            &job.max_attempts,
            &job.group_key.as_ref().map(|_| false),
            &job.group_key,
            &job.dedupe_key,
            &job.reply_to,
            &job.parent_id,
            &job.depends_on,
        ],
    );

    news::count(&job.queue, |counts| counts.pushed += ids.len() as i64);
    if let Some(key) = &job.group_key {
        todo::note(|todo| todo.join_group(&job.queue, key, ids[0]));
    }
    if shelf == Shelf::Blocked {
        dependencies::add_edges(ids.to_vec(), needs);
        todo::note(|todo| ids.iter().for_each(|&id| todo.pushed.add(id)));
    }
    if shelf == Shelf::Queued {
        for batch in ids.chunk_by(|a, b| settings.bucket_of(*a) == settings.bucket_of(*b)) {
            let lane = LaneId { priority: job.priority, bucket: settings.bucket_of(batch[0]) };
            news::offered(
                &job.queue,
                lane,
                Span::of(Key { at: job.run_at, id: batch[0] }),
                batch.len(),
            );
        }
    }
}

/// Where a job starts out. One in a group asks for its turn when the transaction commits.
pub(super) fn first_shelf(needs: &[i64], group_key: &Option<Text>) -> Shelf {
    match group_key {
        _ if !needs.is_empty() => Shelf::Blocked,
        Some(_) => Shelf::Parked,
        None => Shelf::Queued,
    }
}
