//! Groups, and the locks under which their turns are given. `turns` settles one group.
//!
//! All the locks are one queue's. A commit with a few groups holds the queue's *turn lock* shared,
//! and the locks of those groups' stripes. A commit with many holds the turn lock exclusively, and
//! settles them before it takes any lock that other queues need. A commit that holds another lock
//! never waits for a turn lock, so nobody in another queue is kept waiting through it.

mod admission;
mod early;
mod members;
mod recall;
mod tokens;
mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::mem::take;

pub use self::admission::GroupAdmission;
pub use self::early::{give_turns_early, settle_own};
use self::members::Members;
use self::turns::Group;
use super::leftovers::{self, When};
use super::locks;
use crate::pg::clock;
use crate::pg::lock::Mode;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::cache::Subject;
use crate::shared::group_floors::GroupFloor;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::txn;
use crate::txn::commit_work::{GroupNews, MOST_IN_MEMORY, Unsettled};

statements! {
    NEXT_GROUP = "
        SELECT group_key FROM queue_ext.job
        WHERE queue = $1 AND group_key > $2 AND turn IS NOT NULL ORDER BY group_key LIMIT 1";
}

/// How many groups a commit settles under locks that other queues may need.
const FEW: usize = leftovers::BATCH;

/// Settling a group in which more jobs than this may have to be read counts as settling many.
const MOST_MEMBERS: usize = 2000;

/// What a commit may do to get its groups settled.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// Wait for no turn lock, since other queues' calls may be waiting for the rows that it holds.
    NoWait,
    OneQueue,
    Unbounded,
}

/// One commit's dealings with groups.
#[derive(Default)]
pub struct Groups {
    /// The floors that it has found so far, of which shared memory knows nothing yet.
    settled: BTreeMap<Subject, GroupFloor>,
}

impl Groups {
    /// For a commit that holds no lock yet. Leaves only a few groups in `work`: of the others, it
    /// settles those of the queue that has the most, and writes the rest down.
    pub fn settle_bulk(work: &mut Unsettled, effort: Effort) -> Self {
        let mut sizes: BTreeMap<QueueKey, usize> = BTreeMap::new();
        for (group, news) in &work.groups {
            *sizes.entry(group.0.clone()).or_default() +=
                if is_large(group, news) { FEW + 1 } else { 1 };
        }
        let is_few = sizes.values().sum::<usize>() <= FEW && work.regrouped.is_empty();
        sizes.extend(work.regrouped.keys().map(|queue| (queue.clone(), usize::MAX)));
        if is_few {
            let only = sizes.keys().next().filter(|_| sizes.len() == 1 && effort != Effort::NoWait);
            only.inspect(|queue| locks::turns(queue, Mode::Shared).acquire());
            return Self::default();
        }
        let largest = sizes.iter().max_by_key(|&(_, size)| size).map(|(queue, _)| queue);
        let is_free = |queue: &&QueueKey| locks::turns(queue, Mode::Exclusive).try_acquire();
        let bulk: BTreeSet<&QueueKey> = match effort {
            Effort::NoWait => largest.filter(is_free).into_iter().collect(),
            Effort::OneQueue => largest.into_iter().collect(),
            Effort::Unbounded => sizes.keys().take(4 * FEW).collect(),
        };
        let mut own = Unsettled::default();
        (own.groups, work.groups) =
            take(&mut work.groups).into_iter().partition(|((queue, _), _)| bulk.contains(queue));
        (own.regrouped, work.regrouped) =
            take(&mut work.regrouped).into_iter().partition(|(queue, _)| bulk.contains(queue));
        let mut large = Unsettled::default();
        (large.groups, work.groups) =
            take(&mut work.groups).into_iter().partition(|(group, news)| is_large(group, news));
        leftovers::leave(&large, When::Now);
        leftovers::leave(&all_but_a_few(work), When::Now);

        bulk.iter().for_each(|queue| locks::turns(queue, Mode::Exclusive).acquire());
        for (queue, after) in take(&mut own.regrouped) {
            // The worker goes on in short steps, since the queue's own calls wait for each.
            let most = if after.is_empty() { MOST_IN_MEMORY } else { 4 * FEW };
            list_groups(
                queue,
                after,
                if effort == Effort::Unbounded { usize::MAX } else { most },
                &mut own,
            );
        }
        let (mut groups, mut held_up) = (Self::default(), Unsettled::default());
        groups.settle_each(take(&mut own.groups), &mut held_up);
        leftovers::leave(&own, When::Now);
        leftovers::leave(&held_up, When::AfterAPause);
        groups
    }

