//! What is settled just before a commit: turns in groups, dependencies, signals and unused dedupe keys.
//!
//! A push that parks a job and an ack that looks for a successor cannot see each other while both
//! are open. So each only notes what it touched. At its commit it takes short locks, which it holds
//! until its work is visible, and looks again: whichever comes second sees the other.
//!
//! Nothing here waits for a row, and the work under locks that other queues need is bounded. What is
//! locked by an open transaction, what is over those bounds, and all the work of a prepared
//! transaction, is left in the table `leftover` for a later commit.

use super::groups::{Effort, Groups};
use super::leftovers::{self, When};
use super::{dedupe, dependencies, outside, signals};
use crate::job::{aside, settings};
use crate::pg::{bgworker, extension, rights, xact};
use crate::txn::commit_work::{Adoption, Task, Unsettled};
use crate::txn::{self, Merge, Transaction};

pub fn before_commit() {
    if has_work() && !(txn::with(|txn| txn.work().only_finishes()) && dependencies::lock_if_none())
    {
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
    txn::with(Transaction::end_looks);
    txn::with(|txn| txn.has_work()) && extension::find().is_some()
}

fn settle_as_owner() {
    xact::with_snapshot(|| xact::writable(|| rights::as_settler(settle)));
}

/// Between two calls, or two batches of one: writes down what is too much to keep in memory.
pub fn spill() {
    while let Some(unsettled) = txn::with(Transaction::take_excess) {
        leftovers::leave(&unsettled, When::Now);
    }
}

pub fn settle() {
    dedupe::refile();
    spill();
    let mut work = txn::with(Transaction::take_work);
    if work.arrivals.has_rows() {
        outside::record(&work.arrivals, work.is_put_off);
    } else if let Some(changes_before_call) = work.arrivals.changes_before_call {
        outside::take_over(changes_before_call);
    }
    if work.is_put_off {
        return leftovers::leave(&work.unsettled, When::Now);
    }
    aside::check_constraints_at_once();
    if let Some(adoption) = work.adopts {
        let adopted = leftovers::adopt(adoption);
        work.limit_needed(adopted.has(Task::Pushed));
        work.unsettled.merge(adopted);
    }

    // What needs no lock, or only its own queue's, comes first.
    let mut held_up = Unsettled::default();
    held_up.keys = std::mem::take(&mut work.unsettled.keys);
    held_up.keys.retain(|(queue, key)| !dedupe::forget_if_unused(queue, key));
    leftovers::leave(&std::mem::take(&mut held_up), When::AfterAPause);
    let effort = match work.adopts {
        Some(Adoption::All) => Effort::Unbounded,
        None if bgworker::is_ours() => Effort::NoWait,
        _ => Effort::OneQueue,
    };
    let mut groups = Groups::settle_bulk(&mut work.unsettled, effort);

    let is_bounded = effort != Effort::Unbounded;
    signals::settle(&mut work.unsettled, &mut held_up, is_bounded);
    dependencies::settle(&mut work, &mut held_up, is_bounded);
    groups.settle_few(&mut work.unsettled, &mut held_up);
    // The locks go in one order, so work that a later step made for an earlier one has to wait.
    work.unsettled.merge(txn::with(Transaction::take_work).unsettled);
    let keys = &mut work.unsettled.keys;
    keys.retain(|(queue, key)| !dedupe::forget_if_unused(queue, key));
    leftovers::leave(&work.unsettled, When::Now);
    leftovers::leave(&held_up, When::AfterAPause);
    settings::hold_back_until_commit(&work.newly_limited);
}
