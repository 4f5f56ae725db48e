//! Whether a claim may take a job that has its group's turn.
//!
//! A group that is settled has no turn out that its rules do not allow, so the answer is nearly always
//! yes. But a change of the rules may not be settled yet, and a job may be claimed many times in one
//! turn. So only this check is exact, and only it spends tokens.

use super::members::Members;
use super::recall;
use crate::flow::limits::RateLimit;
use crate::flow::{leftovers, locks};
use crate::job::group_rules::GroupRules;
use crate::job::settings::Settings;
use crate::pg::clock;
use crate::pg::lock::Lock;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::txn;

pub struct GroupAdmission<'a> {
    queue: &'a QueueKey,
    settings: &'a Settings,
    /// The group of the last job.
    open: Option<Group>,
}

struct Group {
    key: Text,
    rules: GroupRules,
    /// Whether more jobs have a turn than its concurrency, once that has been looked into.
    has_too_many_turns: Option<bool>,
    rate: Option<(Lock, RateLimit)>,
    taken: usize,
}

impl<'a> GroupAdmission<'a> {
    pub fn new(queue: &'a QueueKey, settings: &'a Settings) -> Self {
        Self { queue, settings, open: None }
    }

    /// Counts a job as claimed, or returns false if its group holds it back.
    pub fn admit(&mut self, key: Option<&[u8]>, has_lapsed: bool) -> bool {
        if self.open.as_ref().is_some_and(|group| Some(&*group.key) != key) {
            self.close();
        }
        let Some(key) = key.filter(|_| self.settings.has_group_settings || has_lapsed) else {
            return true;
        };
        let group = self.open.get_or_insert_with(|| Group::open(self.queue, self.settings, key));
        // It kept its turn while it ran, however the concurrency was lowered meanwhile.
        if has_lapsed {
            group.count_turns(self.queue);
        }
        let has_token = group.rate.as_ref().is_none_or(|(_, rate)| rate.available() > group.taken);
        let is_admitted =
            has_token && !group.rules.paused && group.has_too_many_turns != Some(true);
        group.taken += usize::from(is_admitted);
        is_admitted
    }

    /// Spends the last group's tokens, and lets other claims at them. Call it when a scan ends.
    pub fn close(&mut self) {
        let Some(Group { key, rules, rate: Some((lock, rate)), taken, .. }) = self.open.take()
        else {
            return;
        };
        if taken > 0 {
            rate.spend(taken);
            // The group may have a free turn, for whose token it could not wait while the bucket was full.
            if rules.concurrency > 1 {
                txn::with(|txn| {
                    txn.work().unsettled.group(self.queue, &key).no_longer_ready += taken as u32
                });
            }
        }
        lock.release();
    }
}

impl Group {
    fn open(queue: &QueueKey, settings: &Settings, key: &[u8]) -> Self {
        let (rules, key) = (GroupRules::of(queue, settings, key), Text::from(key));
        let mut group = Self { key, rules, has_too_many_turns: None, rate: None, taken: 0 };
        if txn::with(|txn| txn.has_touched(queue, &group.key))
            || leftovers::has_group(queue, &group.key)
        {
            group.count_turns(queue);
        }
        group.rate = rules.rate_limit.and_then(|_| {
            let lock = locks::group_rate(queue, &group.key);
            lock.acquire();
            Some((lock, RateLimit::of_group(queue, &group.key, &rules, clock::now())?))
        });
        group
    }

    fn count_turns(&mut self, queue: &QueueKey) {
        self.has_too_many_turns.get_or_insert_with(|| {
            let members = Members { queue, key: &self.key };
            recall::has_more_turns_than(self.rules.concurrency, members)
        });
    }
}
