//! Marking claimed jobs done. For a plain job that is one DELETE.

use super::finish::{self, Ending};
use super::job::{Job, columns};
use super::{lock, remove, settings, tables};
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::value::Json;
use crate::receipt::Receipt;
use crate::shared::news;

/// The ids `$1` are sorted, so `width_bucket` finds a job's place among them. If any job is to be
/// kept, none is deleted here: all are then locked in one pass, and so in order.
macro_rules! matching_receipts {
    () => {
        concat!(
            " AND token = ($2)[width_bucket(id, $1)]
              AND ($3 = '{}' OR NOT EXISTS (SELECT FROM queue_ext.job WHERE id = ANY ($1) AND queue = ANY ($3)))
            RETURNING",
            columns!()
        )
    };
}

statements! {
    DELETE_ONE = "
        DELETE FROM queue_ext.job WHERE id = $1 AND token = $2 AND queue <> ALL ($3)
        RETURNING", columns!();
    DELETE_MANY = "DELETE FROM queue_ext.job WHERE id = ANY ($1)", matching_receipts!();
    /// For consecutive ids: one descent of the index instead of one for each.
    DELETE_RUN = "
        DELETE FROM queue_ext.job WHERE id BETWEEN ($1)[1] AND ($1)[cardinality($1)]",
        matching_receipts!();
}

/// Returns how many of the receipts held.
pub fn ack(mut receipts: Vec<Receipt>, result: Option<Json>) -> usize {
    receipts.sort_unstable();
    receipts.dedup();
    let given = receipts.len();
    if result.is_none() {
        delete_plain(&mut receipts);
    }
    let deleted = given - receipts.len();
    if receipts.is_empty() {
        return deleted;
    }
    let holds =
        |job: &Job| job.receipt().is_some_and(|receipt| receipts.binary_search(&receipt).is_ok());
    let jobs = lock::all(receipts.iter().map(|receipt| receipt.id).collect(), holds);
    finish::finish(&jobs, &Ending::Done(result));
    deleted + jobs.len()
}

/// If all the receipts are of plain jobs, deletes those and leaves the receipts that found none.
fn delete_plain(receipts: &mut Vec<Receipt>) {
    let is_plain = receipts.iter().all(|receipt| receipt.ack_only_deletes())
        && receipts.is_sorted_by(|a, b| a.id < b.id);
    // Settings may have changed since the claim.
    let Some(keepers) = settings::keepers().filter(|_| is_plain) else {
        return;
    };
    news::while_locking(tables::get().home, || {
        let mut deleted = Vec::with_capacity(receipts.len());
        let note = |row: &Row| {
            let job = Job::read(row);
            job.note_held();
            finish::note_ended(&job, &Ending::Done(None));
            remove::note_removed(&job);
            deleted.push(job.id);
        };
        match receipts[..] {
            [] => 0,
            [Receipt { id, token }] => DELETE_ONE.each(Latest, &[&id, &token, &*keepers], note),
            _ => {
                let (ids, tokens): (Vec<i64>, Vec<i64>) =
                    receipts.iter().map(|it| (it.id, it.token)).unzip();
                let is_run = ids.windows(2).all(|pair| pair[0] + 1 == pair[1]);
                let delete = if is_run { &DELETE_RUN } else { &DELETE_MANY };
                delete.each(Latest, &[&ids, &tokens, &*keepers], note)
            }
        };
        deleted.sort_unstable();
        receipts.retain(|receipt| deleted.binary_search(&receipt.id).is_err());
        // A DELETE that waited for another transaction keeps the row locked even if it no longer matches.
        for job in receipts.iter().filter_map(|receipt| Job::find(receipt.id)) {
            job.note_held();
            job.note_placed();
        }
    });
}
