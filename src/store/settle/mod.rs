//! What is settled just before a commit: turns in groups, dependencies, and unused dedupe keys.
//!
//! A push that parks a job and an ack that looks for a successor cannot see each other while both
//! are open. So each only notes what it touched. At its commit it takes short locks, which it holds
//! until its work is visible, and looks again: whichever comes second sees the other.
//!
//! Nothing here waits for a row. What is locked by an open transaction, and all the work of a
//! prepared one, is left in the table `leftover` for a later commit.

pub mod dependencies;
pub mod groups;
pub mod leftovers;
pub mod todo;

use std::cell::Cell;

use super::{admission, dedupe, tables};
use crate::pg::lock::Mode;
use crate::pg::{catalog, xact};
use todo::Todo;

thread_local! {
    static IS_PREPARING: Cell<bool> = const { Cell::new(false) };
}

pub fn before_commit() {
    if todo::peek(Todo::is_empty) || tables::find().is_none() {
        todo::take();
        return;
    }
    // Held until every connection has heard of the limit, so that no claim slips by without a slot.
    for queue in todo::peek(|todo| todo.newly_limited.clone()) {
        admission::gate(&queue, Mode::Exclusive).acquire();
    }
    if todo::peek(Todo::only_finishes) && dependencies::lock_and_find_none() {
        todo::take();
    } else {
        run_as_owner(false);
    }
}

pub fn before_prepare() {
    if !todo::peek(Todo::is_empty) && tables::find().is_some() {
        run_as_owner(true);
    }
    todo::take();
}

/// By now the caller's own rights and search path apply again, so go through a SECURITY DEFINER function.
fn run_as_owner(is_preparing: bool) {
    IS_PREPARING.set(is_preparing);
    xact::with_snapshot(|| xact::writable(|| catalog::call_private(c"settle")));
}

/// The body of `queue_ext.settle()`.
pub fn settle() {
    let mut todo = todo::take();
    if IS_PREPARING.get() {
        return leftovers::leave(&todo);
    }
    if todo.adopts_leftovers {
        leftovers::adopt(&mut todo);
    }
    let mut left = Todo::default();
    dependencies::settle(&mut todo, &mut left);
    groups::settle(&mut todo, &mut left);
    left.keys = todo
        .keys
        .into_iter()
        .filter(|(queue, key)| !dedupe::forget_if_unused(queue, key))
        .collect();
    leftovers::leave(&left);
}
