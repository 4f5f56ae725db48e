//! The table `checkpoint`: for each job and name, at most one value and one await.
//!
//! `flow/signals.rs` has the rules for signals and deadlines.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::pg::context::Context;
use crate::pg::extension::Table;
use crate::pg::spi::Snapshot::{self, Dirty, Latest};
use crate::pg::spi::statements;
use crate::pg::table::{Lookup, lookups};
use crate::pg::value::StoredAs;
use crate::pg::varlena::Json;
use crate::text::Text;
use crate::time::Time;

const MOST_NAMES: usize = 1000;
const MOST_BYTES: usize = 16 << 20;

lookups! {
    SIZES = Checkpoint("job") => "name, size";
}

pub const VALUES_OF_JOB: &str = "
    SELECT jsonb_object_agg(name, value) FROM queue_ext.checkpoint WHERE job = $1 AND value IS NOT NULL";

const INSERT_VALUE: &str = "
    INSERT INTO queue_ext.checkpoint (job, name, is_await, set_by, value, size)
    VALUES ($1, $2, false, $3, coalesce($4, CASE WHEN $3 <> 'deadline' THEN jsonb 'null' END), $5)
    ON CONFLICT (job, name, is_await) DO";

statements! {
    FIND = "SELECT set_by, deadline FROM queue_ext.checkpoint WHERE job = $1 AND name = $2";
    VALUE = "SELECT value FROM queue_ext.checkpoint WHERE job = $1 AND name = $2 AND NOT is_await";
    VALUES = VALUES_OF_JOB;
    SET_ONCE = INSERT_VALUE, "NOTHING";
    REPLACE = INSERT_VALUE, "UPDATE SET value = $4, size = $5 WHERE checkpoint.set_by = $3";
    UNSET = "DELETE FROM queue_ext.checkpoint WHERE job = $1 AND name = $2 AND NOT is_await";
    INSERT_AWAIT = "
        INSERT INTO queue_ext.checkpoint (job, name, is_await, deadline, size) VALUES ($1, $2, true, $3, 0)";
    DELETE_ALL = "
        DELETE FROM queue_ext.checkpoint WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM queue_ext.checkpoint WHERE job = ANY ($1) FOR UPDATE SKIP LOCKED))";
}

#[derive(Clone, Copy, PartialEq)]
pub enum SetBy {
    Worker,
    Signal,
    /// It has timed out, and has no value.
    Deadline,
}

impl StoredAs for SetBy {
    type Stored = &'static str;

    fn stored(&self) -> &'static str {
        match self {
            Self::Worker => "worker",
            Self::Signal => "signal",
            Self::Deadline => "deadline",
        }
    }
}

/// One name of one job.
#[derive(Clone, Copy)]
pub struct Checkpoint<'a> {
    pub job: i64,
    pub name: &'a Text,
}

/// What is stored of one.
#[derive(Default)]
pub struct Entry {
    pub set_by: Option<SetBy>,
    /// If it has been awaited. `NEVER` is for no timeout.
    pub deadline: Option<Time>,
}

impl Entry {
    /// Whether it is too late to set it, though nobody may have recorded that yet.
    pub fn is_overdue(&self, now: Time) -> bool {
        self.set_by.is_none() && self.deadline.is_some_and(|deadline| deadline <= now)
    }
}

impl Checkpoint<'_> {
    pub fn entry(self, snapshot: Snapshot) -> Entry {
        let mut entry = Entry::default();
        FIND.each(snapshot, &[&self.job, self.name], |row| {
            let (word, deadline): (Option<Text>, Option<Time>) = (row.get(), row.get());
            let is_it = |it: &SetBy| Some(it.stored().as_bytes()) == word.as_deref();
            let set_by = [SetBy::Worker, SetBy::Signal, SetBy::Deadline].into_iter().find(is_it);
            entry =
                Entry { set_by: entry.set_by.or(set_by), deadline: entry.deadline.or(deadline) };
        });
        entry
    }

    /// For one that a worker or a signal has set.
    pub fn value(self, context: Context<'_>) -> Json<'_> {
        VALUE.one(Latest, &[&self.job, self.name], |row| row.get::<Json>().copy_to(context))
    }

    /// False if it is set already, unless a worker replaces a worker's value. It waits for an open
    /// transaction that has set it. A signal without a value gets JSON's `null`.
    pub fn set(self, by: SetBy, value: Option<Json>) -> bool {
        let size = value.map_or(0, Json::size) as i32;
        let statement = if by == SetBy::Worker { &REPLACE } else { &SET_ONCE };
        statement.run(Latest, &[&self.job, self.name, &by, &value, &size]) == 1
    }

    /// Takes back what this transaction has just set.
    pub fn unset(self) {
        UNSET.run(Latest, &[&self.job, self.name]);
    }

    /// For its first await, under the job's lock.
    pub fn fix_deadline(self, deadline: Time) {
        INSERT_AWAIT.run(Latest, &[&self.job, self.name, &deadline]);
    }
}

/// Call after adding to the job's rows. Those of open transactions count, so of two that would each
/// just fit, at least one is refused.
pub fn check_limits(job: i64) -> Result<()> {
    let mut sizes: BTreeMap<Text, usize> = BTreeMap::new();
    SIZES.each(Dirty, (&[], [job..=job]), |row| {
        let size = sizes.entry(row.get()).or_default();
        *size = row.get::<usize>().max(*size);
    });
    let bytes: usize = sizes.values().sum();
    if sizes.len() > MOST_NAMES {
        let message = format!("name must not take a job past {MOST_NAMES} checkpoints");
        return Err(Error::too_large(message).detail("Each name that it has awaited counts too."));
    }
    if bytes > MOST_BYTES {
        let message = format!("value must not take a job's checkpoints past {MOST_BYTES} bytes");
        return Err(Error::too_large(message)
            .detail(format!("They would have {bytes} bytes."))
            .hint("Store large data in a table, and pass its key."));
    }
    Ok(())
}

pub fn any_of(job: i64) -> bool {
    !Table::Checkpoint.relation().has_no_pages() && SIZES.finds_any(Latest, job..=job)
}

/// Passes on the job's values as an object, or `None` if it has none.
pub fn with_values<T>(job: i64, mut use_them: impl FnMut(Option<Json>) -> T) -> T {
    VALUES.one(Latest, &[&job], |row| use_them(row.get()))
}

/// For jobs that are gone. It leaves the rows that another transaction is deleting.
pub fn delete_all(jobs: Vec<i64>) {
    if !jobs.is_empty() {
        DELETE_ALL.run(Latest, &[&jobs]);
    }
}
