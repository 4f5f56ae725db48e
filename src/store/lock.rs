//! Locking jobs. Whoever locks one must then replace, finish or remove it, or call `note_placed`.

use std::ops::ControlFlow::Continue;

use super::job::{Job, columns};
use super::tables;
use crate::pg::lock::RowLocker;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::receipt::Receipt;
use crate::shared::news;

// The index returns the rows in id order, so batches cannot deadlock with each other.
statements! {
    FIND = "SELECT", columns!(), "FROM queue_ext.job WHERE id = ANY ($1)";
    WAIT = "SELECT", columns!(), "FROM queue_ext.job WHERE id = ANY ($1) FOR NO KEY UPDATE";
}

/// The kinds of [`crate::pg::lock::Lock`], in the order in which a commit takes them.
#[repr(u8)]
pub enum Kind {
    Gate,
    Finishing,
    Edges,
    Stripe,
    EarlyTurn,
}

/// Locks the version of a job that was just read, unless another transaction holds or has changed it.
pub fn try_lock(job: &Job) -> bool {
    RowLocker::with(tables::get().job, |locker| locker.try_lock(job.tid).then(|| job.note_held()))
        .is_some()
}

/// Those of the jobs that are `wanted` and could be locked at once, and the ids of the other wanted ones.
pub fn available(ids: Vec<i64>, wanted: impl Fn(&Job) -> bool) -> (Vec<Job>, Vec<i64>) {
    lock_until(ids, wanted, false)
}

/// Locks those of the jobs that are `wanted`, and waits for other transactions as UPDATE would.
pub fn all(ids: Vec<i64>, wanted: impl Fn(&Job) -> bool) -> Vec<Job> {
    let (mut locked, contended) = lock_until(ids, &wanted, true);
    if !contended.is_empty() {
        news::while_locking(tables::get().home, || {
            for job in WAIT.all(Latest, &[&contended], Job::read) {
                job.note_held();
                if wanted(&job) { locked.push(job) } else { job.note_placed() }
            }
        });
    }
    locked
}

pub fn one(id: i64, wanted: impl Fn(&Job) -> bool) -> Option<Job> {
    all(vec![id], wanted).pop()
}

/// The job, if the receipt holds.
pub fn by_receipt(receipt: Receipt) -> Option<Job> {
    one(receipt.id, |job| job.receipt() == Some(receipt))
}

fn lock_until(
    ids: Vec<i64>,
    wanted: impl Fn(&Job) -> bool,
    keep_order: bool,
) -> (Vec<Job>, Vec<i64>) {
    let (mut locked, mut contended) = (Vec::new(), Vec::new());
    FIND.scan(Latest, &[&ids], |row| {
        let job = Job::read(row);
        if wanted(&job) {
            let may_try = !keep_order || contended.is_empty();
            if may_try && try_lock(&job) { locked.push(job) } else { contended.push(job.id) }
        }
        Continue(())
    });
    (locked, contended)
}
