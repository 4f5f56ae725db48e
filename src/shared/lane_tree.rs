//! A queue's lanes, as a search tree in claim order.
//!
//! Every node sums up its subtree, so that no step under a lock has to go through all of a queue's
//! lanes. The tree is a treap: each node has a random rank, higher than its children's.

use std::cmp::Ordering;
use std::mem::{replace, take};
use std::ops::ControlFlow::{self, Continue};

use super::lane::{Lane, LaneId};
use super::queue_key::hash;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedBox;
use crate::time::Time;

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

pub struct Node {
    id: LaneId,
    rank: u32,
    /// The lanes before and after it.
    children: [Tree; 2],
    summary: Summary,
    lane: Lane,
}

#[derive(Default)]
pub struct Tree(Option<SharedBox<Node>>);

/// Nodes that are in no tree. Each one's first child is the next.
#[derive(Default)]
pub struct Stack {
    top: Tree,
    len: usize,
}

shareable!(Summary { due, has_leases });
shareable!(Node { id, rank, children, summary, lane });
shareable!(Tree(root));
shareable!(Stack { top, len });

impl Node {
    pub fn unused(rank: u32) -> Self {
        let children = Default::default();
        Self { id: LaneId::BEFORE_ALL, rank, children, summary: Summary::NONE, lane: Lane::EMPTY }
    }

    fn sum_up(&mut self) {
        let [before, after] = &self.children;
        self.summary = Summary::of(&self.lane).and(before.summary()).and(after.summary());
    }
}

impl Stack {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, mut node: SharedBox<Node>) {
        node.children[0] = take(&mut self.top);
        (self.top, self.len) = (Tree(Some(node)), self.len + 1);
    }

    pub fn pop(&mut self) -> Option<SharedBox<Node>> {
        let mut node = self.top.0.take()?;
        (self.top, self.len) = (take(&mut node.children[0]), self.len - 1);
        Some(node)
    }
}

impl Tree {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn summary(&self) -> Summary {
        self.0.as_ref().map_or(Summary::NONE, |root| root.summary)
    }

    pub fn get(&self, id: LaneId) -> Option<&Lane> {
        let mut node = self.0.as_ref()?;
        while node.id != id {
            node = node.children[usize::from(id > node.id)].0.as_ref()?;
        }
        Some(&node.lane)
    }

    /// Visits in order the lanes beyond `after` that are `wanted`. A tree must be wanted if one of
    /// its lanes is.
    pub fn visit(
        &self,
        after: LaneId,
        wanted: &impl Fn(Summary) -> bool,
        visit: &mut impl FnMut(LaneId, &Lane) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let Some(node) = self.0.as_ref().filter(|it| wanted(it.summary)) else {
            return Continue(());
        };
        if node.id > after {
            node.children[0].visit(after, wanted, visit)?;
            if wanted(Summary::of(&node.lane)) {
                visit(node.id, &node.lane)?;
            }
        }
        node.children[1].visit(after, wanted, visit)
    }

    /// Adds an empty lane that the tree lacks, in a node that was in no tree.
    pub fn add(&mut self, id: LaneId, mut node: SharedBox<Node>) {
        *node = Node { id, ..Node::unused(hash(&(node.rank, id.priority, id.bucket)) as u32) };
        let [before, after] = take(self).split(id);
        *self = before.join(Self(Some(node))).join(after);
    }

    /// Changes a lane if the tree has it, and moves its node to `freed` if that leaves it empty.
    pub fn change(&mut self, id: LaneId, change: impl FnOnce(&mut Lane), freed: &mut Stack) {
        let Some(node) = &mut self.0 else { return };
        match id.cmp(&node.id) {
            Ordering::Less => node.children[0].change(id, change, freed),
            Ordering::Greater => node.children[1].change(id, change, freed),
            Ordering::Equal => {
                change(&mut node.lane);
                if node.lane.is_empty() {
                    let [before, after] = take(&mut node.children);
                    replace(self, before.join(after)).clear(freed);
                    return;
                }
            }
        }
        node.sum_up();
    }

