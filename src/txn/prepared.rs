//! The end of a prepared transaction. COMMIT PREPARED runs no callback of ours, so its hints wait
//! in shared memory, and every claim and the launcher look whether it has ended.

use crate::pg::clock::now;
use crate::pg::xact::Xid;
use crate::shared;
use crate::shared::in_doubt::Item;
use crate::shared::lane::UnindexedLeases;

/// Passes on the hints of the prepared transactions that have ended. Returns whether others are
/// still in doubt.
pub fn resolve() -> bool {
    let mut xids = shared::with(|memory| memory.in_doubt.transactions()).unwrap_or_default();
    xids.retain(|&xid| xid.committed().map(|committed| pass_on(xid, committed)).is_none());
    !xids.is_empty()
}

fn pass_on(xid: Xid, committed: bool) {
    let now = now();
    shared::with(|memory| {
        for (queue, item) in memory.in_doubt.take(xid) {
            match item {
                Item::Keys(lane, span) => memory.registry.publish(&queue, lane, span, now),
                Item::Leases(lane, span, until) => {
                    let mut leases = UnindexedLeases::NONE;
                    leases.add(span, until);
                    memory.add_leases(&queue, lane, &leases, now);
                }
                Item::Counts(counts) if committed => memory.registry.count(&queue, counts, now),
                Item::Counts(_) => {}
            }
            memory.recount_at(&queue, now);
            memory.wake_for_jobs(&queue, 1, now);
            memory.databases.call_worker(queue.installation.database, now);
        }
    });
}
