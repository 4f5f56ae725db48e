//! The ack of jobs that leave nothing behind: one DELETE, with no lock taken first.
//!
//! If the DELETE fails, the abort does not know which jobs it had locked. That matters only for a
//! job that could be claimed meanwhile, so a claim that finds one locked keeps it published. Should a
//! floor pass it all the same, the worker finds it within seconds.

use super::effects::{self, Acked};
use super::lock::LockedJob;
use super::receipt::Receipt;
use super::row::Job;
use super::settings;
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::txn;
use crate::txn::id_set::as_run;

/// The ids `$1` are sorted, so `width_bucket` finds a job's place among them and so its token. If
/// any job is to be kept, none is deleted here: the general path then locks all of them in id
/// order, which keeps two batches from deadlocking.
const IF_RECEIPTS_HOLD: &str = "
    AND token = ($2)[width_bucket(id, $1)]
    AND ($3 = '{}' OR NOT EXISTS (SELECT FROM queue_ext.job WHERE id = ANY ($1) AND queue = ANY ($3)))";

statements! {
    DELETE_ONE = "DELETE FROM queue_ext.job WHERE id = $1 AND token = $2 AND queue <> ALL ($3)",
        "RETURNING", Acked::columns();
    DELETE_MANY = "DELETE FROM queue_ext.job WHERE id = ANY ($1)", IF_RECEIPTS_HOLD,
        "RETURNING", Acked::columns();
    /// For consecutive ids: one descent of the index instead of one for each.
    DELETE_RUN = "DELETE FROM queue_ext.job WHERE id BETWEEN ($1)[1] AND ($1)[cardinality($1)]",
        IF_RECEIPTS_HOLD, "RETURNING", Acked::columns();
}

/// If all the sorted `receipts` say that their ack only deletes, acks their jobs. It leaves the
/// receipts that it did not use.
pub fn try_ack(receipts: &mut Vec<Receipt>) {
    let is_plain = receipts.iter().all(|receipt| receipt.ack_only_deletes())
        && receipts.is_sorted_by(|a, b| a.id < b.id);
    // A receipt knows only the settings at its claim.
    let keeping = settings::queues_keeping_done_jobs();
    if !is_plain || keeping.len() > settings::MOST_KEEPING_QUEUES {
        return;
    }
    let mut deleted = Vec::with_capacity(receipts.len());
    let note = |row: &Row| {
        let job = Acked::read(row);
        let token = receipts[receipts.partition_point(|it| it.id < job.id)].token;
        txn::with(|txn| effects::of_plain_ack(txn, &job, token));
        deleted.push(job.id);
    };
    match receipts[..] {
        [] => 0,
        [Receipt { id, token }] => DELETE_ONE.each(Latest, &[&id, &token, &*keeping], note),
        _ => {
            let (ids, tokens): (Vec<i64>, Vec<i64>) =
                receipts.iter().map(|receipt| (receipt.id, receipt.token)).unzip();
            let delete = if as_run(&ids).is_some() { &DELETE_RUN } else { &DELETE_MANY };
            delete.each(Latest, &[&ids, &tokens, &*keeping], note)
        }
    };
    deleted.sort_unstable();
    receipts.retain(|receipt| deleted.binary_search(&receipt.id).is_err());
    // A DELETE that waited for another transaction keeps the row locked even if it no longer
    // matches, and claims pass such a job over like any other locked one.
    for job in receipts.iter().filter_map(|receipt| Job::find(receipt.id)) {
        drop(LockedJob::new(job));
    }
}
