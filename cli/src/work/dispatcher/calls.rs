//! When to call the database, and what follows from each answer.

use anyhow::anyhow;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Claiming, Dispatcher, Event};
use crate::work::held::Key;
use crate::work::outbox::Report;
use crate::work::queue::{self, Cause, Claim, Claimed, Fault, Session, Status};

impl Dispatcher {
    pub(super) fn start_claim(&mut self, now: Instant) {
        let may_be_last = self.options.once && self.is_idle();
        if let Some(claiming) = &mut self.claiming {
            if self.shutdown.is_draining() || (may_be_last && !claiming.may_be_last) {
                claiming.interrupt = None;
            }
            return;
        }
        let count = self.brake.allowance(self.room(), now);
        let Some(mut session) = self.for_claims.take_if(|_| count > 0) else { return };
        let acks = if session.is_ready() { self.outbox.take_acks() } else { Vec::new() };
        // The server would sleep on acks that are all stale, and a cancel would undo good ones.
        let waits = acks.is_empty() && (!may_be_last || self.expects_jobs);
        let (interrupt, interrupted) = oneshot::channel();
        self.claiming =
            Some(Claiming { acks: acks.len(), waits, may_be_last, interrupt: Some(interrupt) });
        let (claim, options) = (Claim { count, acks, waits, may_be_last }, self.options.clone());
        self.tasks.spawn(async move {
            let answer = queue::claim(&mut session, &options, &claim, interrupted).await;
            Event::Claimed(session, claim, answer)
        });
    }

    /// How many more jobs we want. Unreported ones count, so that they cannot pile up.
    fn room(&self) -> usize {
        // A claim costs about as much for one job as for dozens, so it waits until it is worth it.
        if self.shutdown.is_draining() || self.waiting.len() > self.options.prefetch / 3 {
            return 0;
        }
        let stuck = (self.outbox.backlog() + self.reporting).saturating_sub(self.options.jobs);
        let taken = self.running + self.waiting.len() + stuck;
        (self.options.jobs + self.options.prefetch).saturating_sub(taken)
    }

    pub(super) fn end_claim(
        &mut self,
        session: Box<Session>,
        claim: Claim,
        answer: Result<Claimed, Fault>,
        now: Instant,
    ) {
        (self.for_claims, self.claiming) = (Some(session), None);
        let claimed = match answer {
            Ok(claimed) => claimed,
            // The acks may be to blame. If not, the next claim fails without them.
            Err(_) if !claim.acks.is_empty() => return self.outbox.take_back(claim.acks, now),
            Err(fault) if matches!(fault.cause, Cause::Setup | Cause::Value) => {
                return self.shutdown.fail(anyhow!("cannot claim jobs: {fault}"));
            }
            Err(_) => return,
        };
        claim.acks.iter().for_each(|report| self.held.remove(report.key));
        self.expects_jobs = claim.may_be_last && claimed.jobs.is_empty();
        if claimed.is_drained {
            self.shutdown.drain();
        }
        if !claimed.jobs.is_empty() {
            self.brake.note_claim(now);
        }
        for (job, verdict) in claimed.jobs {
            let key = self.held.add(&job, now);
            match verdict {
                Some(verdict) => self.conclude(key, job, verdict, now),
                None => self.waiting.push_back((key, job)),
            }
        }
    }

    pub(super) fn start_report(&mut self, now: Instant) {
        let Some(mut session) = self.for_reports.take() else { return };
        let is_waiting = self.claiming.as_ref().is_some_and(|claim| claim.waits);
        let reports = self.outbox.take_batch(!is_waiting && !self.shutdown.is_draining(), now);
        if reports.is_empty() {
            self.for_reports = Some(session);
            return;
        }
        self.reporting = reports.len();
        let lease = self.options.lease;
        self.tasks.spawn(async move {
            let answer = queue::report(&mut session, &reports, lease).await;
            Event::Reported(session, reports, answer)
        });
    }

    pub(super) fn end_report(
        &mut self,
        session: Box<Session>,
        mut reports: Vec<Report>,
        answer: Result<(), Fault>,
        now: Instant,
    ) {
        (self.for_reports, self.reporting) = (Some(session), 0);
        match answer {
            Ok(()) => reports.iter().for_each(|report| self.held.remove(report.key)),
            Err(_) if reports.len() > 1 => self.outbox.take_back(reports, now),
            Err(fault) => {
                if let Some(key) = self.outbox.take_back_one(reports.remove(0), &fault, now) {
                    self.held.remove(key);
                    self.shutdown.fail_in_the_end(anyhow!("could not report on a job: {fault}"));
                    if fault.cause == Cause::Setup {
                        self.shutdown.drain();
                    }
                }
            }
        }
    }

    pub(super) fn start_heartbeat(&mut self, now: Instant) {
        let Some(beat) = self.for_heartbeats.as_ref().and_then(|_| self.held.due(now)) else {
            return;
        };
        let Some(mut session) = self.for_heartbeats.take() else { return };
        let lease = self.options.lease;
        self.tasks.spawn(async move {
            let answer = queue::heartbeat(&mut session, &beat, lease).await;
            Event::Renewed(session, beat.keys, answer)
        });
    }

    pub(super) fn end_heartbeat(
        &mut self,
        session: Box<Session>,
        keys: Vec<Key>,
        answer: Result<Vec<Status>, Fault>,
        now: Instant,
    ) {
        self.for_heartbeats = Some(session);
        match answer {
            Ok(statuses) => {
                keys.into_iter()
                    .zip(statuses)
                    .for_each(|(key, it)| self.held.note_status(key, it, now));
            }
            Err(fault) => {
                if fault.cause == Cause::Setup {
                    self.shutdown.fail(anyhow!("cannot renew leases: {fault}"));
                }
                // The handlers go on: an ack after the end of a lease counts if nobody was quicker.
                keys.into_iter().for_each(|key| self.held.note_status(key, Status::Busy, now));
            }
        }
    }
}
