//! The end of a prepared transaction. COMMIT PREPARED runs no callback of ours, so its hints wait
//! in shared memory, and every claim and the launcher look whether it has ended.

use crate::pg::clock::now;
use crate::pg::xact::Xid;
use crate::shared::history::Timings;
use crate::shared::in_doubt::{InDoubt, Item};
use crate::shared::lane::UnindexedLeases;
use crate::{config, shared};

/// Passes on the hints of the prepared transactions that have ended. Returns whether others are
/// still in doubt.
pub fn resolve() -> bool {
    if !shared::glance().is_some_and(|glance| glance.has_any_in_doubt) {
        return false;
    }
    let mut xids = shared::read_in_doubt(InDoubt::transactions).unwrap_or_default();
    xids.retain(|&xid| xid.committed().map(|committed| pass_on(xid, committed)).is_none());
    !xids.is_empty()
}

/// The entries stay until the lanes know, so whoever comes meanwhile tells them too, and does not
/// scan too soon. Only the one who removes them adds the counts.
fn pass_on(xid: Xid, committed: bool) {
    let (items, now) = (shared::read_in_doubt(|it| it.items(xid)).unwrap_or_default(), now());
    shared::make_room(items.len());
    for (queue, item) in &items {
        shared::recount_at(queue, now);
        shared::with_queue(queue, |partition| {
            match *item {
                Item::Keys(lane, span) => partition.registry.publish(queue, lane, span, now),
                Item::Leases(lane, span, until) => {
                    let mut leases = UnindexedLeases::NONE;
                    leases.add(span, until);
                    partition.add_leases(queue, lane, &leases, now);
                }
                Item::Counts(_) => {}
            }
            partition.wake_for_jobs(queue, 1, now);
        });
        shared::call_worker(queue.installation.database, now);
    }
    if shared::with_server(|server| server.in_doubt.remove(xid)) == Some(true) && committed {
        // Its timings were not kept, since they could take the room of keys.
        let timings = config::keeps_history().then(Timings::default);
        for (queue, item) in &items {
            if let Item::Counts(counts) = *item {
                shared::with_queue(queue, |it| it.count(queue, counts, timings.as_ref(), now));
            }
        }
    }
}
