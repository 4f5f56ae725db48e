//! Starting handlers, and what follows when one ends.

use anyhow::anyhow;
use tokio::time::Instant;

use super::{Dispatcher, Event};
use crate::work::brake::Health;
use crate::work::handler::{Outcome, Stop};
use crate::work::held::Key;
use crate::work::job::{Job, Verdict};
use crate::work::log::note;
use crate::work::outbox::Report;

impl Dispatcher {
    pub(super) fn start_runs(&mut self, now: Instant) {
        if self.shutdown.is_draining() {
            self.release_waiting(now);
        }
        while self.running < self.options.jobs
            && let Some((key, job)) = self.waiting.pop_front()
        {
            let Some(lost) = self.held.start(key) else { continue };
            let stop = Stop { lost, hurry: self.shutdown.hurry(), timeout: self.options.timeout };
            let handler = self.handler.clone();
            self.running += 1;
            // Boxed, since spawning would copy it several times.
            self.tasks.spawn(Box::pin(async move {
                let outcome = handler.run(&job, stop).await;
                Event::Ran(key, job, outcome)
            }));
        }
    }

    pub(super) fn end_run(&mut self, key: Key, job: Job, outcome: Outcome, now: Instant) {
        self.running -= 1;
        self.conclude(key, job, outcome.verdict, now);
        match outcome.health {
            // Nobody waits for such a worker to recover: it is run by hand, or again by cron.
            Health::Down(reason) if self.options.once => self.shutdown.fail(anyhow!(reason)),
            health => {
                if let Some(news) = self.brake.observe(&health, now) {
                    note!("{news}");
                    if self.brake.next_trial().is_some() {
                        self.release_waiting(now);
                    }
                }
            }
        }
    }

    pub(super) fn conclude(&mut self, key: Key, job: Job, verdict: Verdict, now: Instant) {
        if !self.held.contains(key) {
            return;
        }
        if let Verdict::Failed(failure) = &verdict {
            let Job { id, attempt, max_attempts, .. } = job;
            note!("job {id} failed on attempt {attempt} of {max_attempts}: {}", failure.reason);
        }
        self.outbox.add(Report::new(key, job.id, job.receipt, verdict), now);
    }

    fn release_waiting(&mut self, now: Instant) {
        while let Some((key, job)) = self.waiting.pop_front() {
            self.conclude(key, job, Verdict::Released, now);
        }
    }
}
