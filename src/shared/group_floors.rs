//! For recently settled groups, where their jobs begin in the index `job_group`.
//!
//! A group's floors are read and written only under its stripe lock, and written only once the
//! transaction that found them has committed.

use super::queue_key::{QueueKey, hash};
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;

pub const SLOTS: usize = 65_536;

/// No job of the group that holds a turn has an id below `holding`, and none that waits for a turn
/// has one below `waiting`.
#[derive(Clone, Copy, Debug)]
pub struct GroupFloor {
    pub holding: i64,
    pub waiting: i64,
}

shareable!(GroupFloor { holding, waiting });

impl GroupFloor {
    pub const UNKNOWN: Self = Self { holding: 0, waiting: 0 };
}

/// 128 bits of hash, which stand for the group's queue and key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupId([u64; 2]);

shareable!(GroupId(halves));

impl GroupId {
    pub fn new(queue: &QueueKey, key: &[u8]) -> Self {
        Self([0u8, 1].map(|half| hash(&(half, queue.installation, &queue.name, key))))
    }

    pub fn number(self) -> u64 {
        self.0[0]
    }
}

/// A cache in which each group has one possible slot.
pub struct GroupFloors(SharedArray<Option<(GroupId, GroupFloor)>>);

shareable!(GroupFloors(slots));

impl GroupFloors {
    pub fn new(slots: SharedArray<Option<(GroupId, GroupFloor)>>) -> Self {
        Self(slots)
    }

    pub fn get(&self, group: GroupId) -> Option<GroupFloor> {
        self.0[slot(group)].filter(|&(id, _)| id == group).map(|(_, floor)| floor)
    }

    pub fn set(&mut self, group: GroupId, floor: GroupFloor) {
        self.0[slot(group)] = Some((group, floor));
    }
}

fn slot(group: GroupId) -> usize {
    group.0[1] as usize % SLOTS
}
