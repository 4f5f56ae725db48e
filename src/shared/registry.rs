//! The queues of the whole server, each with its lanes and counters, in arrays of fixed size.
//!
//! A queue is *listed* once a claim has read all its lanes from the index into the registry. From
//! then on, a lane that is not in the registry is empty. Until then, and again after the queue was
//! evicted or found no room, claims find the lanes in the index and use no floors.

use std::time::{Duration, Instant};

use super::counts::Counts;
use super::inline_text::InlineText;
use super::lane::{Key, Lane, LaneId, Route, Span, UnindexedLeases};
use super::queue_key::{Installation, QueueKey};
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;
use crate::time::Time;

/// A queue lies within this many slots of where its hash points.
const WINDOW: usize = 32;
/// A queue that was not used for this long gives up its lanes when room is short. A queue that
/// found no room does without floors for as long.
const IDLE_AFTER: Duration = Duration::from_secs(10);

type Link = Option<u32>;

#[derive(Clone, Copy)]
pub struct LaneSlot {
    id: LaneId,
    next: Link,
    lane: Lane,
}

impl LaneSlot {
    pub const UNUSED: Self = Self { id: LaneId::BEFORE_ALL, next: None, lane: Lane::EMPTY };
}

#[derive(Clone, Copy)]
pub struct QueueSlot {
    hash: u64,
    installation: Installation,
    /// The first lane. They are linked in claim order.
    lanes: Link,
    listed: bool,
    /// Changes whenever lanes are thrown away, which spoils a listing under way.
    generation: u64,
    found_no_room_at: Option<Instant>,
    used_at: Instant,
    pub counts: Counts,
    pub since: Time,
    pub name: InlineText,
}

pub struct Registry {
    queues: SharedArray<Option<QueueSlot>>,
    lanes: SharedArray<LaneSlot>,
    free_lanes: Link,
    lanes_ever_used: u32,
    /// The source of tickets and generations.
    last_number: u64,
    /// When a queue that was in use last lost its slot or found no room for a lane.
    pub overflowed_at: Option<Instant>,
    /// The present, by which idleness is measured. Whoever takes the lock sets it.
    pub(super) clock: Instant,
}

shareable!(LaneSlot { id, next, lane });
shareable!(QueueSlot {
    hash,
    installation,
    lanes,
    listed,
    generation,
    found_no_room_at,
    used_at,
    counts,
    since,
    name
});
shareable!(Registry {
    queues,
    lanes,
    free_lanes,
    lanes_ever_used,
    last_number,
    overflowed_at,
    clock
});

impl Registry {
    pub fn new(queues: SharedArray<Option<QueueSlot>>, lanes: SharedArray<LaneSlot>) -> Self {
        Self {
            queues,
            lanes,
            free_lanes: None,
            lanes_ever_used: 0,
            last_number: 0,
            overflowed_at: None,
            clock: Instant::now(),
        }
    }

    pub fn publish(&mut self, queue: &QueueKey, id: LaneId, span: Span, now: Time) {
        if let Some(lane) = self.lane_or_add(queue, id, now) {
            lane.publish(span, now);
        }
    }

    pub fn add_leases(&mut self, queue: &QueueKey, id: LaneId, leases: UnindexedLeases, now: Time) {
        if let Some(lane) = self.lane_or_add(queue, id, now) {
            lane.add_leases(leases);
        }
    }

    pub fn count(&mut self, queue: &QueueKey, counts: Counts, now: Time) {
        let index = self.find_or_add(queue, now);
        self.slot(index).counts += counts;
    }

    /// Begins a listing, before its snapshot. `None` if the queue found no room a moment ago.
    pub fn begin_listing(&mut self, queue: &QueueKey, now: Time) -> Option<u64> {
        let index = self.find_or_add(queue, now);
        (!self.is_shut_out(index)).then_some(self.slot(index).generation)
    }

    /// Ends a listing with the first key of each lane that the snapshot showed.
    pub fn end_listing(
        &mut self,
        queue: &QueueKey,
        generation: u64,
        heads: &[(LaneId, Key)],
        now: Time,
    ) {
        // From the last, so that each is added at the front of the list.
        for &(id, head) in heads.iter().rev() {
            self.publish(queue, id, Span::from(head), now);
        }
        if let Some(index) = self.find(queue) {
            let slot = self.slot(index);
            slot.listed |= slot.generation == generation;
        }
    }

