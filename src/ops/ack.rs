//! Marking claimed jobs done.

use crate::job::receipt::Receipt;
use crate::job::{Change, Job, lock, plain_ack, write};
use crate::pg::varlena::Json;
use crate::pg::xact;
use crate::scope::Scope;

/// Returns how many of the receipts held.
pub fn ack(receipts: Vec<Receipt>, result: Option<Json>, scope: &Scope) -> usize {
    let receipts = in_order(receipts);
    let plain = if result.is_none() { plain_ack::try_ack(&receipts, scope) } else { None };
    let (held, rest) = plain.unwrap_or((0, &receipts));
    held + by_general_path(rest, result, scope)
}

/// The same for a caller that would go on to sleep. `None` if it may: no receipt held, and no lock
/// is left.
pub fn ack_before_waiting(receipts: Vec<Receipt>, scope: &Scope) -> Option<usize> {
    let receipts = in_order(receipts);
    match plain_ack::try_ack(&receipts, scope) {
        Some((0, [])) => None,
        Some((held, rest)) => Some(held + by_general_path(rest, None, scope)),
        None => {
            let attempt =
                || Some(by_general_path(&receipts, None, scope)).filter(|&it| it > 0).ok_or(());
            xact::tentatively(attempt).ok()
        }
    }
}

fn in_order(mut receipts: Vec<Receipt>) -> Vec<Receipt> {
    receipts.sort_unstable();
    receipts.dedup();
    receipts
}

fn by_general_path(receipts: &[Receipt], result: Option<Json>, scope: &Scope) -> usize {
    if receipts.is_empty() {
        return 0;
    }
    let holds = |job: &Job| job.is_held_by_any(receipts, scope);
    let jobs = lock::all(receipts.iter().map(|receipt| receipt.id).collect(), holds);
    let held = jobs.len();
    write::each(jobs, &Change::Done { result });
    held
}
