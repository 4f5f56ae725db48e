//! Marking claimed jobs done.

use crate::job::receipt::Receipt;
use crate::job::{Change, Job, lock, plain_ack, write};
use crate::pg::varlena::Json;

/// Returns how many of the receipts held.
pub fn ack(mut receipts: Vec<Receipt>, result: Option<Json>) -> usize {
    receipts.sort_unstable();
    receipts.dedup();
    let (held, rest) = match result {
        None if !receipts.is_empty() => plain_ack::try_ack(&receipts),
        _ => (0, &receipts[..]),
    };
    held + by_general_path(rest, result)
}

fn by_general_path(receipts: &[Receipt], result: Option<Json>) -> usize {
    if receipts.is_empty() {
        return 0;
    }
    let holds = |job: &Job| job.receipt().is_some_and(|it| receipts.binary_search(&it).is_ok());
    let jobs = lock::all(receipts.iter().map(|receipt| receipt.id).collect(), holds);
    let held = jobs.len();
    write::each(jobs, &Change::Done { result });
    held
}