    /// The lanes of the first priority beyond `after` that may have a job due. `None` if the queue
    /// is not listed.
    pub fn due_lanes(&mut self, queue: &QueueKey, after: LaneId, now: Time) -> Option<Vec<LaneId>> {
        let index = self.find_listed(queue)?;
        self.slot(index).used_at = self.clock;
        let mut due: Vec<LaneId> = Vec::new();
        for slot in self.lanes_of(index).skip_while(|slot| slot.id <= after) {
            if due.first().is_some_and(|first| first.priority != slot.id.priority) {
                break;
            }
            if slot.lane.due_times().iter().any(|&time| time <= now) {
                due.push(slot.id);
            }
        }
        Some(due)
    }

    /// The first time later than `after` at which there may be something to claim. `None` if the
    /// queue is not listed.
    pub fn next_due(&self, queue: &QueueKey, after: Time) -> Option<Time> {
        let times = self.lanes_of(self.find_listed(queue)?).flat_map(|slot| slot.lane.due_times());
        Some(times.filter(|&time| after == Time::DAWN || time > after).min().unwrap_or(Time::NEVER))
    }

    /// Begins a scan. Returns its route, and the ticket if it wanted and got it.
    pub fn begin_scan(
        &mut self,
        queue: &QueueKey,
        id: LaneId,
        wants_ticket: bool,
        now: Time,
    ) -> (Route, Option<u64>) {
        let Some(index) = self.find_listed(queue) else {
            return (Route::from(Key::START), None);
        };
        let ticket = self.next_number();
        let Ok(position) = self.seek(index, id).1 else {
            return (Route::from(Key::END), None);
        };
        let lane = &mut self.lanes[position as usize].lane;
        let route = lane.begin(wants_ticket.then_some(ticket), now);
        (route, lane.has_ticket(ticket).then_some(ticket))
    }

    pub fn end_scan(&mut self, queue: &QueueKey, id: LaneId, ticket: u64, reached: Key) {
        if let Some(index) = self.find(queue) {
            self.change_lane(index, id, |lane| lane.end(ticket, reached));
        }
    }

    /// Takes up to `limit` spans of unindexed leases from this installation's lanes.
    pub fn take_leases(
        &mut self,
        installation: Installation,
        limit: usize,
    ) -> Vec<(QueueKey, LaneId, Span)> {
        let mut taken = Vec::new();
        for index in self.indexes_in(installation) {
            let ids: Vec<LaneId> = self.lanes_of(index).map(|slot| slot.id).collect();
            for id in ids {
                if taken.len() == limit {
                    return taken;
                }
                if let Some(span) = self.change_lane(index, id, Lane::take_leases).flatten() {
                    taken.push((
                        QueueKey::new(installation, self.slot(index).name.as_bytes().into()),
                        id,
                        span,
                    ));
                }
            }
        }
        taken
    }

    /// Throws an installation's floors away, when it is not known which keys ought to be published.
    pub fn forget(&mut self, installation: Installation) {
        for index in self.indexes_in(installation) {
            self.drop_lanes(index);
        }
    }

    pub fn queues_in(&self, installation: Installation) -> impl Iterator<Item = &QueueSlot> {
        self.queues.iter().flatten().filter(move |slot| slot.installation == installation)
    }

    fn indexes_in(&self, installation: Installation) -> Vec<usize> {
        (0..self.queues.len())
            .filter(|&i| {
                self.queues[i].as_ref().is_some_and(|slot| slot.installation == installation)
            })
            .collect()
    }

    fn is_recent(&self, moment: Instant) -> bool {
        moment + IDLE_AFTER > self.clock
    }

