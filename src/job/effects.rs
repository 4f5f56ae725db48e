//! Who must be told when a job is locked, changed or added.
//!
//! All of it follows from the rows before and after, and only this layer can call it, so that no
//! operation can forget a part. It is noted in the transaction, which passes it on when it ends.

use std::time::Duration;

use super::change::Change;
use super::row::Job;
use super::shelf::Shelf;
use crate::config;
use crate::shared::history::{Timing, Timings};
use crate::shared::spans;
use crate::time::Time;
use crate::txn::Transaction;
use crate::txn::commit_work::{Task, Unsettled};

/// Claims pass over a locked job and raise the floor past it, so an abort must publish it again.
pub(super) fn of_lock(txn: &mut Transaction, job: &Job) {
    if job.shelf.is_in_a_lane() {
        txn.locked(&job.queue, job.lane(), job.span(), usize::from(!job.has_lease()));
    }
}

/// For the version of a job that the commit leaves in the table: whoever has to come for it next,
/// a claim or the background worker, must learn where it is.
pub(super) fn of_stored(txn: &mut Transaction, job: &Job, retention: Option<Duration>) {
    let (queue, lane, span) = (&job.queue, job.lane(), job.span());
    job.indexed_expiry.inspect(|&at| txn.hints().call_worker(at));
    match (job.shelf, job.lease_until) {
        (Shelf::Queued, Some(until)) => txn.running(queue, lane, span, until),
        (Shelf::Queued, None) => txn.claimable(queue, lane, span, 1),
        (Shelf::Leased | Shelf::Sleeping, _) => {
            txn.claimable(queue, lane, span, 0);
            txn.hints().call_worker(job.due_at);
        }
        _ => retention.into_iter().for_each(|keep| txn.hints().call_worker(job.due_at + keep)),
    }
}

/// For the step from `old` to `new`, which is `None` if the row is removed.
pub(super) fn of_change(
    txn: &mut Transaction,
    old: &Job,
    change: &Change,
    new: Option<&Job>,
    now: Time,
) {
    let unfinished = new.filter(|new| !new.shelf.is_finished());
    let ends_lease =
        old.has_lease() && !new.is_some_and(|new| new.has_lease() && new.token == old.token);

    let hints = txn.hints().queue(&old.queue);
    match change {
        Change::Done { .. } => hints.counts.done += 1,
        Change::Dead(_) | Change::SetAside(_) => hints.counts.dead += 1,
        // A late failure of a job that was put back was counted when its lease ended.
        _ => {
            hints.counts.retried +=
                i64::from(ends_lease && unfinished.and(change.failure()).is_some())
        }
    }
    let is_claimed = new.is_some_and(|new| new.attempt > old.attempt);
    hints.counts.claimed += i64::from(is_claimed);
    if config::keeps_history() {
        for_history(&mut hints.timings, old, change, is_claimed, now);
    }
    if let Change::Extend { until } = *change
        && Some(until) < old.lease_until
    {
        hints.lease_cut_to = Some(hints.lease_cut_to.map_or(until, |known| known.min(until)));
    }
    if ends_lease {
        let is_void = |token: &i64| new.is_none_or(|new| new.token != Some(*token));
        txn.lease_ended(&old.queue, old.token.filter(is_void).map(|token| (old.id, token)));
    }
    if unfinished.is_none() && !old.shelf.is_finished() {
        txn.hints().finished(old.id..=old.id);
    }

    if let (Change::Replace { keeps_place: true, .. }, Some(new)) = (change, new) {
        txn.work().misfiled.add(new.id);
    }
    let work = &mut txn.work().unsettled;
    for_dependencies(work, old, change, new);
    for_group(work, old, change, unfinished);
    if let (Some(key), None) = (&old.dedupe_key, new) {
        work.keys.insert((old.queue.clone(), key.clone()));
    }
}

fn for_history(timings: &mut Timings, old: &Job, change: &Change, is_claimed: bool, now: Time) {
    if let (Some(started_at), Some(until)) = (old.started_at, old.lease_until) {
        match change {
            Change::Done { .. } => timings.add(Timing::Run, started_at, now),
            Change::Cancel(_) => {}
            _ if change.failure().is_some() => timings.add(Timing::Run, started_at, now.min(until)),
            _ => {}
        }
    }
    if is_claimed {
        timings.add(Timing::Wait, old.waits_since(), now);
    }
}

fn for_dependencies(work: &mut Unsettled, old: &Job, change: &Change, new: Option<&Job>) {
    match change {
        // Its dependents heard when it was done.
        _ if old.shelf.is_done() => {}
        // Retention spares a job that has dependents. For one that is being pushed meanwhile, the
        // job is no longer stored, which counts as done.
        Change::Done { .. } | Change::Forget => work.jobs(Task::Done).add(old.id),
        Change::Dead(_) | Change::SetAside(_) => work.jobs(Task::Died).add(old.id),
        Change::Cancel(_) | Change::Delete => work.jobs(Task::Dropped).add(old.id),
        Change::Revive { .. } if new.is_some_and(|new| new.shelf == Shelf::Blocked) => {
            work.jobs(Task::Blocked).add(old.id);
        }
        _ => {}
    }
    if old.shelf == Shelf::Blocked && new.is_none_or(|new| new.shelf.is_finished()) {
        work.jobs(Task::Unlinked).add(old.id);
    }
}

/// `new` is `None` if the job is finished or removed.
fn for_group(work: &mut Unsettled, old: &Job, change: &Change, new: Option<&Job>) {
    let Some(key) = &old.group_key else { return };
    let this = spans::Span::of(old.id);
    let join = |work: &mut Unsettled, new: &Job| {
        work.group(&old.queue, key).ids.add_waiting(new.priority, this)
    };
    let was_ready = u32::from(old.turn == Some(true) && !old.has_lease());
    let leave = |work: &mut Unsettled| {
        let news = work.group(&old.queue, key);
        news.turns_ended += u32::from(old.turn == Some(true));
        news.no_longer_ready += was_ready;
    };
    match (old.turn, new) {
        (None, None) => {}
        (None, Some(new)) => join(work, new),
        (Some(_), None) => leave(work),
        (Some(_), Some(new)) if matches!(change, Change::HoldBack) => {
            leave(work);
            join(work, new);
        }
        // Otherwise only settling the group gives and takes turns, so there is no need to settle it again.
        (Some(_), Some(new)) if new.turn != old.turn => {}
        (Some(_), Some(new))
            if new.shelf == Shelf::Parked
                && (old.shelf != Shelf::Parked || new.priority != old.priority) =>
        {
            join(work, new)
        }
        (Some(holds), Some(new))
            if (old.has_lease() && !new.has_lease())
                || (new.run_at, new.priority) != (old.run_at, old.priority) =>
        {
            let news = work.group(&old.queue, key);
            holds.then(|| news.ids.holding.add(this));
            news.no_longer_ready += was_ready;
        }
        _ => {}
    }
}
