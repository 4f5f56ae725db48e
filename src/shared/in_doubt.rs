//! The news of prepared transactions. COMMIT PREPARED runs no callback of ours, so the news waits
//! here until a claim or the launcher sees that the transaction has ended. What does not fit, or
//! was lost in a restart, is found by the worker's sweep.

use super::counts::Counts;
use super::lane::{LaneId, Span};
use super::list::List;
use super::queue_key::{Home, QueueKey};
use crate::pg::clock::now;
use crate::pg::xact::Xid;
use crate::text::InlineText;

pub const SLOTS: usize = 2048;

#[derive(Clone, Copy)]
pub struct Entry {
    xid: Xid,
    home: Home,
    queue: InlineText,
    item: Item,
}

#[derive(Clone, Copy)]
pub enum Item {
    /// To be published whichever way the transaction ends.
    Keys(LaneId, Span),
    Counts(Counts),
}

pub struct InDoubt(List<Entry>);

impl InDoubt {
    pub fn new(slots: &'static mut [Option<Entry>]) -> Self {
        Self(List::new(slots))
    }

    pub fn add(&mut self, xid: Xid, queue: &QueueKey, item: Item) {
        self.0.push(Entry { xid, home: queue.home, queue: InlineText::new(&queue.name), item });
    }
}

/// Announces the prepared transactions that have ended. Returns whether others are still in doubt.
pub fn resolve_prepared() -> bool {
    let mut xids: Vec<Xid> =
        super::with(|memory| memory.in_doubt.0.iter().map(|entry| entry.xid).collect())
            .unwrap_or_default();
    xids.dedup();
    xids.retain(|&xid| xid.committed().map(|committed| announce(xid, committed)).is_none());
    !xids.is_empty()
}

fn announce(xid: Xid, committed: bool) {
    let now = now();
    super::with(|memory| {
        let entries: Vec<Entry> =
            memory.in_doubt.0.iter().filter(|entry| entry.xid == xid).copied().collect();
        memory.in_doubt.0.remove_where(|entry| entry.xid == xid);
        for entry in entries {
            let queue = QueueKey::new(entry.home, entry.queue.as_bytes().into());
            match entry.item {
                Item::Keys(lane, span) => memory.board.publish(&queue, lane, span, now),
                Item::Counts(counts) if committed => memory.board.count(&queue, counts, now),
                Item::Counts(_) => {}
            }
            memory.ring(&queue, 1, now);
            memory.databases.call_worker(entry.home.database, now);
        }
    });
}