    /// Whether the queue found no room a moment ago.
    fn is_shut_out(&self, index: usize) -> bool {
        let found_no_room_at = self.queues[index].as_ref().and_then(|slot| slot.found_no_room_at);
        found_no_room_at.is_some_and(|at| self.is_recent(at))
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn slot(&mut self, index: usize) -> &mut QueueSlot {
        self.queues[index].as_mut().expect("the slot is in use")
    }

    fn window(&self, queue: &QueueKey) -> impl Iterator<Item = usize> + use<> {
        let len = self.queues.len();
        let first = queue.hash() as usize % len;
        (first..first + WINDOW.min(len)).map(move |index| index % len)
    }

    fn find(&self, queue: &QueueKey) -> Option<usize> {
        // Slots are replaced but never emptied, so an empty one ends the search.
        self.window(queue)
            .map_while(|index| Some((index, self.queues[index].as_ref()?)))
            .find(|(_, slot)| {
                slot.hash == queue.hash()
                    && slot.installation == queue.installation
                    && slot.name.as_bytes() == &*queue.name
            })
            .map(|(index, _)| index)
    }

    fn find_listed(&self, queue: &QueueKey) -> Option<usize> {
        self.find(queue)
            .filter(|&index| self.queues[index].as_ref().is_some_and(|slot| slot.listed))
    }

    fn find_or_add(&mut self, queue: &QueueKey, now: Time) -> usize {
        if let Some(index) = self.find(queue) {
            self.slot(index).used_at = self.clock;
            return index;
        }
        let used_at = |index: &usize| self.queues[*index].as_ref().map(|slot| slot.used_at);
        let index = self.window(queue).min_by_key(used_at).expect("there are slots");
        if let Some(used_at) = used_at(&index) {
            if self.is_recent(used_at) {
                self.overflowed_at = Some(self.clock);
            }
            self.drop_lanes(index);
        }
        self.queues[index] = Some(QueueSlot {
            hash: queue.hash(),
            installation: queue.installation,
            lanes: None,
            listed: false,
            generation: self.next_number(),
            found_no_room_at: None,
            used_at: self.clock,
            counts: Counts::default(),
            since: now,
            name: InlineText::new(&queue.name),
        });
        index
    }

    fn first_lane(&self, index: usize) -> Link {
        self.queues[index].as_ref()?.lanes
    }

    fn lanes_of(&self, index: usize) -> impl Iterator<Item = &LaneSlot> {
        let at = |link: Link| link.map(|position| &self.lanes[position as usize]);
        std::iter::successors(at(self.first_lane(index)), move |slot| at(slot.next))
    }

    /// The lane before `id`, and the lane itself or else the one after it.
    fn seek(&self, index: usize, id: LaneId) -> (Link, Result<u32, Link>) {
        let (mut previous, mut link) = (None, self.first_lane(index));
        while let Some(position) = link {
            let slot = &self.lanes[position as usize];
            if slot.id >= id {
                return (previous, if slot.id == id { Ok(position) } else { Err(link) });
            }
            (previous, link) = (link, slot.next);
        }
        (previous, Err(None))
    }

    fn link_after(&mut self, index: usize, previous: Link) -> &mut Link {
        match previous {
            Some(position) => &mut self.lanes[position as usize].next,
            None => &mut self.slot(index).lanes,
        }
    }

    /// Changes a lane if it is in the registry, and removes it if that leaves it empty.
    fn change_lane<T>(
        &mut self,
        index: usize,
        id: LaneId,
        change: impl FnOnce(&mut Lane) -> T,
    ) -> Option<T> {
        let (previous, found) = self.seek(index, id);
        let position = found.ok()?;
        let lane = &mut self.lanes[position as usize].lane;
        let result = change(lane);
        if lane.is_empty() {
            *self.link_after(index, previous) = self.free_lane(position);
        }
        Some(result)
    }

    /// `None` if there is no room. Then the queue is no longer listed.
    fn lane_or_add(&mut self, queue: &QueueKey, id: LaneId, now: Time) -> Option<&mut Lane> {
        let index = self.find_or_add(queue, now);
        if self.is_shut_out(index) {
            return None;
        }
        let position = match self.seek(index, id) {
            (_, Ok(position)) => position,
            (previous, Err(next)) => {
                let Some(position) = self.allocate_lane() else {
                    self.drop_lanes(index);
                    self.overflowed_at = Some(self.clock);
                    self.slot(index).found_no_room_at = Some(self.clock);
                    return None;
                };
                self.lanes[position as usize] = LaneSlot { id, next, lane: Lane::EMPTY };
                *self.link_after(index, previous) = Some(position);
                position
            }
        };
        Some(&mut self.lanes[position as usize].lane)
    }

    fn allocate_lane(&mut self) -> Link {
        if self.free_lanes.is_none() {
            if (self.lanes_ever_used as usize) < self.lanes.len() {
                self.lanes_ever_used += 1;
                return Some(self.lanes_ever_used - 1);
            }
            for index in 0..self.queues.len() {
                if self.queues[index].as_ref().is_some_and(|slot| !self.is_recent(slot.used_at)) {
                    self.drop_lanes(index);
                }
            }
        }
        let position = self.free_lanes?;
        self.free_lanes = self.lanes[position as usize].next;
        Some(position)
    }

    /// Returns the lane that followed it.
    fn free_lane(&mut self, position: u32) -> Link {
        std::mem::replace(
            &mut self.lanes[position as usize].next,
            self.free_lanes.replace(position),
        )
    }

    fn drop_lanes(&mut self, index: usize) {
        let generation = self.next_number();
        let slot = self.slot(index);
        (slot.listed, slot.generation) = (false, generation);
        let mut link = slot.lanes.take();
        while let Some(position) = link {
            link = self.free_lane(position);
        }
    }
}

#[cfg(test)]
#[path = "registry_tests.rs"]
mod tests;
