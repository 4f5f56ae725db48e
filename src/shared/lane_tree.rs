//! The lanes of all queues, in one array. Each queue's form a search tree, in claim order.
//!
//! Every node sums up its subtree, so that no step under the shared memory's lock has to go through
//! all of a queue's lanes. The tree is a treap: each node has a random rank, higher than its children's.

use std::cmp::Ordering;
use std::ops::ControlFlow::{self, Continue};

use super::lane::{Lane, LaneId};
use super::queue_key::hash;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;
use crate::time::Time;

/// A tree, by the position of its root.
pub type Tree = Option<u32>;

/// Of a lane, or of all the lanes in a tree.
#[derive(Clone, Copy)]
pub struct Summary {
    /// The earliest time at which there may be something to claim.
    pub due: Time,
    pub has_leases: bool,
}

impl Summary {
    const NONE: Self = Self { due: Time::NEVER, has_leases: false };

    fn of(lane: &Lane) -> Self {
        let [waiting, lapsed] = lane.due_times();
        Self { due: waiting.min(lapsed), has_leases: !lane.leases().is_empty() }
    }

    fn and(self, other: Self) -> Self {
        Self { due: self.due.min(other.due), has_leases: self.has_leases || other.has_leases }
    }
}

#[derive(Clone, Copy)]
pub struct Node {
    id: LaneId,
    rank: u32,
    /// The lanes before and after it. A free node's first leads to the next free one.
    children: [Tree; 2],
    summary: Summary,
    lane: Lane,
}

impl Node {
    pub const UNUSED: Self = Self {
        id: LaneId::BEFORE_ALL,
        rank: 0,
        children: [None; 2],
        summary: Summary::NONE,
        lane: Lane::EMPTY,
    };
}

pub struct LaneTrees {
    nodes: SharedArray<Node>,
    free: Tree,
    ever_used: u32,
    ever_added: u64,
}

shareable!(Summary { due, has_leases });
shareable!(Node { id, rank, children, summary, lane });
shareable!(LaneTrees { nodes, free, ever_used, ever_added });

impl LaneTrees {
    pub fn new(nodes: SharedArray<Node>) -> Self {
        Self { nodes, free: None, ever_used: 0, ever_added: 0 }
    }

    pub fn has_room(&self) -> bool {
        self.free.is_some() || (self.ever_used as usize) < self.nodes.len()
    }

    pub fn summary(&self, tree: Tree) -> Summary {
        tree.map_or(Summary::NONE, |root| self.node(root).summary)
    }

    pub fn get(&self, mut tree: Tree, id: LaneId) -> Option<&Lane> {
        loop {
            let node = self.node(tree?);
            if node.id == id {
                return Some(&node.lane);
            }
            tree = node.children[usize::from(id > node.id)];
        }
    }

    /// Visits in order the lanes beyond `after` that are `wanted`. A tree must be wanted if one of
    /// its lanes is.
    pub fn visit(
        &self,
        tree: Tree,
        after: LaneId,
        wanted: &impl Fn(Summary) -> bool,
        visit: &mut impl FnMut(LaneId, &Lane) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let Some(node) = tree.map(|root| self.node(root)).filter(|it| wanted(it.summary)) else {
            return Continue(());
        };
        if node.id > after {
            self.visit(node.children[0], after, wanted, visit)?;
            if wanted(Summary::of(&node.lane)) {
                visit(node.id, &node.lane)?;
            }
        }
        self.visit(node.children[1], after, wanted, visit)
    }

    /// Adds a lane that the tree lacks. There must be room.
    pub fn add(&mut self, tree: Tree, id: LaneId) -> Tree {
        let position = self.free.unwrap_or(self.ever_used);
        match self.free {
            Some(free) => self.free = self.node(free).children[0],
            None => self.ever_used += 1,
        }
        self.ever_added += 1;
        self.nodes[position as usize] =
            Node { id, rank: hash(&self.ever_added) as u32, ..Node::UNUSED };
        let [before, after] = self.split(tree, id);
        let before = self.join(before, Some(position));
        self.join(before, after)
    }

    /// Changes a lane if the tree has it, and removes it if that leaves it empty.
    pub fn change(&mut self, tree: Tree, id: LaneId, change: impl FnOnce(&mut Lane)) -> Tree {
        let root = tree?;
        let node = &mut self.nodes[root as usize];
        let mut children = node.children;
        match id.cmp(&node.id) {
            Ordering::Less => children[0] = self.change(children[0], id, change),
            Ordering::Greater => children[1] = self.change(children[1], id, change),
            Ordering::Equal => {
                change(&mut node.lane);
                if node.lane.is_empty() {
                    self.release(root);
                    return self.join(children[0], children[1]);
                }
            }
        }
        self.with_children(root, children)
    }

