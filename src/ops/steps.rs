//! A job's checkpoints, as its worker sets and awaits them and as anyone reads them.

use crate::error::{Error, Result};
use crate::flow::signals::{self, Awaited};
use crate::job::checkpoint::{self, Checkpoint, SetBy};
use crate::job::receipt::Receipt;
use crate::job::{Change, lock, write};
use crate::pg::clock;
use crate::pg::context::Context;
use crate::pg::spi::Snapshot::{Latest, Transaction};
use crate::pg::spi::statements;
use crate::pg::varlena::Json;
use crate::scope::{Scope, in_scope};
use crate::text::{Text, quoted};
use crate::time::Interval;

statements! {
    OF_STORED_JOB = "
        SELECT coalesce((", checkpoint::VALUES_OF_JOB, "), '{}') FROM queue_ext.job
        WHERE id = $1 AND", in_scope("queue", 2);
}

/// False if the receipt is stale.
pub fn set(receipt: Receipt, name: &Text, value: Json, scope: &Scope) -> Result<bool> {
    let Some(job) = lock::by_receipt(receipt, scope) else {
        return Ok(false);
    };
    let checkpoint = Checkpoint { job: job.id, name };
    let is_overdue = job.has_checkpoints() && checkpoint.entry(Latest).is_overdue(clock::now());
    if is_overdue || !checkpoint.set(SetBy::Worker, Some(value)) {
        let was_signalled = checkpoint.entry(Latest).set_by == Some(SetBy::Signal);
        let fate = if was_signalled { "was set by a signal" } else { "has timed out" };
        return Err(Error::wrong_state(format!("the checkpoint {} {fate}", quoted(name)))
            .hint("Give a step another name than those that the job awaits."));
    }
    checkpoint::check_limits(job.id)?;
    if !job.has_checkpoints() {
        write::one(job, Change::Mark);
    }
    Ok(true)
}

/// The row of `queue_await`.
pub fn wait_for<'a>(
    receipt: Receipt,
    name: &Text,
    timeout: Option<Interval>,
    scope: &Scope,
    context: Context<'a>,
) -> Result<(&'static str, Option<Json<'a>>)> {
    let Some(job) = lock::by_receipt(receipt, scope) else {
        return Ok(("stale", None));
    };
    Ok(match signals::wait_for(job, name, timeout)? {
        Awaited::Ready => ("ready", Some(Checkpoint { job: receipt.id, name }.value(context))),
        Awaited::Suspended => ("suspended", None),
        Awaited::TimedOut => ("timed_out", None),
    })
}

/// An object, or `None` if the job is not stored.
pub fn all_of<'a>(id: i64, scope: &Scope, context: Context<'a>) -> Option<Json<'a>> {
    OF_STORED_JOB.first(Transaction, &[&id, &scope.like_patterns()], |row| {
        row.get::<Json>().copy_to(context)
    })
}
