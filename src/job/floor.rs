//! Raising a lane's floor without claiming anything.
//!
//! A claim's scan learns nothing while it passes dead index entries, so it can neither stop among
//! them nor keep its place. This walk sees each of them, and goes by how each row stands at that
//! moment and not by a snapshot, so it also serves a transaction under REPEATABLE READ.

use std::ops::ControlFlow::{self, Break, Continue};

use super::lane_sql::span_scan;
use super::shelf::Shelf;
use crate::pg::extension::Table;
use crate::pg::record::record;
use crate::pg::spi::Snapshot::WithDead;
use crate::pg::table::{OpenTable, RowId, Version};
use crate::shared::lane::{Key, LaneId, Route, Span, UnindexedLeases};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::Point;
use crate::time::Time;
use crate::txn::scan;

record! {
    struct Entry {
        due_at: Time,
        id: i64,
        row_id: RowId = "tableoid, ctid",
        shelf: Shelf,
        lease_until: Option<Time>,
    }
}

span_scan!(ENTRIES = Entry::columns(), "true");

/// How many entries a walk passes before it tells the lane how far it has come.
pub const STEP: usize = 1000;

/// Where a walk ended.
pub struct Reached {
    /// No job below this can be claimed, but for those that an open transaction will publish.
    pub key: Key,
    /// Whether it stopped only because it had passed enough.
    pub is_cut_short: bool,
}

/// Walks to the first job that is free and not running, and adds those that are to `running`.
pub fn walk(
    lane: (&QueueKey, LaneId),
    route: Route,
    mut most_passed: usize,
    running: &mut UnindexedLeases,
    now: Time,
) -> Reached {
    let mut examine = |entry: Entry, table: &OpenTable| {
        let key = Key { at: entry.due_at, id: entry.id };
        let lease_end = entry.lease_until.filter(|&it| it > now && entry.shelf == Shelf::Queued);
        match (table.version(entry.row_id), lease_end) {
            (Version::Free, None) => return Break(Reached { key, is_cut_short: false }),
            _ if most_passed == 0 => return Break(Reached { key, is_cut_short: true }),
            (Version::Free | Version::Held, Some(until)) => running.add(Span::of(key), until),
            _ => {}
        }
        // A job that is written again and again has many versions at one key.
        most_passed -= usize::from(key > route.floor());
        Continue(())
    };
    let mut reached = Continue(());
    _ = OpenTable::with(Table::Job, |table| {
        route.iter().try_for_each(|span| {
            ENTRIES.scan(WithDead, lane, span, |row| {
                reached = examine(Entry::read(row), table);
                as_plain(&reached)
            });
            as_plain(&reached)
        })
    });
    reached.break_value().unwrap_or(Reached { key: Key::END, is_cut_short: false })
}

fn as_plain<T>(flow: &ControlFlow<T>) -> ControlFlow<()> {
    if flow.is_break() { Break(()) } else { Continue(()) }
}

/// Raises the floor by one step, unless another scan has the ticket. Returns whether to go on.
pub fn raise(queue: &QueueKey, lane: LaneId, now: Time) -> bool {
    let start = scan::begin(queue, lane, true, now);
    let mut running = UnindexedLeases::NONE;
    let reached = match start.route.filter(|_| start.has_ticket) {
        Some(route) => walk((queue, lane), route, STEP, &mut running, now),
        None => Reached { key: Key::START, is_cut_short: false },
    };
    scan::end(reached.key, reached.is_cut_short, &running, now);
    reached.is_cut_short
}
