//! The hints of prepared transactions, which wait here until someone sees that the transaction
//! has ended. What does not fit, or is lost in a restart, is found by the worker's sweep.

use super::counts::Counts;
use super::inline_text::InlineText;
use super::lane::{LaneId, Span};
use super::list::List;
use super::queue_key::{Installation, QueueKey};
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;
use crate::pg::xact::Xid;
use crate::time::Time;

pub const SLOTS: usize = 2048;

#[derive(Clone, Copy)]
pub struct Entry {
    xid: Xid,
    installation: Installation,
    queue: InlineText,
    item: Item,
}

#[derive(Clone, Copy)]
pub enum Item {
    /// To be published whichever way the transaction ends.
    Keys(LaneId, Span),
    /// Likewise, with when the first of them ends.
    Leases(LaneId, Span, Time),
    /// To be added if it commits.
    Counts(Counts),
}

pub struct InDoubt(List<Entry>);

shareable!(Entry { xid, installation, queue, item });
shareable!(enum Item: Keys(lane, span) | Leases(lane, span, until) | Counts(counts));
shareable!(InDoubt(entries));

impl InDoubt {
    pub fn new(slots: SharedArray<Option<Entry>>) -> Self {
        Self(List::new(slots))
    }

    /// False if there is no room.
    pub fn add(&mut self, xid: Xid, queue: &QueueKey, item: Item) -> bool {
        let (installation, queue) = (queue.installation, InlineText::new(&queue.name));
        self.0.push(Entry { xid, installation, queue, item }).is_some()
    }

    /// The transactions that have entries. One may be listed more than once.
    pub fn transactions(&self) -> Vec<Xid> {
        let mut xids: Vec<Xid> = self.0.iter().map(|entry| entry.xid).collect();
        xids.dedup();
        xids
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn items(&self, xid: Xid) -> Vec<(QueueKey, Item)> {
        let key = |entry: &Entry| QueueKey::new(entry.installation, entry.queue.as_bytes().into());
        self.0.iter().filter(|it| it.xid == xid).map(|entry| (key(entry), entry.item)).collect()
    }

    /// False if there was nothing to remove.
    pub fn remove(&mut self, xid: Xid) -> bool {
        let was_there = self.0.iter().any(|entry| entry.xid == xid);
        self.0.remove_where(|entry| entry.xid == xid);
        was_there
    }
}
