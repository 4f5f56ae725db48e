//! Writing jobs that the caller did not name, so that one which cannot be written stops no other.
//!
//! A batch that can fail is written in a savepoint, and if it does fail, in halves. The job that
//! fails alone is *set aside*. If the change was to end it, it is marked dead, with the cause as its
//! error and without a reply. Otherwise, or if that is refused too, it is *passed over*: left as it
//! is, and tried again after a pause. [`list`] remembers both kinds.

pub mod list;

use super::change::{Change, Failure};
use super::lock::LockedJob;
use super::row::Job;
use super::write::{self, LARGEST_BATCH};
use crate::error::Error;
use crate::pg::extension::Table;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::table::OpenTable;
use crate::pg::{clock, xact};
use crate::text;
use crate::time::Time;

statements! {
    /// Makes one entry of errors that nothing can be added to, and keeps their text.
    QUOTE_ERRORS = "
        UPDATE queue_ext.job SET errors = jsonb_build_array(jsonb_build_object('error', errors::text))
        WHERE ctid = $1 AND errors IS NOT NULL";
    CHECK_AT_ONCE: whole_table = "
        DO $$
        BEGIN
            EXECUTE (
                SELECT format('SET CONSTRAINTS %s IMMEDIATE',
                              string_agg(format('%s.%I', connamespace::regnamespace, conname), ', '))
                FROM pg_trigger JOIN pg_constraint c ON c.oid = tgconstraint
                WHERE tgrelid = 'queue_ext.job'::regclass AND tgdeferrable);
        END $$";
}

const MOST_CAUSE_CHARACTERS: usize = 1000;

/// The ids of the jobs that did not get their change.
#[derive(Default)]
pub struct Refused {
    pub dead: Vec<i64>,
    pub passed_over: Vec<i64>,
}

impl Refused {
    pub fn count(&self) -> usize {
        self.dead.len() + self.passed_over.len()
    }
}

/// For chores and commits: from now on, a user's deferred constraint on the job table refuses a job
/// when that is written. At the commit it would fail the whole batch.
pub fn check_constraints_at_once() {
    if Table::Job.relation().has_deferrable_triggers() {
        CHECK_AT_ONCE.run(Latest, &[]);
    }
}

pub fn write_all<'a>(changes: impl IntoIterator<Item = (LockedJob, Change<'a>)>) -> Refused {
    let (mut changes, mut refused) = (changes.into_iter().peekable(), Refused::default());
    while changes.peek().is_some() {
        write_batch(changes.by_ref().take(LARGEST_BATCH).collect(), &mut refused);
    }
    refused
}

/// For a scan that locks jobs as it finds them: writes what `find` adds, a batch at a time.
///
/// The batches start small and double, so that a scan with a time budget learns what its writes
/// cost before it has taken on too many.
pub fn write_as_found<'a, T>(
    find: impl FnOnce(&mut dyn FnMut(LockedJob, Change<'a>)) -> T,
) -> (T, Refused) {
    let (mut batch, mut size, mut refused) = (Vec::new(), 10, Refused::default());
    let result = find(&mut |job, change| {
        batch.push((job, change));
        if batch.len() == size {
            write_batch(std::mem::take(&mut batch), &mut refused);
            // Refusals are dear, and tend to come together.
            size = if refused.count() > 0 { size } else { LARGEST_BATCH.min(2 * size) };
        }
    });
    write_batch(batch, &mut refused);
    (result, refused)
}

fn write_batch(mut batch: Vec<(LockedJob, Change)>, refused: &mut Refused) {
    if !batch.is_empty() && can_fail(&batch) {
        write_or_split(&mut batch, refused);
    } else {
        write::all(batch);
    }
}

/// A savepoint costs a transaction id and a multixact, which most turns and most chores are spared.
fn can_fail(batch: &[(LockedJob, Change)]) -> bool {
    let builds_json = |(job, change): &(LockedJob, Change)| {
        change.failure().is_some() || (job.reply_to.is_some() && change.ending().is_some())
    };
    batch.iter().any(builds_json) || !OpenTable::with(Table::Job, OpenTable::is_as_installed)
}

fn write_or_split(batch: &mut [(LockedJob, Change)], refused: &mut Refused) {
    match (attempt(|| write::batch(batch)), batch) {
        (Ok(()), batch) => batch.iter_mut().for_each(|(job, _)| job.is_changed = true),
        (Err(error), [(job, change)]) => set_aside(job, change, &error, refused),
        (Err(_), batch) => {
            let (first, second) = batch.split_at_mut(batch.len() / 2);
            write_or_split(first, refused);
            write_or_split(second, refused);
        }
    }
}

/// The row locks were taken outside the savepoint, so they outlast its rollback.
fn attempt(work: impl FnOnce()) -> Result<(), Error> {
    xact::catching(Error::is_the_rows_fault, work)
}

fn set_aside(job: &mut LockedJob, change: &Change, error: &Error, refused: &mut Refused) {
    let cause = text::in_ascii(error.message.as_bytes(), MOST_CAUSE_CHARACTERS);
    // The cause may pass, and then a job that had attempts left must not have died of it.
    if change.ending().is_some() && mark_dead(job, &format!("set aside: {cause}")) {
        job.is_changed = true;
        list::add(job.id, &cause, Time::NEVER, Time::NEVER, false);
        refused.dead.push(job.id);
    } else {
        // When a running job's lease ends, it needs another change than the one that was refused.
        let now = clock::now();
        let lease_end = job.lease_until.filter(|&until| until > now);
        let in_claim = matches!(change, Change::Claim { .. } | Change::HoldBack);
        list::add(job.id, &cause, now, lease_end.unwrap_or(Time::NEVER), in_claim);
        refused.passed_over.push(job.id);
    }
}

fn mark_dead(job: &Job, error: &str) -> bool {
    let change = Change::SetAside(Failure::new(clock::now(), error));
    let write = |job: Job| write::one(LockedJob::new(job), change.clone());
    let with_errors_quoted = || {
        QUOTE_ERRORS.run(Latest, &[&job.row_id.tid]);
        write(Job::find(job.id).expect("the job is locked"));
    };
    attempt(|| write(job.clone())).is_ok() || attempt(with_errors_quoted).is_ok()
}
