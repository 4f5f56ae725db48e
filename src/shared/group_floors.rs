//! For recently settled groups, where their jobs begin in the index `job_group`.
//!
//! A group's floors are read and written only under its stripe lock, and written only once the
//! transaction that found them has committed.

use super::queue_key::{Installation, QueueKey, hash};
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;

pub const SLOTS: usize = 65_536;
/// Installations share this many epochs.
const EPOCHS: usize = 64;

/// No job of the group that holds a turn has an id below `holding`, and none that waits for a turn
/// has one below `waiting`.
#[derive(Clone, Copy, Debug)]
pub struct GroupFloor {
    pub holding: i64,
    pub waiting: i64,
    /// Floors count only while their installation is still in the epoch in which they were sought.
    pub epoch: u32,
}

shareable!(GroupFloor { holding, waiting, epoch });

impl GroupFloor {
    pub const UNKNOWN: Self = Self { holding: 0, waiting: 0, epoch: 0 };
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
pub struct GroupFloors {
    slots: SharedArray<Option<(GroupId, GroupFloor)>>,
    epochs: [u32; EPOCHS],
}

shareable!(GroupFloors { slots, epochs });

impl GroupFloors {
    pub fn new(slots: SharedArray<Option<(GroupId, GroupFloor)>>) -> Self {
        Self { slots, epochs: [0; EPOCHS] }
    }

    /// The floors, which are at the bottom if they are not known.
    pub fn get(&self, installation: Installation, group: GroupId) -> GroupFloor {
        let epoch = self.epochs[hash(&installation) as usize % EPOCHS];
        let known =
            self.slots[slot(group)].filter(|&(id, floor)| id == group && floor.epoch == epoch);
        known.map_or(GroupFloor { epoch, ..GroupFloor::UNKNOWN }, |(_, floor)| floor)
    }

    pub fn set(&mut self, group: GroupId, floor: GroupFloor) {
        self.slots[slot(group)] = Some((group, floor));
    }

    pub fn forget(&mut self, installation: Installation) {
        let epoch = &mut self.epochs[hash(&installation) as usize % EPOCHS];
        *epoch = epoch.wrapping_add(1);
    }
}

fn slot(group: GroupId) -> usize {
    group.0[1] as usize % SLOTS
}
