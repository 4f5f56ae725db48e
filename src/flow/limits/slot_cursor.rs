//! Reading a queue's slots without walking the dead index entries of all that came before them.

use crate::job::receipt::Receipt;
use crate::pg::row::Row;
use crate::pg::spi::Snapshot::Dirty;
use crate::pg::table::{Lookup, among, lookups};
use crate::shared::cache::Subject;
use crate::shared::queue_key::QueueKey;
use crate::shared::slot_floors::{MOST_STRAGGLERS, SlotFloor};
use crate::shared::tallies::MadeFor;
use crate::text::Text;
use crate::time::Time;
use crate::{shared, txn};

lookups! {
    pub(super) SLOTS = Slot("queue, seq") => "seq, job, token, worker";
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
    pub made_for: MadeFor,
    from_seq: i64,
    /// The slots of long jobs, far below `from_seq`.
    stragglers: Vec<i64>,
    /// How many slots counted when they were last verified.
    pub live: usize,
    /// Whether the marker was seen, committed or as this transaction's own.
    pub has_seen_marker: bool,
}

impl Cursor {
    pub fn new(made_for: MadeFor) -> Self {
        let from_seq = made_for.0 + 1;
        Self { made_for, from_seq, stragglers: Vec::new(), live: 0, has_seen_marker: false }
    }

    /// Reads the slots that exist, and moves on to the first of them.
    ///
    /// Connections tell each other how far they have come, for those that are new or were idle.
    pub fn advance(&mut self, queue: &QueueKey) -> Vec<Slot> {
        let subject = Subject::new(queue, &[]);
        let Some((stamp, known)) = shared::with_subject(subject, |it| it.slot_floors.get(subject))
        else {
            return self.read(queue);
        };
        let known = known.filter(|floor| floor.made_for == self.made_for);
        if let Some(floor) = known.filter(|floor| floor.from_seq > self.from_seq) {
            self.from_seq = floor.from_seq;
            self.stragglers = floor.stragglers.into_iter().filter(|&seq| seq != 0).collect();
        }
        let slots = self.read(queue);
        let from_seq = self.stragglers.get(MOST_STRAGGLERS).copied().unwrap_or(self.from_seq);
        if from_seq >= known.map_or(self.made_for.0, |floor| floor.from_seq) + SCAN_WIDTH / 8 {
            let stragglers = std::array::from_fn(|i| self.stragglers.get(i).copied().unwrap_or(0));
            let floor = SlotFloor { made_for: self.made_for, from_seq, stragglers };
            txn::with(|txn| txn.hints().slots.floor(stamp, floor));
        }
        slots
    }

    fn read(&mut self, queue: &QueueKey) -> Vec<Slot> {
        let mut seqs = among(std::mem::take(&mut self.stragglers));
        seqs.push(self.from_seq..=i64::MAX);
        let slots = SLOTS.all(Dirty, (&[&queue.name], seqs), Slot::read);

        let near = self.from_seq.max(slots.last().map_or(0, |newest| newest.seq - SCAN_WIDTH));
        let seqs = || slots.iter().map(|slot| slot.seq);
        self.from_seq = seqs().find(|&seq| seq >= near).unwrap_or(near);
        self.stragglers = seqs().filter(|&seq| seq < near).collect();
        slots
    }
}
