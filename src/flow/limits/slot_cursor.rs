//! Reading a queue's slots without walking the dead index entries of all that came before them.

use std::ops::ControlFlow::Continue;

use crate::job::receipt::Receipt;
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot::Dirty, statements};
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Time;

statements! {
    FROM_SEQ = "SELECT seq, job, token, worker FROM queue_ext.slot WHERE queue = $1 AND seq >= $2 ORDER BY seq";
    AT_SEQS = "SELECT seq, job, token, worker FROM queue_ext.slot WHERE queue = $1 AND seq = ANY ($2)";
}

/// Slots this far behind the newest are looked up one by one, not found by a scan.
const SCAN_WIDTH: i64 = 256;

pub struct Slot {
    /// 0 if it is adopted and not stored yet.
    pub seq: i64,
    pub receipt: Receipt,
    pub worker: Text,
    /// Known once it is verified.
    pub lease_until: Option<Time>,
}

impl Slot {
    pub fn read(row: &Row) -> Self {
        Self {
            seq: row.get(),
            receipt: Receipt { id: row.get(), token: row.get() },
            worker: row.get(),
            lease_until: None,
        }
    }
}

/// Where this connection last found a queue's slots. New ones only ever get higher numbers.
pub struct Cursor {
    /// The settings `first_slot` and `written_by`. The first alone could come round again, after
    /// the tables were emptied and the sequences restarted.
    pub made_for: (i64, i64),
    from_seq: i64,
    /// The slots of long jobs, far below `from_seq`.
    stragglers: Vec<i64>,
    /// How many slots counted when they were last verified.
    pub live: usize,
    /// Whether the marker was seen, committed or as this transaction's own.
    pub has_seen_marker: bool,
}

impl Cursor {
    pub fn new(first_slot: i64, written_by: i64) -> Self {
        let (made_for, from_seq) = ((first_slot, written_by), first_slot + 1);
        Self { made_for, from_seq, stragglers: Vec::new(), live: 0, has_seen_marker: false }
    }

    /// Reads the slots that exist, and moves on to the first of them.
    pub fn advance(&mut self, queue: &QueueKey) -> Vec<Slot> {
        let mut slots = Vec::new();
        let mut add = |row: &Row| {
            slots.push(Slot::read(row));
            Continue(())
        };
        if !self.stragglers.is_empty() {
            AT_SEQS.scan(Dirty, &[&queue.name, &self.stragglers], &mut add);
        }
        FROM_SEQ.scan(Dirty, &[&queue.name, &self.from_seq], &mut add);

        let near = self.from_seq.max(slots.last().map_or(0, |newest| newest.seq - SCAN_WIDTH));
        let seqs = || slots.iter().map(|slot| slot.seq);
        self.from_seq = seqs().find(|&seq| seq >= near).unwrap_or(near);
        self.stragglers = seqs().filter(|&seq| seq < near).collect();
        slots
    }
}