    pub fn clear(&mut self, freed: &mut Stack) {
        if let Some(mut node) = self.0.take() {
            node.children.iter_mut().for_each(|child| child.clear(freed));
            freed.push(node);
        }
    }

    fn of(mut node: SharedBox<Node>, children: [Self; 2]) -> Self {
        node.children = children;
        node.sum_up();
        Self(Some(node))
    }

    /// The lanes before `id`, and those after it.
    fn split(self, id: LaneId) -> [Self; 2] {
        let Some(mut root) = self.0 else { return Default::default() };
        let [left, right] = take(&mut root.children);
        if id < root.id {
            let [before, after] = left.split(id);
            [before, Self::of(root, [after, right])]
        } else {
            let [before, after] = right.split(id);
            [Self::of(root, [left, before]), after]
        }
    }

    fn join(self, after: Self) -> Self {
        match (self.0, after.0) {
            (Some(mut first), Some(second)) if first.rank > second.rank => {
                let [left, right] = take(&mut first.children);
                Self::of(first, [left, right.join(Self(Some(second)))])
            }
            (Some(first), Some(mut second)) => {
                let [left, right] = take(&mut second.children);
                Self::of(second, [Self(Some(first)).join(left), right])
            }
            (first, second) => Self(first.or(second)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::collections::BTreeMap;

    use super::super::lane::{Key, Span};
    use super::*;
    use crate::pg::shmem::SharedArray;
    use crate::test_random::Random;

    fn lane(priority: usize) -> LaneId {
        LaneId { priority: priority as i16, bucket: 0 }
    }

    fn nodes(count: usize) -> Stack {
        let mut free = Stack::default();
        SharedArray::for_test_with(count, || Node::unused(0))
            .into_boxes()
            .for_each(|it| free.push(it));
        free
    }

    fn put(tree: &mut Tree, free: &mut Stack, id: LaneId, at: Time) {
        tree.add(id, free.pop().unwrap());
        tree.change(id, |lane| lane.publish(Span::of(Key { at, id: 1 }), at), free);
    }

    /// Also returns how many nodes it looked at.
    fn due(tree: &Tree, after: LaneId, now: Time) -> (Vec<LaneId>, usize) {
        let (mut found, looks) = (Vec::new(), Cell::new(0));
        let is_due = |summary: Summary| {
            looks.set(looks.get() + 1);
            summary.due <= now
        };
        _ = tree.visit(after, &is_due, &mut |id, _| {
            found.push(id);
            Continue(())
        });
        (found, looks.get())
    }

    #[test]
    fn holds_what_a_plain_map_holds() {
        let mut free = nodes(50);
        let (mut random, mut tree, mut plain) = (Random(1), Tree::default(), BTreeMap::new());
        for _ in 0..20_000 {
            let (id, time) = (lane(random.below(50)), Time(random.below(100) as i64));
            if plain.remove(&id).is_some() {
                tree.change(id, |lane| *lane = Lane::EMPTY, &mut free);
            } else {
                put(&mut tree, &mut free, id, time);
                plain.insert(id, time);
            }
            let after = lane(random.below(50));
            let wanted = plain.iter().filter(|&(&id, &at)| id > after && at <= time);
            assert!(wanted.map(|(id, _)| id).eq(&due(&tree, after, time).0));
            assert_eq!(tree.get(id).is_some(), plain.contains_key(&id));
            assert_eq!(free.len() + plain.len(), 50);
        }
    }

    #[test]
    fn one_lane_is_found_among_very_many_in_a_few_steps() {
        let (mut tree, mut free) = (Tree::default(), nodes(25_000));
        let time = |priority| Time(i64::from(priority != 20_000));
        (0..25_000).for_each(|it| put(&mut tree, &mut free, lane(it), time(it)));
        let (found, looks) = due(&tree, LaneId::BEFORE_ALL, Time(0));
        assert_eq!(found, [lane(20_000)]);
        assert!(looks < 200, "{looks}");
    }
}
