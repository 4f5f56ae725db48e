//! Keeping the tallies of concurrency limits fit to be used.

use std::time::{Duration, Instant};

use super::budget::{Budget, Progress};
use crate::flow::limits;
use crate::job::queue;
use crate::pg::clock;
use crate::shared;
use crate::shared::tallies::Tally;
use crate::time::Time;

/// A tally is counted again this long before its first lease may end, and at least this often.
const AHEAD: Duration = Duration::from_secs(1);
const EVERY: Duration = Duration::from_secs(20);
/// Counting holds up the queue's claims.
const REST_FACTOR: u32 = 20;
const SHORTEST_REST: Duration = Duration::from_millis(200);
/// Spent slots are deleted when there may be this many more than live ones.
const SLACK: usize = 256;

pub fn recount_due(budget: Budget) -> Progress {
    let installation = queue::installation();
    let all = || shared::with_tallies(|tallies| tallies.all_in(installation)).unwrap_or_default();
    let mut rows = 0;
    for (queue, tally) in all() {
        if due(&tally) <= clock::now() && !budget.is_spent(rows) {
            let started = Instant::now();
            // Set first, so that a queue whose lock cannot be had does not keep the others waiting.
            let rest = |rest: Duration| {
                let now = Instant::now();
                shared::with_tallies(|tallies| tallies.rest(&queue, now, now + rest))
            };
            rest(EVERY / 4);
            limits::recount(&queue);
            rest((started.elapsed() * REST_FACTOR).max(SHORTEST_REST));
            rows += tally.running.max(SLACK);
        }
    }
    let next = all().iter().map(|(_, tally)| due(tally)).min();
    Progress { count: 0, next: next.unwrap_or(Time::NEVER) }
}

fn due(tally: &Tally) -> Time {
    let (now, moment) = (clock::now(), Instant::now());
    let at = |it: Option<Instant>| it.map_or(now, |it| now + it.saturating_duration_since(moment));
    let wanted = if tally.is_ready() && tally.taken <= tally.running + SLACK {
        (tally.recount_at - AHEAD).min(at(tally.filled_at.map(|it| it + EVERY)))
    } else {
        now
    };
    wanted.max(at(tally.rests_until))
}
