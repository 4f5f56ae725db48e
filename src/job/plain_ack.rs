//! The ack of jobs that leave nothing behind. It finds each by its id and deletes it at once, with
//! no statement and no lock taken first.

use std::ops::ControlFlow::{self, Break, Continue};

use super::change::Change;
use super::receipt::Receipt;
use super::row::{COLUMNS, Job};
use super::{effects, settings};
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::table::{Direct, OpenTable, Tuple};
use crate::txn;

const DONE: Change = Change::Done { result: None };

/// Returns how many of the sorted `receipts` held, and those that it has left to the general path.
/// `None` if the table is not as it was installed. If all are stale, it leaves no lock behind.
///
/// It stops at the first job that is to be kept, sends a reply or would make it wait. So all jobs are
/// still locked in id order, which keeps two batches from deadlocking.
pub fn try_ack(receipts: &[Receipt]) -> Option<(usize, &[Receipt])> {
    if receipts.is_empty() {
        return Some((0, receipts));
    }
    let (mut acked, now) = (0, clock::now());
    let mut ack = |direct: Direct, tuple: &Tuple| -> ControlFlow<i64> {
        let job = tuple.read(&COLUMNS, Job::read);
        if job.receipt().is_none_or(|it| receipts.binary_search(&it).is_err()) {
            return Continue(());
        }
        if job.reply_to.is_some() || DONE.apply(&job, &settings::of(&job.queue), now).is_some() {
            return Break(job.id);
        }
        txn::with(|txn| effects::of_lock(txn, &job));
        if !direct.try_delete(tuple) {
            return Break(job.id);
        }
        txn::with(|txn| effects::of_change(txn, &job, &DONE, None));
        acked += 1;
        Continue(())
    };
    // One descent of the index serves consecutive ids.
    let runs =
        receipts.chunk_by(|a, b| b.id - a.id <= 1).map(|run| run[0].id..=run[run.len() - 1].id);
    let flow = OpenTable::with(Table::Job, |table| {
        table.direct().and_then(|direct| direct.find(runs, |tuple| ack(direct, tuple)))
    })?;
    let dealt_with = match flow {
        Break(id) => receipts.partition_point(|receipt| receipt.id < id),
        Continue(()) => receipts.len(),
    };
    Some((acked, &receipts[dealt_with..]))
}
