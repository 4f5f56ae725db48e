//! How many jobs a claim may take from a queue: its pause and its limits.
//!
//! Each claim passes the queue's *gate*, a lock that it holds for the call only, so an open
//! transaction stalls nobody. With limits the gate is exclusive, and what earlier claims took is
//! counted with their uncommitted rows included. Without, it is shared: that lets a limit which is
//! set later find every claim that came before it. Whoever holds the gate waits for nothing else.

use std::rc::Rc;

use super::claim::Request;
use super::job::Job;
use super::leases;
use super::lock::{self, Kind};
use super::rate::Bucket;
use super::settings::{self, Settings};
use super::slots::Slots;
use crate::pg::clock;
use crate::pg::lock::{Lock, Mode};
use crate::receipt::Receipt;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Time;

pub struct Admission {
    gate: Lock,
    slots: Option<Slots>,
    bucket: Option<Bucket>,
    pub settings: Rc<Settings>,
    pub now: Time,
    pub room: usize,
    /// If there is no room: when time alone may make some.
    pub due: Option<Time>,
    pub buried: bool,
}

pub fn gate(queue: &QueueKey, mode: Mode) -> Lock {
    Lock::new(Kind::Gate as u8, queue.hash(), mode)
}

/// Returns once the claims that are in the middle of their calls have leased what they locked.
pub fn wait_for_running_claims(queue: &QueueKey) {
    let gate = gate(queue, Mode::Exclusive);
    gate.acquire();
    gate.release();
}

impl Admission {
    pub fn for_claim(queue: &QueueKey, request: &Request, wanted: usize) -> Self {
        let mut admission = Self::enter(queue, wanted);
        if admission.settings.paused {
            admission.limit_to(0, Time::NEVER);
        }
        if let Some(rate) = admission.settings.rate {
            let bucket = Bucket::read(queue, rate, admission.now);
            admission.limit_to(bucket.available(), bucket.next_token());
            admission.bucket = Some(bucket);
        }
        admission.count_slots(queue, &request.worker, Some(request));
        admission
    }

    /// For a job that was put back, and whose worker turns out to be still at it.
    pub fn for_renewal(queue: &QueueKey, worker: &Text) -> Self {
        let mut admission = Self::enter(queue, 1);
        admission.count_slots(queue, worker, None);
        admission
    }

    pub fn is_at_own_limit(&self) -> bool {
        self.slots.as_ref().is_some_and(|slots| slots.own_room() == 0)
    }

    /// Records what was taken, and lets the next claim in.
    pub fn close(self, receipts: &[Receipt]) {
        if !receipts.is_empty() {
            self.slots.inspect(|slots| slots.take(receipts));
            self.bucket.inspect(|bucket| bucket.spend(receipts.len()));
        }
        self.gate.release();
    }

    fn enter(queue: &QueueKey, wanted: usize) -> Self {
        loop {
            let exclusive = settings::of(queue).is_limited();
            let gate = gate(queue, if exclusive { Mode::Exclusive } else { Mode::Shared });
            gate.acquire();
            let settings = settings::of(queue);
            if exclusive || !settings.is_limited() {
                let now = clock::now();
                return Self {
                    gate,
                    slots: None,
                    bucket: None,
                    settings,
                    now,
                    room: wanted,
                    due: None,
                    buried: false,
                };
            }
            gate.release();
        }
    }

    fn limit_to(&mut self, room: usize, due: Time) {
        if room == 0 && self.room > 0 {
            self.due = Some(due);
        }
        self.room = self.room.min(room);
    }

    fn count_slots(&mut self, queue: &QueueKey, worker: &Text, claim: Option<&Request>) {
        let Some(first_slot) = self.settings.first_slot.filter(|_| self.room > 0) else {
            return;
        };
        let mut slots = Slots::read(queue, &self.settings, first_slot, worker, self.room);
        if let Some(request) = claim {
            for id in slots.lapsed(self.now) {
                if slots.room() >= self.room {
                    break;
                }
                if self.end_lease(id, request) {
                    slots.free(id);
                }
            }
        }
        self.limit_to(slots.room(), slots.next_lease_end(self.now));
        self.slots = Some(slots);
    }

    /// A lapsed lease holds its slot until it is acted on, which cannot wait for the background worker.
    fn end_lease(&mut self, id: i64, request: &Request) -> bool {
        let now = self.now;
        let left_alone = |job: &Job| {
            job.lease_until
                .is_some_and(|at| job.is_out_of_attempts() && request.leaves_burial(at, now))
        };
        let (locked, _) = lock::available(vec![id], |job| job.has_lapsed(now) && !left_alone(job));
        for job in &locked {
            self.buried |= job.is_out_of_attempts();
            leases::expire(job, leases::Cause::Lapsed);
        }
        !locked.is_empty()
    }
}
