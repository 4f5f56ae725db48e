//! Dedupe keys.
//!
//! A key's row only points to a job; the job's own state says whether it still holds it. So a
//! worker never touches the row while its transaction is open, and a push never waits for one.
//! A key changes hands by delete and insert, which makes rival pushes wait and look again.

use std::ops::ControlFlow::Continue;

use super::locks;
use crate::job::insert::{self, NewJob};
use crate::job::{Change, Job, Shelf, lock, settings, write};
use crate::pg::clock;
use crate::pg::lock::Mode;
use crate::pg::spi::{Snapshot, Snapshot::Latest, Statement, statements};
use crate::pg::value::Tid;
use crate::pg::varlena::Json;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;

statements! {
    FIND = "SELECT ctid, job FROM queue_ext.dedupe WHERE queue = $1 AND key = $2";
    LOCK = "SELECT ctid, job FROM queue_ext.dedupe WHERE queue = $1 AND key = $2 FOR UPDATE";
    LOCK_IF_FREE = "
        SELECT ctid, job FROM queue_ext.dedupe WHERE queue = $1 AND key = $2 FOR UPDATE SKIP LOCKED";
    DELETE = "DELETE FROM queue_ext.dedupe WHERE ctid = $1";
    INSERT = "INSERT INTO queue_ext.dedupe VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    TOKEN = "SELECT token FROM queue_ext.job WHERE id = $1";
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnDuplicate {
    Keep,
    Replace,
}

pub enum Outcome {
    /// The key now points to this id, which the caller must store a job under.
    Taken(i64),
    /// This job holds the key, and answers for the push.
    Held(i64),
}

/// A key's row, and the job that it points to.
struct Entry {
    tid: Tid,
    job: Option<Job>,
}

fn find(statement: &Statement, queue: &QueueKey, key: &Text) -> Option<Entry> {
    let (tid, id) = statement.first(Latest, &[&queue.name, key], |row| (row.get(), row.get()))?;
    Some(Entry { tid, job: Job::find(id) })
}

impl Entry {
    /// The job, while it still holds the key.
    fn holder(&self) -> Option<&Job> {
        self.job.as_ref().filter(|job| match job.shelf {
            Shelf::Done { .. } => clock::now() < job.due_at + settings::of(&job.queue).dedupe_for,
            shelf => !shelf.is_finished(),
        })
    }
}

/// Points the key to a job. False if another transaction got there first.
fn take(queue: &QueueKey, key: &Text, previous: Option<Entry>, id: i64) -> bool {
    previous.inspect(|entry| _ = DELETE.run(Latest, &[&entry.tid]));
    INSERT.run(Latest, &[&queue.name, key, &id]) == 1
}

pub fn take_or_merge(
    new: &NewJob,
    key: &Text,
    payload: Json,
    on_duplicate: OnDuplicate,
) -> Outcome {
    loop {
        let entry =
            find(if on_duplicate == OnDuplicate::Keep { &FIND } else { &LOCK }, &new.queue, key);
        if let Some(holder) = entry.as_ref().and_then(Entry::holder)
            && (on_duplicate == OnDuplicate::Keep || replace(holder, new, payload))
        {
            return Outcome::Held(holder.id);
        }
        let id = insert::next_id();
        if take(&new.queue, key, entry, id) {
            return Outcome::Taken(id);
        }
    }
}

/// For a job that is being revived: false if another job holds its key now.
pub fn take_back(job: &Job, key: &Text) -> bool {
    loop {
        let entry = find(&FIND, &job.queue, key);
        if entry.as_ref().and_then(Entry::holder).is_some() {
            return false;
        }
        if take(&job.queue, key, entry, job.id) {
            return true;
        }
    }
}

/// Gives a waiting job the new one's payload, priority and due time. False if it is not waiting.
fn replace(holder: &Job, new: &NewJob, payload: Json) -> bool {
    let is_waiting = |job: &Job| !job.has_lease() && !job.shelf.is_finished();
    let (mut locked, contended) = lock::available(vec![holder.id], is_waiting);
    if !contended.is_empty() && !is_being_claimed(holder) {
        locked = lock::all(contended, is_waiting);
    }
    let change = Change::Replace { payload, priority: new.priority, run_at: new.run_at };
    locked.pop().map(|job| write::one(job, change)).is_some()
}

/// Whether an open transaction has claimed the job since it was read.
fn is_being_claimed(job: &Job) -> bool {
    // Waits for the claims that are in the middle of their calls to lease what they have locked.
    let claims = locks::claim(&job.queue, Mode::Exclusive);
    claims.acquire();
    claims.release();

    let mut claimed = false;
    TOKEN.scan(Snapshot::Dirty, &[&job.id], |row| {
        claimed |= row.get::<Option<i64>>().is_some_and(|token| Some(token) != job.token);
        Continue(())
    });
    claimed
}

/// Deletes a key's row if its job is gone. False if it is locked, and has to be looked at again.
pub fn forget_if_unused(queue: &QueueKey, key: &Text) -> bool {
    if find(&FIND, queue, key).is_none_or(|entry| entry.job.is_some()) {
        return true;
    }
    let locked = find(&LOCK_IF_FREE, queue, key);
    if let Some(Entry { tid, job: None }) = locked {
        DELETE.run(Latest, &[&tid]);
    }
    locked.is_some()
}
