//! Marking claimed jobs done.

use std::num::NonZero;

use crate::job::receipt::Receipt;
use crate::job::{Change, Job, lock, plain_ack, write};
use crate::pg::varlena::Json;
use crate::pg::xact;

/// Returns how many of the receipts held.
pub fn ack(receipts: Vec<Receipt>, result: Option<Json>) -> usize {
    match result {
        None => without_result(receipts, |rest| by_general_path(rest, None)),
        Some(_) => by_general_path(&in_order(receipts), result),
    }
}

/// The same for a caller that goes on to sleep if none holds, and must then hold no lock.
pub fn ack_before_waiting(receipts: Vec<Receipt>) -> usize {
    let attempt = |rest: &[Receipt]| NonZero::new(by_general_path(rest, None)).ok_or(());
    without_result(receipts, |rest| xact::tentatively(|| attempt(rest)).map_or(0, NonZero::get))
}

fn in_order(mut receipts: Vec<Receipt>) -> Vec<Receipt> {
    receipts.sort_unstable();
    receipts.dedup();
    receipts
}

fn without_result(receipts: Vec<Receipt>, general: impl FnOnce(&[Receipt]) -> usize) -> usize {
    if receipts.is_empty() {
        return 0;
    }
    match plain_ack::try_ack(&in_order(receipts)) {
        (held, []) => held,
        (held, rest) => held + general(rest),
    }
}

fn by_general_path(receipts: &[Receipt], result: Option<Json>) -> usize {
    let holds = |job: &Job| job.receipt().is_some_and(|it| receipts.binary_search(&it).is_ok());
    let jobs = lock::all(receipts.iter().map(|receipt| receipt.id).collect(), holds);
    let held = jobs.len();
    write::each(jobs, &Change::Done { result });
    held
}
