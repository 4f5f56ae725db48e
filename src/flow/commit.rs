//! What is settled just before a commit: turns in groups, dependencies, and unused dedupe keys.
//!
//! A push that parks a job and an ack that looks for a successor cannot see each other while both
//! are open. So each only notes what it touched. At its commit it takes short locks, which it holds
//! until its work is visible, and looks again: whichever comes second sees the other.
//!
//! Nothing here waits for a row. What is locked by an open transaction, and all the work of a
//! prepared one, is left in the table `leftover` for a later commit.

use super::{dedupe, dependencies, groups, leftovers, locks, outside};
use crate::job::aside;
use crate::pg::lock::Mode;
use crate::pg::{extension, xact};
use crate::txn::commit_work::CommitWork;
use crate::txn::{self, Merge, Transaction};

pub fn before_commit() {
    if !has_work() {
        return;
    }
    let (newly_limited, only_finishes) =
        txn::with(|txn| (txn.work().newly_limited.clone(), txn.work().only_finishes()));
    // Held until every connection has heard of the limit, so that no claim slips by without a slot.
    newly_limited.iter().for_each(|queue| locks::claim(queue, Mode::Exclusive).acquire());
    if !(only_finishes && dependencies::lock_and_find_none()) {
        settle_as_owner();
    }
}

/// A prepared transaction would hold the locks for as long as it waits, so it settles nothing.
pub fn before_prepare() {
    if has_work() {
        txn::with(|txn| txn.work().is_put_off = true);
        settle_as_owner();
    }
}

/// The transaction may have dropped the extension after using it.
fn has_work() -> bool {
    txn::with(|txn| txn.has_work()) && extension::find().is_some()
}

/// By now the caller's own rights and search path apply again, so go through a SECURITY DEFINER function.
fn settle_as_owner() {
    xact::with_snapshot(|| xact::writable(|| extension::call_private(c"settle")));
}

/// The body of `queue_ext.settle()`.
pub fn settle() {
    let mut work = txn::with(Transaction::take_work);
    if work.arrivals.has_rows() {
        outside::record(&work.arrivals, work.is_put_off);
    } else if let Some(changes_before_call) = work.arrivals.changes_before_call {
        outside::take_over(changes_before_call);
    }
    if work.is_put_off {
        return leftovers::leave(&work);
    }
    aside::check_constraints_at_once();
    if work.leftovers_to_adopt > 0 {
        leftovers::adopt(&mut work);
    }
    let mut left = CommitWork::default();
    dependencies::settle(&mut work, &mut left);
    groups::settle(&mut work, &mut left);
    left.keys = work.keys;
    left.keys.retain(|(queue, key)| !dedupe::forget_if_unused(queue, key));
    // The locks go in one order, so work that a later step made for an earlier one has to wait.
    left.merge(txn::with(Transaction::take_work));
    leftovers::leave(&left);
}
