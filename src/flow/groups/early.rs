//! Turns that a claim gives without waiting for a commit: in groups whose sleeping job has
//! fallen due, in groups that were left over, and for `queue_next` in those that its own transaction
//! has touched.

use std::collections::{BTreeMap, BTreeSet};

use super::recall::recall;
use super::turns::Group;
use crate::flow::{leftovers, locks};
use crate::job::group_rules::GroupRules;
use crate::job::settings;
use crate::pg::clock;
use crate::pg::lock::Mode;
use crate::shared;
use crate::shared::cache::Subject;
use crate::shared::group_floors::GroupFloor;
use crate::shared::queue_key::{QueueKey, hash};
use crate::text::Text;
use crate::time::Time;
use crate::txn::commit_work::{GroupNews, Settled};
use crate::txn::{self, Transaction};

/// Each such group takes a place in the lock table until the transaction ends.
const MOST_GROUPS: usize = 256;

/// For a claim that wants `room` more jobs. `fallen_due` has the ids of the jobs that it came
/// across, by group. Returns whether it gave any turn.
pub fn give_turns_early(
    queue: &QueueKey,
    fallen_due: BTreeMap<Text, GroupFloor>,
    (room, may_stay_open): (usize, bool),
    now: Time,
) -> bool {
    let mut keys = BTreeSet::new();
    for (key, ids) in fallen_due {
        txn::with(|txn| txn.work().unsettled.group(queue, &key).add(&GroupNews::vague(ids)));
        keys.insert(key);
    }
    if room > 0 {
        keys.extend(leftovers::groups_of(queue, room.min(MOST_GROUPS) + leftovers::BATCH / 4));
    }
    let mut turns = 0;
    for key in keys {
        if turns < room && !(may_stay_open && is_better_left_to_a_commit(queue, &key)) {
            txn::with(Transaction::begin_look);
            turns += settle((queue.clone(), key), room - turns, false, now);
        }
    }
    turns > 0
}

/// Nobody else could give a turn in the group while this transaction stays open. A throttled group would
/// then run one job at a time, since each of its turns is given as a token comes.
fn is_better_left_to_a_commit(queue: &QueueKey, key: &Text) -> bool {
    let is_throttled = |rules: GroupRules| rules.rate_limit.is_some() && rules.concurrency > 1;
    shared::exists() && is_throttled(GroupRules::of(queue, &settings::of(queue), key))
}

/// For a claim of up to `n` jobs that is to see its own transaction's work in the queue's groups.
pub fn settle_own(queue: &QueueKey, n: usize) {
    if !txn::with(|txn| txn.has_groups()) {
        return;
    }
    let groups: Vec<_> = txn::with(|txn| {
        txn.begin_look();
        let groups = txn.looks.to_do.groups.range((queue.clone(), Text::default())..);
        groups.map(|(group, _)| group.clone()).take_while(|(it, _)| it == queue).collect()
    });
    let now = clock::now();
    groups.into_iter().for_each(|group| _ = settle(group, n, true, now));
}

/// Returns how many turns it gave. A group that cannot be had is left to the commit.
fn settle(group: (QueueKey, Text), most_turns: usize, may_wait: bool, now: Time) -> usize {
    let ((queue, key), subject) = (&group, Subject::new(&group.0, &group.1));
    let (is_held, held) = txn::with(|txn| txn.early_locks(subject));
    if !is_held && held >= MOST_GROUPS {
        txn::with(|txn| txn.looks.to_do.groups.remove(&group));
        return 0;
    }
    if !is_held && !lock(queue, key, subject, may_wait) {
        return 0;
    }
    let mut news = txn::with(|txn| txn.take_group_news(&group));
    let known = recall(queue, key, subject, &mut news);
    let found = Group::settle(&known, news.ids.holding, most_turns, now);
    if is_held || found.has_changed {
        let (floor, stamp, rules) = (found.floor, known.stamp, hash(&known.rules));
        let is_complete = found.is_complete && !found.is_cut_short;
        txn::with(|txn| {
            txn.note_settled(&group, subject, Settled { floor, stamp, rules, is_complete })
        });
    } else {
        locks::early_turn(subject).release();
    }
    found.turns_given
}

/// Succeeds if nobody is settling the group, and keeps later commits from it. A caller that holds no
/// claim lock may wait for a commit that settles a few groups, as its own commit would.
fn lock(queue: &QueueKey, key: &Text, group: Subject, may_wait: bool) -> bool {
    let stripe = locks::stripe(locks::stripe_of(queue, key));
    locks::turns(queue, Mode::Shared).try_while(|| {
        may_wait.then(|| stripe.acquire());
        let is_locked = stripe.try_while(|| locks::early_turn(group).try_acquire());
        may_wait.then(|| stripe.release());
        is_locked
    })
}