    /// Settles a few of the groups in `work`, and leaves the others there. Those for which it would
    /// have to wait go to `held_up`.
    pub fn settle_few(&mut self, work: &mut Unsettled, held_up: &mut Unsettled) {
        let rest = all_but_a_few(work);
        let regrouped = std::mem::replace(&mut work.regrouped, rest.regrouped);
        let mut few = Unsettled::default();
        few.groups = std::mem::replace(&mut work.groups, rest.groups);
        for (queue, after) in regrouped {
            let room = FEW.saturating_sub(few.groups.len());
            if room > 0 && locks::turns(&queue, Mode::Exclusive).try_acquire() {
                list_groups(queue, after, room, &mut few);
            } else {
                work.regroup(queue, after);
            }
        }
        work.regrouped.append(&mut few.regrouped);

        let queues: BTreeSet<QueueKey> =
            few.groups.keys().map(|(queue, _)| queue.clone()).collect();
        for busy in queues.iter().filter(|queue| !locks::turns(queue, Mode::Shared).try_acquire()) {
            few.groups.retain(|(queue, key), news| {
                (queue == busy).then(|| held_up.group(queue, key).add(news)).is_none()
            });
        }
        let stripes: BTreeSet<u64> =
            few.groups.keys().map(|(queue, key)| locks::stripe_of(queue, key)).collect();
        stripes.iter().for_each(|&number| locks::stripe(number).acquire());
        self.settle_each(few.groups, held_up);
    }

    fn settle_each(
        &mut self,
        groups: BTreeMap<(QueueKey, Text), GroupNews>,
        held_up: &mut Unsettled,
    ) {
        for ((queue, key), mut news) in groups {
            let subject = Subject::new(&queue, &key);
            if !locks::early_turn(subject).try_acquire() {
                held_up.group(&queue, &key).add(&news);
                continue;
            }
            locks::early_turn(subject).release();

            self.settled.get(&subject).inspect(|&&settled| news.add(&GroupNews::vague(settled)));
            let known = recall::recall(&queue, &key, subject, &mut news);
            let mut floor = known.floor;
            if !news.is_settled() {
                let group = Group::settle(&known, news.ids.holding, usize::MAX, clock::now());
                floor = group.floor;
                if !group.is_complete {
                    held_up.touch_group(&queue, &key);
                }
            }
            known.stamp.inspect(|&stamp| txn::with(|txn| txn.hints().group_floor(stamp, floor)));
            self.settled.insert(subject, floor);
        }
    }
}

fn is_large((queue, key): &(QueueKey, Text), news: &GroupNews) -> bool {
    recall::is_larger_than(MOST_MEMBERS, Members { queue, key }, news)
}

/// Moves out of `work` the groups and the regrouped queues beyond the first few.
fn all_but_a_few(work: &mut Unsettled) -> Unsettled {
    let mut rest = Unsettled::default();
    if let Some(first) = work.groups.keys().nth(FEW).cloned() {
        rest.groups = work.groups.split_off(&first);
    }
    if let Some(first) = work.regrouped.keys().nth(FEW).cloned() {
        rest.regrouped = work.regrouped.split_off(&first);
    }
    rest
}

/// Adds to `work` the `most` groups of the queue that come `after` a key, and where to go on from.
fn list_groups(queue: QueueKey, after: Text, most: usize, work: &mut Unsettled) {
    let next =
        |after: &Text| NEXT_GROUP.first(Latest, &[&queue.name, after], |row| row.get::<Text>());
    for (key, count) in successors(next(&after), next).zip(1..) {
        work.touch_group(&queue, &key);
        if count == most {
            return work.regroup(queue.clone(), key);
        }
    }
}
