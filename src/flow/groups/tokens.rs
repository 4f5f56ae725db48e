//! How a group's pause and rate limit bound its turns.
//!
//! No more of its jobs wait for a worker than it has tokens, so that claims do not have to pass over
//! the others. Where a turn is free and a token is not, the next job sleeps in its lane until then.

use super::members::Members;
use crate::flow::limits::RateLimit;
use crate::flow::locks;
use crate::job::group_rules::GroupRules;
use crate::job::{Job, lock};
use crate::time::Time;

/// Under a small rate limit each token matters, and the jobs that wait for a worker are counted exactly.
pub(super) fn allow_a_rough_count(rules: &GroupRules) -> bool {
    const SMALL_LIMIT: i32 = 64;
    rules.rate_limit.is_none_or(|limit| limit > SMALL_LIMIT)
}

pub(super) struct Tokens {
    rate: Option<RateLimit>,
    pub available: usize,
    /// A job that is due by then has to wait for a token, or takes one of those that are there.
    horizon: Time,
}

impl Tokens {
    /// Those that open transactions have spent are gone.
    pub fn read(group: Members, rules: &GroupRules, now: Time) -> Self {
        if rules.paused {
            return Self { rate: None, available: 0, horizon: Time::NEVER };
        }
        let read = || RateLimit::of_group(group.queue, group.key, rules, now);
        let rate = read();
        if rate.as_ref().is_some_and(|it| it.is_from_the_future) {
            let lock = locks::group_rate(group.queue, group.key);
            lock.acquire();
            read().inspect(|it| it.spend(0));
            lock.release();
        }
        let available = rate.as_ref().map_or(usize::MAX, RateLimit::available);
        let horizon = rate.as_ref().filter(|_| available == 0).map_or(now, RateLimit::next_token);
        Self { rate, available, horizon }
    }

    /// Whether the job needs one of them when it has a turn. One that another transaction holds is
    /// taken to be claimed, and so to have had its token.
    pub fn are_needed_by(&self, job: &Job) -> bool {
        let is_claimed = || job.turn == Some(true) && self.rate.is_some() && lock::is_held(job);
        !job.has_lease() && job.run_at <= self.horizon && !is_claimed()
    }

    /// When the `next` job should ask again, given that `ready` jobs are to have a token before it.
    pub fn time_for(&self, next: &Job, ready: usize, now: Time) -> Option<Time> {
        let RateLimit { rate, level, last_spent_at, .. } = *self.rate.as_ref()?;
        if ready < rate.limit as usize {
            return Some(rate.when_it_has(ready + 1, level));
        }
        // Only a claim makes room in the bucket, and one that stays open tells nobody. So the job looks
        // now and then, and ever more seldom in a group that nobody works on.
        let idle = now.since(last_spent_at.max(next.run_at));
        Some(now + idle.max(rate.period / rate.limit as u32))
    }
}
