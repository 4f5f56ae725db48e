//! What becomes of the pending value when a transaction or a savepoint ends.
//!
//! These run in PostgreSQL's callbacks, where the outcome is already visible to others and no SQL
//! or error is allowed.

use super::transaction::{self, Pending, Uncommitted};
use super::{scan, wait};
use crate::pg::clock::now;
use crate::pg::xact::Xid;
use crate::shared;

pub fn commit() {
    if let Some(pending) = take_all() {
        let now = now();
        shared::with(|memory| pending.hints.on_commit(memory, now));
    }
}

/// Returns what this connection saw, and no longer will.
pub fn prepare(xid: Xid) -> Uncommitted {
    take_all().map_or_else(Uncommitted::default, |pending| {
        shared::with(|memory| pending.hints.on_prepare(memory, xid));
        pending.uncommitted
    })
}

/// Returns what was undone.
pub fn abort() -> Uncommitted {
    let undone = roll_back(1);
    take_all();
    // A FATAL error does not unwind, so the wait's own `drop` has not run.
    wait::leave();
    undone
}

pub fn release(level: u32) {
    transaction::borrow(|transaction| transaction.pending.release(level));
}

/// Returns what was undone.
pub fn roll_back(level: u32) -> Uncommitted {
    scan::abandon();
    if let Some(installation) = transaction::borrow(|transaction| transaction.unnoted_locks.take())
    {
        shared::with(|memory| memory.registry.forget(installation));
    }
    let Some(pending) = transaction::borrow(|transaction| transaction.pending.take(level)) else {
        return Uncommitted::default();
    };
    // An outer level may have pushed some of these jobs. Others cannot see those, so their scans
    // would raise the floor past them again before this transaction's next claim.
    transaction::borrow(|transaction| {
        for (queue, lane, span) in pending.hints.locked() {
            transaction.add_own_key(queue, lane, span.first);
        }
    });
    let now = now();
    shared::with(|memory| pending.hints.on_abort(memory, now));
    pending.uncommitted
}

fn take_all() -> Option<Pending> {
    transaction::borrow(|transaction| {
        transaction.own_keys.clear();
        transaction.pending.take(1)
    })
}
