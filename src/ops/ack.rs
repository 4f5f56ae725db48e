//! Marking claimed jobs done.

use crate::job::receipt::Receipt;
use crate::job::{Change, Job, lock, plain_ack, write};
use crate::pg::varlena::Json;

/// Returns how many of the receipts held.
pub fn ack(mut receipts: Vec<Receipt>, result: Option<Json>) -> usize {
    receipts.sort_unstable();
    receipts.dedup();
    let given = receipts.len();
    if result.is_none() {
        plain_ack::try_ack(&mut receipts);
    }
    let mut held = given - receipts.len();
    if !receipts.is_empty() {
        let holds = |job: &Job| job.receipt().is_some_and(|it| receipts.binary_search(&it).is_ok());
        let jobs = lock::all(receipts.iter().map(|receipt| receipt.id).collect(), holds);
        held += jobs.len();
        write::each(jobs, &Change::Done { result });
    }
    held
}
