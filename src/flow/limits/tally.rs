//! A claim's dealings with its queue's tally, which `shared/tallies.rs` explains.

use crate::job::receipt::Receipt;
use crate::pg::clock;
use crate::shared::queue_key::QueueKey;
use crate::shared::tallies::{Claim, Count, MadeFor, worker_number};
use crate::text::Text;
use crate::time::Time;
use crate::{shared, txn};

/// A queue gets a tally when a claim has to read more slots than this, and keeps it down to half.
pub(super) const MANY_SLOTS: usize = 64;

/// `None` if the queue has no tally that this transaction can go by.
pub(super) fn count(queue: &QueueKey, made_for: MadeFor, worker: &Text) -> Option<Count> {
    let (ended, is_all) = txn::with(|txn| txn.ended_claims(queue));
    let count = shared::with_tally(queue.hash(), |tallies| {
        tallies.count(queue, made_for, worker_number(worker), &ended)
    })??;
    Some(Count { recount_at: if is_all { count.recount_at } else { Time::DAWN }, ..count })
}

pub(super) fn ask_if_many(queue: &QueueKey, slots: usize) {
    if slots > MANY_SLOTS && shared::with_tallies(|tallies| tallies.ask_for(queue)) == Some(true) {
        shared::call_worker(queue.installation.database, clock::now());
    }
}

pub(super) fn take(
    queue: &QueueKey,
    made_for: MadeFor,
    worker: &Text,
    receipts: &[Receipt],
    until: Time,
) {
    let claims: Vec<Claim> = receipts.iter().map(|it| (it.id, it.token)).collect();
    shared::with_tally(queue.hash(), |tallies| {
        tallies.take(queue, made_for, worker_number(worker), &claims, until)
    });
}
