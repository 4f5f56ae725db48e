//! Turns that a claim gives without waiting for a commit: in loose groups whose delayed job has
//! fallen due, and in groups that were left over.

use std::collections::BTreeMap;

use super::turns::{self, Group};
use crate::flow::{leftovers, locks};
use crate::pg::lock::Mode;
use crate::shared::cache::Subject;
use crate::shared::group_floors::GroupFloor;
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::Spans;
use crate::text::Text;
use crate::time::Time;
use crate::txn;
use crate::txn::commit_work::GroupNews;

/// Each such group takes a place in the lock table until the transaction ends.
const MOST_GROUPS: usize = 256;

/// For a claim that wants `room` more jobs. `fallen_due` has the ids of the jobs that it came
/// across, by group. Returns whether it gave any turn.
pub fn give_turns_early(
    queue: &QueueKey,
    fallen_due: BTreeMap<Text, GroupFloor>,
    room: usize,
    now: Time,
) -> bool {
    let mut groups = fallen_due;
    if room > 0 {
        for key in leftovers::groups_of(queue, room.min(MOST_GROUPS) + leftovers::BATCH / 4) {
            groups.entry(key).or_default();
        }
    }
    let mut turns = 0;
    for (key, mut ids) in groups {
        let subject = Subject::new(queue, &key);
        let may_lock = || txn::with(|txn| txn.uncommitted().early_turns) < MOST_GROUPS;
        let mut has_changed = false;
        if turns < room && may_lock() && try_lock(queue, &key, subject) {
            let mut unknown = ids;
            txn::with(|txn| txn.add_own_group(queue, &key, &mut unknown));
            let (_, floor) = turns::floor(queue, &key, subject, GroupNews::vague(unknown));
            let group = Group::settle(queue, &key, (floor, Spans::NONE), room - turns, now);
            (turns, has_changed) = (turns + group.turns_given, group.has_changed);
            if has_changed {
                ids.add(&group.floor);
                txn::with(|txn| txn.note_uncommitted().early_turns += 1);
            } else {
                locks::early_turn(subject).release();
            }
        }
        if has_changed || !ids.waiting.is_empty() {
            txn::with(|txn| txn.work().unsettled.group(queue, &key).add(&GroupNews::vague(ids)));
        }
    }
    turns > 0
}

/// Succeeds if no commit is settling the group, and keeps later ones from it.
fn try_lock(queue: &QueueKey, key: &Text, group: Subject) -> bool {
    let (turns, stripe) =
        (locks::turns(queue, Mode::Shared), locks::stripe(locks::stripe_of(queue, key)));
    let lock_group = || locks::early_turn(group).try_acquire();
    turns.try_while(|| stripe.try_while(lock_group))
}
