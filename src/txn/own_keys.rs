//! The keys that this transaction made claimable and has not scanned past. Until the commit the
//! lanes do not know of them, so its own claims look here too.

use std::collections::BTreeMap;

use super::hints::MOST_LANES;
use crate::shared::lane::{Key, LaneId, Span};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::Spans;
use crate::time::Time;

type Own = Spans<Key, 2>;

/// `None` once there were too many lanes. The transaction's claims then do without floors.
#[derive(Debug)]
pub(super) struct OwnKeys(Option<BTreeMap<(QueueKey, LaneId), Own>>);

impl OwnKeys {
    pub const NONE: Self = Self(Some(BTreeMap::new()));
    pub const UNKNOWN: Self = Self(None);

    pub fn add(&mut self, queue: &QueueKey, lane: LaneId, span: Span) {
        self.0.take_if(|lanes| {
            lanes.entry((queue.clone(), lane)).or_default().add(span);
            lanes.len() > MOST_LANES
        });
    }

    pub fn of(&self, queue: &QueueKey, lane: LaneId) -> Option<Own> {
        Some(self.0.as_ref()?.get(&(queue.clone(), lane)).copied().unwrap_or_default())
    }

    pub fn remove_below(&mut self, queue: &QueueKey, lane: LaneId, key: Key) {
        let (Some(lanes), place) = (&mut self.0, (queue.clone(), lane)) else { return };
        if let Some(spans) = lanes.get_mut(&place) {
            spans.remove_below(key);
            if spans.is_empty() {
                lanes.remove(&place);
            }
        }
    }

    /// The lanes of the first priority beyond `after` that have a job due.
    pub fn due(&self, queue: &QueueKey, after: LaneId, now: Time) -> Option<Vec<LaneId>> {
        let own =
            self.0.as_ref()?.range((queue.clone(), after)..(queue.clone(), LaneId::AFTER_ALL));
        let own = own.filter(|(_, spans)| spans.floor().at <= now).map(|((_, lane), _)| *lane);
        let mut first = None;
        Some(own.take_while(|lane| *first.get_or_insert(lane.priority) == lane.priority).collect())
    }
}
