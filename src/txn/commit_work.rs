//! What a transaction has to settle just before it commits. `flow/commit.rs` does it.

use std::collections::{BTreeMap, BTreeSet};

use super::id_set::IdSet;
use super::savepoints::Merge;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;

/// In place of the lowest id that joined a group, to say that its floors are not to be trusted.
/// No job has this id.
pub const RESCAN: i64 = 0;

#[derive(Debug, Default)]
pub struct CommitWork {
    /// Jobs whose dependents need wait for them no longer.
    pub done: IdSet,
    /// Jobs that were cancelled, or removed before they were done. Their dependents are cancelled.
    pub dropped: IdSet,
    /// New jobs that wait for others.
    pub pushed: IdSet,
    /// Older jobs that wait for others, and may have nothing left to wait for.
    pub blocked: IdSet,
    /// Groups that may have a turn to give or to take back, each with the lowest id that joined it.
    pub groups: BTreeMap<(QueueKey, Text), i64>,
    /// Queues whose settings for groups changed.
    pub regrouped: BTreeSet<QueueKey>,
    /// Dedupe keys whose job was removed.
    pub keys: BTreeSet<(QueueKey, Text)>,
    /// Queues that had no concurrency limit, and now have one.
    pub newly_limited: BTreeSet<QueueKey>,
    pub arrivals: Arrivals,
    /// How many of the rows that earlier transactions left in the table `leftover` to settle too.
    pub leftovers_to_adopt: usize,
    /// Whether to leave all of it in that table instead, because the transaction is being prepared.
    pub is_put_off: bool,
}

/// What the transaction has to do with rows from outside: see `flow/outside.rs`.
#[derive(Debug, Default)]
pub struct Arrivals {
    /// The OIDs of the tables that COPY has loaded.
    pub copied: BTreeSet<u32>,
    /// Whether rows came in another way.
    pub has_inserts: bool,
    pub highest_replicated_id: Option<i64>,
    /// If it made a changing call while the chores were on hold: `spi::rows_changed` before that.
    pub changes_before_call: Option<u64>,
}

impl Arrivals {
    pub fn add(&mut self, copied_table: Option<u32>, replicated_id: Option<i64>) {
        self.copied.extend(copied_table);
        self.has_inserts |= copied_table.is_none();
        self.highest_replicated_id = self.highest_replicated_id.max(replicated_id);
    }

    pub fn has_rows(&self) -> bool {
        self.has_inserts || !self.copied.is_empty()
    }
}

impl Merge for Arrivals {
    fn merge(&mut self, inner: Self) {
        self.copied.extend(inner.copied);
        self.has_inserts |= inner.has_inserts;
        self.highest_replicated_id = self.highest_replicated_id.max(inner.highest_replicated_id);
        self.changes_before_call = self.changes_before_call.or(inner.changes_before_call);
    }
}

impl CommitWork {
    pub fn is_empty(&self) -> bool {
        self.only_finishes()
            && self.done.is_empty()
            && self.dropped.is_empty()
            && self.newly_limited.is_empty()
    }

    /// Whether there is nothing to write unless some job has dependents.
    pub fn only_finishes(&self) -> bool {
        self.pushed.is_empty()
            && self.blocked.is_empty()
            && self.groups.is_empty()
            && self.regrouped.is_empty()
            && self.keys.is_empty()
            && !self.arrivals.has_rows()
            && self.arrivals.changes_before_call.is_none()
            && self.leftovers_to_adopt == 0
    }

    pub fn adopt_leftovers(&mut self, most: usize) {
        self.leftovers_to_adopt = self.leftovers_to_adopt.max(most);
    }

    pub fn join_group(&mut self, queue: &QueueKey, key: &Text, id: i64) {
        let lowest = self.groups.entry((queue.clone(), key.clone())).or_insert(id);
        *lowest = id.min(*lowest);
    }

    pub fn touch_group(&mut self, queue: &QueueKey, key: &Text) {
        self.join_group(queue, key, i64::MAX);
    }

    /// Has the group settled without trust in its floors.
    pub fn rescan_group(&mut self, queue: &QueueKey, key: &Text) {
        self.join_group(queue, key, RESCAN);
    }
}

impl Merge for CommitWork {
    fn merge(&mut self, inner: Self) {
        self.done.add_all(&inner.done);
        self.dropped.add_all(&inner.dropped);
        self.pushed.add_all(&inner.pushed);
        self.blocked.add_all(&inner.blocked);
        inner.groups.iter().for_each(|((queue, key), &id)| self.join_group(queue, key, id));
        self.regrouped.extend(inner.regrouped);
        self.keys.extend(inner.keys);
        self.newly_limited.extend(inner.newly_limited);
        self.arrivals.merge(inner.arrivals);
        self.adopt_leftovers(inner.leftovers_to_adopt);
        self.is_put_off |= inner.is_put_off;
    }
}
