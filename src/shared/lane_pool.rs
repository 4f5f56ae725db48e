//! The room for lanes. All partitions draw on one pool, so that a single queue can use all of it.

use std::time::{Duration, Instant};

use super::lane_tree::{Node, Stack};
use crate::pg::locked::{Locked, Summarize};
use crate::pg::shareable::shareable;
use crate::pg::shmem::{SharedArray, SharedBox};

/// One partition's way to the pool. The pool's lock is taken under the partition's.
pub struct LanePool {
    common: Locked<Common>,
    /// A quiet queue's lane comes and goes with each job, so a few nodes stay here.
    own: Stack,
    most_own: usize,
}

pub struct Common {
    free: Stack,
    reclaimed_at: Option<Instant>,
}

shareable!(LanePool { common, own, most_own });
shareable!(Common { free, reclaimed_at });

impl Summarize for Common {
    fn summary(&self) -> u64 {
        self.free.len() as u64
    }
}

impl Common {
    pub fn new(nodes: SharedArray<Node>) -> Self {
        let mut free = Stack::default();
        nodes.into_boxes().for_each(|node| free.push(node));
        Self { free, reclaimed_at: None }
    }

    /// Whether the caller is to go through all partitions for idle queues' lanes.
    pub fn begin_reclaiming(&mut self, now: Instant) -> bool {
        const AT_MOST_EVERY: Duration = Duration::from_secs(1);
        self.reclaimed_at.take_if(|at| *at + AT_MOST_EVERY < now);
        self.reclaimed_at.is_none() && self.reclaimed_at.replace(now).is_none()
    }
}

impl LanePool {
    pub fn new(common: Locked<Common>, most_own: usize) -> Self {
        Self { common, own: Stack::default(), most_own }
    }

    pub fn take(&mut self) -> Option<SharedBox<Node>> {
        self.own.pop().or_else(|| self.common.with(|common| common.free.pop()))
    }

    /// Takes back the nodes that `work` frees.
    pub fn freeing(&mut self, work: impl FnOnce(&mut Stack)) {
        work(&mut self.own);
        if self.own.len() > self.most_own {
            self.common.with(|common| {
                (self.most_own / 2..self.own.len())
                    .filter_map(|_| self.own.pop())
                    .for_each(|it| common.free.push(it))
            });
        }
    }
}
