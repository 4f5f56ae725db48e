//! How many jobs a claim may take from a queue: its pause and its limits.
//!
//! Each claim holds the queue's *claim lock*, for the call only, so an open transaction stalls
//! nobody. With limits the lock is exclusive, and what earlier claims took is counted with their
//! uncommitted rows included. Without, it is shared: that lets a limit which is set later find
//! every claim that came before it. A claim that holds the lock waits for nothing else.

use std::rc::Rc;
use std::time::Duration;

use super::rate::RateLimit;
use super::slots::Slots;
use crate::flow::locks;
use crate::job::receipt::Receipt;
use crate::job::settings::{self, Settings};
use crate::job::{Change, Job, aside, lock};
use crate::pg::clock;
use crate::pg::lock::{Lock, Mode};
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Time;
use crate::txn;

pub struct Admission {
    queue: QueueKey,
    is_renewal: bool,
    claim_lock: Lock,
    slots: Option<Slots>,
    rate: Option<RateLimit>,
    pub settings: Rc<Settings>,
    pub now: Time,
    pub room: usize,
    /// If there is no room: when time alone may make some.
    pub due: Option<Time>,
    /// Whether it marked a lapsed job dead to make room, set one aside, or started the rate afresh.
    pub must_commit: bool,
}

impl Admission {
    /// `grace` is how long after its end a last lease is left for the background worker to act on.
    pub fn for_claim(queue: &QueueKey, worker: &Text, wanted: usize, grace: Duration) -> Self {
        let mut admission = Self::enter(queue, wanted);
        if admission.settings.paused {
            admission.limit_to(0, Time::NEVER);
        }
        if let Some(rate) = RateLimit::of_queue(queue, &admission.settings, admission.now) {
            admission.limit_to(rate.available(), rate.next_token());
            if rate.is_from_the_future {
                rate.spend(0);
                admission.must_commit = true;
            }
            admission.rate = Some(rate);
        }
        if let Some(mut slots) = admission.read_slots(queue, worker) {
            admission.end_lapsed_leases(&mut slots, grace);
            admission.limit_to_slots(slots);
        }
        admission
    }

    /// For a job that was put back, and whose worker turns out to be still at it.
    pub fn for_renewal(queue: &QueueKey, worker: &Text) -> Self {
        let mut admission = Self { is_renewal: true, ..Self::enter(queue, 1) };
        if let Some(slots) = admission.read_slots(queue, worker) {
            admission.limit_to_slots(slots);
        }
        admission
    }

    pub fn is_at_own_limit(&self) -> bool {
        self.slots.as_ref().is_some_and(|slots| slots.own_room() == 0)
    }

    /// If `concurrency` leaves no room once `taken` jobs are leased `until` then: when time alone may
    /// make some. A limit that only this transaction sees says nothing about the others' room.
    pub fn full_until(&self, taken: usize, until: Time) -> Option<Time> {
        let until = self.slots.as_ref()?.full_until(taken)?.min(until);
        (!txn::with(|txn| txn.uncommitted()).changed_settings).then_some(until)
    }

    /// Records what was taken, under leases that last `until` then, and lets the next claim in.
    pub fn close(self, receipts: &[Receipt], until: Time) {
        if !receipts.is_empty() {
            if let Some(slots) = &self.slots {
                txn::with(|txn| {
                    let (hints, queue) = (&mut txn.hints().slots, self.queue.hash());
                    // The receipt of a renewal outlasts an abort.
                    match self.is_renewal {
                        true => hints.leave_out(queue),
                        false => {
                            receipts.iter().for_each(|it| hints.take(queue, (it.id, it.token)))
                        }
                    }
                });
                slots.take(receipts, until);
            }
            self.rate.inspect(|rate| rate.spend(receipts.len()));
        }
        self.claim_lock.release();
    }

    fn enter(queue: &QueueKey, wanted: usize) -> Self {
        loop {
            let exclusive = settings::of(queue).is_limited();
            let claim_lock =
                locks::claim(queue, if exclusive { Mode::Exclusive } else { Mode::Shared });
            claim_lock.acquire();
            // A limit may have been set while we waited.
            let settings = settings::of(queue);
            if exclusive || !settings.is_limited() {
                return Self {
                    queue: queue.clone(),
                    is_renewal: false,
                    claim_lock,
                    slots: None,
                    rate: None,
                    settings,
                    now: clock::now(),
                    room: wanted,
                    due: None,
                    must_commit: false,
                };
            }
            claim_lock.release();
        }
    }

    fn limit_to(&mut self, room: usize, due: Time) {
        if room == 0 && self.room > 0 {
            self.due = Some(due);
        }
        self.room = self.room.min(room);
    }

    fn read_slots(&self, queue: &QueueKey, worker: &Text) -> Option<Slots> {
        let first_slot = self.settings.first_slot.filter(|_| self.room > 0)?;
        Some(Slots::read(queue, &self.settings, first_slot, worker, (self.room, self.now)))
    }

    fn limit_to_slots(&mut self, slots: Slots) {
        self.limit_to(slots.room(), slots.next_lease_end(self.now));
        self.slots = Some(slots);
    }

    /// A lapsed lease holds its slot until it is acted on. A claim that needs the slot does that
    /// itself, so that it does not depend on the background worker. A job that cannot be written
    /// gives up its slot all the same: its lease can no longer be extended.
    fn end_lapsed_leases(&mut self, slots: &mut Slots, grace: Duration) {
        let now = self.now;
        let is_over =
            |job: &Job| job.has_lapsed(if job.is_out_of_attempts() { now - grace } else { now });
        let mut changes = Vec::new();
        for id in slots.lapsed(now) {
            if slots.room() >= self.room {
                break;
            }
            if aside::list::is_resting(id, now) {
                slots.free(id);
            } else if let Some(job) = lock::available(vec![id], is_over).0.pop() {
                let change = Change::for_lapsed(&job);
                self.must_commit |= matches!(change, Change::Dead(_));
                changes.push((job, change));
                slots.free(id);
            }
        }
        self.must_commit |= aside::write_all(changes).count() > 0;
    }
}
