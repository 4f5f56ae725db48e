//! The locks that this layer takes on things other than rows, in the order in which a commit takes
//! them. Each lasts until the transaction ends, unless it is released.

use crate::pg::lock::{Kind, Lock, Mode};
use crate::shared::group_floors::GroupId;
use crate::shared::queue_key::QueueKey;

pub const STRIPES: u64 = 512;

/// Held by each claim of the queue, for the call only: exclusively if the queue has a limit.
pub fn claim(queue: &QueueKey, mode: Mode) -> Lock {
    Lock::new(Kind::Claim, queue.hash(), mode).of_queue(&queue.name)
}

/// Held shared by a commit that finishes jobs, and exclusively by one that adds dependencies.
pub fn finishing(mode: Mode) -> Lock {
    Lock::new(Kind::Finishing, 0, mode)
}

/// Held by a commit that deletes dependencies.
pub fn edges() -> Lock {
    Lock::new(Kind::Edges, 0, Mode::Exclusive)
}

/// Groups share a fixed number of locks, so that a commit which touches many takes few.
pub fn stripe_of(group: GroupId) -> u64 {
    group.number() % STRIPES
}

/// Held by a commit that settles one of the stripe's groups.
pub fn stripe(number: u64) -> Lock {
    Lock::new(Kind::Stripe, number, Mode::Exclusive)
}

/// Held by an open transaction whose claim has given turns in the group, which others cannot see
/// yet. Nobody waits for it.
pub fn early_turn(group: GroupId) -> Lock {
    Lock::new(Kind::EarlyTurn, group.number(), Mode::Exclusive)
}

/// Held shared by each batch of the background worker, which never waits for it, and exclusively by
/// a commit that puts the chores on hold.
pub fn arrival(mode: Mode) -> Lock {
    Lock::new(Kind::Arrival, 0, mode)
}
