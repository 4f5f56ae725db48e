//! Moving the minutes that are over from shared memory to the history, and removing the old ones.

use std::ops::ControlFlow::{Break, Continue};

use super::budget::{Budget, Progress};
use super::slow_walk::with_throttle;
use crate::job::queue;
use crate::ops::summary;
use crate::pg::clock;
use crate::pg::spi::Snapshot::{Latest, WithDead};
use crate::pg::spi::statements;
use crate::shared::history::{Minute, Timing};
use crate::shared::queue_key::QueueKey;
use crate::time::Time;
use crate::{config, shared};

statements! {
    /// A minute comes a second time if the clock was set back, or a commit came late for it.
    ADD = "
        INSERT INTO queue_ext.history AS old (
            queue, minute, pushed, claimed, done, retried, dead, ready, wait_p50, wait_p99, run_p50, run_p99)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
        ON CONFLICT (queue, minute) DO UPDATE
        SET pushed = old.pushed + $3, claimed = old.claimed + $4, done = old.done + $5,
            retried = old.retried + $6, dead = old.dead + $7, ready = $8,
            wait_p50 = coalesce(old.wait_p50, $9), wait_p99 = coalesce(old.wait_p99, $10),
            run_p50 = coalesce(old.run_p50, $11), run_p99 = coalesce(old.run_p99, $12)";
    OLDEST = "SELECT minute, pushed FROM queue_ext.history WHERE minute >= $1 ORDER BY minute";
    REMOVE = "DELETE FROM queue_ext.history WHERE minute >= $1 AND minute <= $2";
}

/// So many jobs are counted for the column `ready`, in all and in one queue. Beyond that it is estimated.
const MOST_COUNTED: usize = 50_000;
const MOST_IN_A_QUEUE: usize = 5000;

pub fn write_and_trim(budget: Budget) -> Progress {
    let now = clock::now();
    remove_old(budget, now).and(write_minutes(budget, now))
}

/// The minutes that a batch has taken from shared memory. If it fails, they go back for the next try.
struct Taken(Vec<(QueueKey, Minute)>);

impl Drop for Taken {
    fn drop(&mut self) {
        for (queue, minute) in self.0.drain(..).filter(|_| std::thread::panicking()) {
            shared::with_queue(&queue, |partition| partition.put_back(&queue, minute));
        }
    }
}

fn write_minutes(budget: Budget, now: Time) -> Progress {
    const AT_ONCE: usize = 256;
    let (installation, mut over, mut next) = (queue::installation(), Vec::new(), Time::NEVER);
    shared::each_partition(|partition| {
        for slot in partition.registry.queues_in(installation) {
            match &slot.minute {
                Some(minute) if minute.is_over(now) => over.push(slot.key()),
                Some(minute) => next = next.min(minute.end()),
                None => {}
            }
        }
    });
    let (most, mut count) = (MOST_IN_A_QUEUE.min(MOST_COUNTED / over.len().max(1)), 0);
    let mut taken = Taken(Vec::new());
    for queues in over.chunks(AT_ONCE) {
        if budget.is_spent(count) {
            return Progress { count, next: Time::DAWN };
        }
        for (queue, ready) in queues.iter().zip(summary::ready_in(queues, most)) {
            let minute = shared::with_queue(queue, |it| it.registry.take_minute(queue)).flatten();
            if let Some(minute) = minute.filter(|_| config::keeps_history()) {
                taken.0.push((queue.clone(), minute));
                add(queue, &minute, ready);
            }
        }
        count += queues.len();
    }
    Progress { count, next }
}

fn add(queue: &QueueKey, minute: &Minute, ready: i64) {
    let counts = minute.counts;
    let [wait, run] = [Timing::Wait, Timing::Run]
        .map(|timing| [50, 99].map(|percent| minute.percentile(timing, percent)));
    #[rustfmt::skip]
    ADD.run(Latest, &[
        &queue.name, &minute.start, &counts.pushed, &counts.claimed, &counts.done, &counts.retried,
        &counts.dead, &ready, &wait[0], &wait[1], &run[0], &run[1],
    ]);
}

/// It goes on from where it was, so that it passes the dead rows under an old snapshot only once.
fn remove_old(budget: Budget, now: Time) -> Progress {
    let from = with_throttle(|throttle| throttle.history_from).flatten().unwrap_or(Time::DAWN);
    let (kept_from, mut rows, mut last) = (now - config::keep_history(), 0, None);
    OLDEST.scan(WithDead, &[&from], |row| {
        let minute: Time = row.get();
        if minute >= kept_from || rows >= budget.rows {
            return Break(());
        }
        (rows, last) = (rows + 1, Some(minute));
        Continue(())
    });
    let Some(last) = last else { return Progress::NOTHING };
    let count = REMOVE.run(Latest, &[&from, &last]) as usize;
    // The floor follows one batch behind: it passes a stretch only once that is seen to be empty.
    if count == 0 {
        with_throttle(|throttle| throttle.history_from = Some(Time(last.0 + 1)));
    }
    Progress { count, next: Time::DAWN }
}
