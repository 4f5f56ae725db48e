//! The keys that this transaction made claimable and has not scanned past. Until the commit the
//! lanes do not know of them, so its own claims look here too. The same goes for the leases that it
//! has given, which may lapse before it ends.

use std::collections::BTreeMap;

use super::hints::MOST_LANES;
use crate::shared::lane::{Key, LaneId, Span, UnindexedLeases};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::Spans;
use crate::time::Time;

type Own = Spans<Key, 2>;

#[derive(Debug, Default)]
struct OwnLane {
    jobs: Own,
    leases: UnindexedLeases,
}

/// `None` once there were too many lanes. The transaction's claims then do without floors.
#[derive(Debug)]
pub(super) struct OwnKeys(Option<BTreeMap<(QueueKey, LaneId), OwnLane>>);

impl OwnKeys {
    pub const NONE: Self = Self(Some(BTreeMap::new()));
    pub const UNKNOWN: Self = Self(None);

    pub fn add(&mut self, queue: &QueueKey, lane: LaneId, span: Span) {
        self.change(queue, lane, |lane| lane.jobs.add(span));
    }

    pub fn add_leases(&mut self, queue: &QueueKey, lane: LaneId, span: Span, until: Time) {
        self.change(queue, lane, |lane| lane.leases.add(span, until));
    }

    fn change(&mut self, queue: &QueueKey, lane: LaneId, change: impl FnOnce(&mut OwnLane)) {
        self.0.take_if(|lanes| {
            change(lanes.entry((queue.clone(), lane)).or_default());
            lanes.len() > MOST_LANES
        });
    }

    pub fn of(&self, queue: &QueueKey, lane: LaneId) -> Option<Own> {
        Some(self.0.as_ref()?.get(&(queue.clone(), lane)).map(|it| it.jobs).unwrap_or_default())
    }

    /// A scan has dealt with every key below `reached`, and passed the `running` jobs.
    pub fn end_scan(
        &mut self,
        (queue, lane): (&QueueKey, LaneId),
        reached: Key,
        running: &UnindexedLeases,
    ) {
        let (Some(lanes), place) = (&mut self.0, (queue.clone(), lane)) else { return };
        if let Some(own) = lanes.get_mut(&place) {
            own.jobs.remove_below(reached);
            own.leases.add_all(running);
            if own.jobs.is_empty() && own.leases.is_empty() {
                lanes.remove(&place);
            }
        }
    }

    /// The lanes of the first priority beyond `after` that have a job due, or a lease that has lapsed.
    pub fn due(&mut self, queue: &QueueKey, after: LaneId, now: Time) -> Option<Vec<LaneId>> {
        let lanes = (queue.clone(), after)..(queue.clone(), LaneId::AFTER_ALL);
        let own = self.0.as_mut()?.range_mut(lanes).filter_map(|((_, lane), own)| {
            if own.leases.until <= now {
                std::mem::take(&mut own.leases).spans.iter().for_each(|span| own.jobs.add(span));
            }
            (own.jobs.floor().at <= now).then_some(*lane)
        });
        let mut first = None;
        Some(own.take_while(|lane| *first.get_or_insert(lane.priority) == lane.priority).collect())
    }
}
