//! What becomes of the pending value when a transaction or a savepoint ends.
//!
//! These run in PostgreSQL's callbacks, where the outcome is already visible to others and no SQL
//! or error is allowed.

use std::cell::Cell;

use super::id_set::IdSet;
use super::looks::Looks;
use super::own_keys::OwnKeys;
use super::savepoints::Merge;
use super::transaction::{self, Pending, Uncommitted};
use super::{scan, wait};
use crate::pg::clock::now;
use crate::pg::xact::Xid;
use crate::shared;
use crate::shared::queue_key::QueueKey;

thread_local! {
    /// The queues whose settings the commit that is under way has changed.
    static RECONFIGURED: Cell<Vec<QueueKey>> = const { Cell::new(Vec::new()) };
}

pub fn commit() {
    if let Some(pending) = take_all() {
        pending.hints.on_commit(now());
        RECONFIGURED.set(pending.hints.reconfigured().cloned().collect());
    }
}

/// A waiter that was woken any earlier could still go by the old settings, and sleep again.
pub fn announce() {
    for queue in RECONFIGURED.take() {
        let now = now();
        shared::with_queue(&queue, |it| {
            it.waiters.wake_for_jobs(queue.hash(), now, usize::MAX, now)
        });
    }
}

/// Returns what this connection saw, and no longer will.
pub fn prepare(xid: Xid) -> Uncommitted {
    take_all().map_or_else(Uncommitted::default, |pending| {
        pending.hints.on_prepare(xid);
        pending.uncommitted
    })
}

/// Returns what was undone.
pub fn abort() -> Uncommitted {
    let undone = roll_back(1);
    take_all();
    // A FATAL error does not unwind, so the wait's own `drop` has not run.
    wait::leave(&[]);
    undone
}

pub fn release(level: u32) {
    transaction::borrow(|transaction| {
        transaction.pending.release(level);
        transaction.drop_written_down();
    });
}

/// Returns what was undone.
pub fn roll_back(level: u32) -> Uncommitted {
    let now = now();
    scan::abandon(now);
    let Some(mut pending) = transaction::borrow(|transaction| transaction.pending.take(level))
    else {
        return Uncommitted::default();
    };
    // An outer level may have pushed some of these jobs. Others cannot see those, so their scans
    // would raise the floor past them again before this transaction's next claim.
    transaction::borrow(|transaction| {
        for (queue, lane, hints) in pending.hints.lanes() {
            hints.locked.iter().for_each(|span| transaction.own_keys.add(queue, lane, span));
        }
        for (origin, work) in pending.written_down.drain(..) {
            let outer = transaction.pending.levels().find(|&(level, _)| level == origin);
            outer.into_iter().zip([work]).for_each(|((_, it), work)| it.work.unsettled.merge(work));
        }
        transaction.undo_looks(std::mem::take(&mut pending.looked));
        if pending.hints.has_overflowed() {
            transaction.own_keys = OwnKeys::UNKNOWN;
        }
    });
    pending.hints.on_abort(now);
    pending.uncommitted
}

fn take_all() -> Option<Pending> {
    transaction::borrow(|transaction| {
        (transaction.own_keys, transaction.replaced) = (OwnKeys::NONE, IdSet::NONE);
        if !transaction.looks.is_empty() {
            transaction.looks = Looks::NONE;
        }
        transaction.pending.take(1)
    })
}