    pub fn remove_all(&mut self, tree: Tree) {
        if let Some(root) = tree {
            self.node(root).children.into_iter().for_each(|child| self.remove_all(child));
            self.release(root);
        }
    }

    fn node(&self, position: u32) -> &Node {
        &self.nodes[position as usize]
    }

    fn release(&mut self, position: u32) {
        self.nodes[position as usize].children[0] = self.free.replace(position);
    }

    fn with_children(&mut self, root: u32, children: [Tree; 2]) -> Tree {
        let below = self.summary(children[0]).and(self.summary(children[1]));
        let node = &mut self.nodes[root as usize];
        (node.children, node.summary) = (children, Summary::of(&node.lane).and(below));
        Some(root)
    }

    /// The lanes before `id`, and those after it.
    fn split(&mut self, tree: Tree, id: LaneId) -> [Tree; 2] {
        let Some(root) = tree else { return [None; 2] };
        let [left, right] = self.node(root).children;
        if id < self.node(root).id {
            let [before, after] = self.split(left, id);
            [before, self.with_children(root, [after, right])]
        } else {
            let [before, after] = self.split(right, id);
            [self.with_children(root, [left, before]), after]
        }
    }

    fn join(&mut self, before: Tree, after: Tree) -> Tree {
        let (Some(first), Some(second)) = (before, after) else { return before.or(after) };
        if self.node(first).rank > self.node(second).rank {
            let [left, right] = self.node(first).children;
            let right = self.join(right, after);
            self.with_children(first, [left, right])
        } else {
            let [left, right] = self.node(second).children;
            let left = self.join(before, left);
            self.with_children(second, [left, right])
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::collections::BTreeMap;

    use super::super::lane::{Key, Span};
    use super::*;
    use crate::test_random::Random;

    fn lane(priority: usize) -> LaneId {
        LaneId { priority: priority as i16, bucket: 0 }
    }

    fn put(trees: &mut LaneTrees, tree: Tree, id: LaneId, at: Time) -> Tree {
        let tree = trees.add(tree, id);
        trees.change(tree, id, |lane| lane.publish(Span::of(Key { at, id: 1 }), at))
    }

    /// Also returns how many nodes it looked at.
    fn due(trees: &LaneTrees, tree: Tree, after: LaneId, now: Time) -> (Vec<LaneId>, usize) {
        let (mut found, looks) = (Vec::new(), Cell::new(0));
        let is_due = |summary: Summary| {
            looks.set(looks.get() + 1);
            summary.due <= now
        };
        _ = trees.visit(tree, after, &is_due, &mut |id, _| {
            found.push(id);
            Continue(())
        });
        (found, looks.get())
    }

    #[test]
    fn holds_what_a_plain_map_holds() {
        let mut trees = LaneTrees::new(SharedArray::for_test(50, Node::UNUSED));
        let (mut random, mut tree, mut plain) = (Random(1), None, BTreeMap::new());
        for _ in 0..20_000 {
            let (id, time) = (lane(random.below(50)), Time(random.below(100) as i64));
            if plain.remove(&id).is_some() {
                tree = trees.change(tree, id, |lane| *lane = Lane::EMPTY);
            } else {
                tree = put(&mut trees, tree, id, time);
                plain.insert(id, time);
            }
            let after = lane(random.below(50));
            let wanted = plain.iter().filter(|&(&id, &at)| id > after && at <= time);
            assert!(wanted.map(|(id, _)| id).eq(&due(&trees, tree, after, time).0));
            assert_eq!(trees.get(tree, id).is_some(), plain.contains_key(&id));
        }
    }

    #[test]
    fn one_lane_is_found_among_very_many_in_a_few_steps() {
        let mut trees = LaneTrees::new(SharedArray::for_test(25_000, Node::UNUSED));
        let time = |priority| Time(i64::from(priority != 20_000));
        let tree = (0..25_000).fold(None, |tree, it| put(&mut trees, tree, lane(it), time(it)));
        let (found, looks) = due(&trees, tree, LaneId::BEFORE_ALL, Time(0));
        assert_eq!(found, [lane(20_000)]);
        assert!(looks < 200, "{looks}");
    }
}
