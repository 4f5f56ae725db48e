//! The room for lanes. All partitions draw on one pool, so that a single queue can use all of it.

use super::lane_tree::{Node, Stack};
use crate::pg::locked::{Locked, Summarize};
use crate::pg::shareable::shareable;
use crate::pg::shmem::{SharedArray, SharedBox};

/// One partition's way to the pool. The pool's lock is taken under the partition's.
pub struct LanePool {
    common: Locked<Stack>,
    /// A quiet queue's lane comes and goes with each job, so a few nodes stay here.
    own: Stack,
    most_own: usize,
}

shareable!(LanePool { common, own, most_own });

impl Summarize for Stack {
    fn summary(&self) -> u64 {
        self.len() as u64
    }
}

pub fn stack_of(nodes: SharedArray<Node>) -> Stack {
    let mut stack = Stack::default();
    nodes.into_boxes().for_each(|node| stack.push(node));
    stack
}

impl LanePool {
    pub fn new(common: Locked<Stack>, most_own: usize) -> Self {
        Self { common, own: Stack::default(), most_own }
    }

    pub fn take(&mut self) -> Option<SharedBox<Node>> {
        self.own.pop().or_else(|| self.common.with(Stack::pop))
    }

    /// Takes back the nodes that `work` frees.
    pub fn freeing(&mut self, work: impl FnOnce(&mut Stack)) {
        work(&mut self.own);
        if self.own.len() > self.most_own {
            self.common.with(|common| {
                (self.most_own / 2..self.own.len())
                    .filter_map(|_| self.own.pop())
                    .for_each(|it| common.push(it))
            });
        }
    }
}
