//! What takes several of shared memory's locks, one after the other.

use std::ops::ControlFlow;

use super::databases::LeftoverFloor;
use super::in_doubt::Item;
use super::lane::Lane;
use super::memory::{
    call_worker, each_partition, partitions, with_partition, with_queue, with_server, with_tallies,
    with_tally, with_timer_floors,
};
use super::queue_key::{Installation, QueueKey};
use super::registry::LanePlace;
use crate::pg::xact::Xid;
use crate::time::Time;

/// For when jobs may lie anywhere: claims and commits find the floors anew in the indexes.
pub fn forget_floors(installation: Installation) {
    with_timer_floors(|floors| floors.forget(installation));
    with_server(|server| {
        let database = server.databases.get(installation.database);
        database.map(|it| (it.leftovers, it.throttle.history_from) = (LeftoverFloor::UNKNOWN, None))
    });
    each_partition(|partition| {
        partition.group_floors.forget(installation);
        partition.slot_floors.forget(installation);
    });
    forget_queues(installation, |_| true);
}

/// The same for what is known of the queues with certain hashes, but for their groups.
pub fn forget_queues(installation: Installation, is_affected: impl Fn(u64) -> bool) {
    with_tallies(|tallies| tallies.remove_where(|it| it == installation));
    each_partition(|partition| partition.registry.forget(installation, &is_affected));
}

/// Has the queue's tally, if it has one, counted again by this time.
pub fn recount_at(queue: &QueueKey, time: Time) {
    if with_tally(queue.hash(), |tallies| tallies.recount_at(queue, time)) == Some(true) {
        call_worker(queue.installation.database, time);
    }
}

pub fn remove_databases(is_gone: impl Fn(u32) -> bool) {
    each_partition(|partition| partition.registry.censuses.remove_where(&is_gone));
    with_tallies(|tallies| tallies.remove_where(|installation| is_gone(installation.database)));
    with_server(|server| server.databases.remove_where(|database| is_gone(database.oid)));
}

pub fn add_in_doubt(xid: Xid, queue: &QueueKey, item: Item) {
    if with_server(|server| server.in_doubt.add(xid, queue, item)) == Some(false) {
        with_queue(queue, |partition| partition.registry.censuses.void(queue.installation));
    }
}

/// Visits the lanes of an installation that have unindexed leases, and come `after` a place.
/// Returns whether the partitions that it went through know of all their leases.
pub fn visit_leases(
    installation: Installation,
    after: LanePlace,
    mut visit: impl FnMut(&QueueKey, LanePlace, &Lane) -> ControlFlow<()>,
) -> bool {
    let mut is_complete = !partitions().is_empty();
    _ = partitions().skip(after.partition).try_for_each(|number| {
        let after = if number == after.partition { after } else { LanePlace::start_of(number) };
        let flow = with_partition(number, |partition| {
            is_complete &= partition.registry.censuses.is_complete(installation);
            partition.registry.visit_leases(installation, after, &mut visit)
        });
        flow.unwrap_or(ControlFlow::Break(()))
    });
    is_complete
}
