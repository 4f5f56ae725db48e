//! The table `set_aside`: the jobs whose change was refused, and why.
//!
//! An entry holds for as long as its job stays as it was, so no change of a job has to remove it.
//! Only the transaction that has locked a job adds or renews its entry, and so it never waits.

use crate::pg::catalog::Relation;
use crate::pg::extension::Table;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::scope::{Scope, in_scope};
use crate::text::{self, Text};
use crate::time::Time;

/// Whether the entry `a` holds: true or NULL.
const HOLDS: &str = "(
    SELECT true FROM queue_ext.job j
    WHERE j.id = a.job AND j.lease_until IS NOT DISTINCT FROM a.lease_until
      AND (j.shelf, j.due_at, j.attempt, j.bucket) = (a.shelf, a.due_at, a.attempt, a.bucket))";

statements! {
    /// The pause is as long as the job has been refused for, within bounds.
    RENEW = "
        UPDATE queue_ext.set_aside a
        SET cause = $2, in_claim = in_claim OR $5,
            retry_at = least($3 + greatest(least(now() - since, '5 minutes'), '2 seconds'), $4)
        WHERE job = $1 AND", HOLDS;
    INSERT = "
        INSERT INTO queue_ext.set_aside (
            job, cause, since, retry_at, in_claim, shelf, due_at, attempt, bucket, lease_until)
        SELECT id, $2, now(), least($3 + '2 seconds', $4), $5,
               shelf, due_at, attempt, bucket, lease_until
        FROM queue_ext.job WHERE id = $1";
    RETRY_AT = "SELECT retry_at, in_claim FROM queue_ext.set_aside a WHERE job = $1 AND", HOLDS;
    FIRST = "SELECT job, retry_at, cause FROM queue_ext.set_aside a WHERE", HOLDS, "
        AND (SELECT", in_scope("queue", 2), "FROM queue_ext.job WHERE id = a.job) ORDER BY job LIMIT $1";
    AFTER = "SELECT job FROM queue_ext.set_aside WHERE job > $1 ORDER BY job LIMIT $2";
    DELETE_STALE = "
        DELETE FROM queue_ext.set_aside WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM queue_ext.set_aside a WHERE job > $1 AND job <= $2 AND", HOLDS, "IS NULL
            FOR UPDATE SKIP LOCKED))";
}

/// How many jobs `queue_health` names, and how many it counts.
const MOST_NAMED: usize = 5;
const MOST_COUNTED: usize = 1000;

/// A cheap test that spares the statements below on most databases.
fn is_empty() -> bool {
    Table::SetAside.find().is_none_or(Relation::has_no_pages)
}

/// Enters the job as it is now. It is tried again some time `after`, and `at_latest` then.
pub(super) fn add(id: i64, cause: &str, after: Time, at_latest: Time, in_claim: bool) {
    if RENEW.run(Latest, &[&id, &cause, &after, &at_latest, &in_claim]) == 0 {
        INSERT.run(Latest, &[&id, &cause, &after, &at_latest, &in_claim]);
    }
}

/// When a job that was refused is to be tried again: `NEVER` if it was marked dead.
pub fn retry_at(id: i64) -> Option<Time> {
    entry(id).map(|(retry_at, _)| retry_at)
}

/// The same for a claim of a waiting job, which the refusal of another change does not put off.
pub fn claim_again_at(id: i64) -> Option<Time> {
    entry(id).and_then(|(retry_at, in_claim)| in_claim.then_some(retry_at))
}

fn entry(id: i64) -> Option<(Time, bool)> {
    if is_empty() { None } else { RETRY_AT.first(Latest, &[&id], |row| (row.get(), row.get())) }
}

/// Whether chores, claims and commits are to leave the job alone for now.
pub fn is_resting(id: i64, now: Time) -> bool {
    retry_at(id).is_some_and(|at| at > now)
}

/// The same, but not for a job that was marked dead, which is never tried again.
pub fn is_passed_over(id: i64, now: Time) -> bool {
    retry_at(id).is_some_and(|at| at > now && at.is_finite())
}

/// Of the next `count` entries `after` a job, deletes those that no longer hold. Returns the last
/// job, unless that was the end.
pub fn tidy(after: i64, count: usize) -> Option<i64> {
    if is_empty() {
        return None;
    }
    let limit = i64::try_from(count).unwrap_or(i64::MAX);
    let jobs: Vec<i64> = AFTER.all(Latest, &[&after, &limit], |row| row.get());
    let last = *jobs.last()?;
    DELETE_STALE.run(Latest, &[&after, &last]);
    (jobs.len() == count).then_some(last)
}

/// For `queue_health`. `None` if no job is set aside.
pub fn report(scope: &Scope) -> Option<String> {
    if is_empty() {
        return None;
    }
    let jobs: Vec<(i64, Time, Text)> =
        FIRST.all(Latest, &[&(MOST_COUNTED as i64), &scope.like_patterns()], |row| {
            (row.get(), row.get(), row.get())
        });
    let describe = |(id, retry_at, cause): &(i64, Time, Text)| {
        let fate = if *retry_at == Time::NEVER { "marked dead" } else { "passed over" };
        let cause = text::in_ascii(cause, usize::MAX);
        format!("job {id} could not be written and was {fate}: {cause}")
    };
    let mut parts: Vec<String> = jobs.iter().take(MOST_NAMED).map(describe).collect();
    if jobs.len() > MOST_NAMED {
        let at_least = if jobs.len() == MOST_COUNTED { "at least " } else { "" };
        parts.push(format!("{at_least}{} more are set aside", jobs.len() - MOST_NAMED));
    }
    let advice = "remove the cause, then retry or delete each dead job; the others are tried again";
    (!parts.is_empty()).then(|| format!("{}; {advice}", parts.join("; ")))
}
