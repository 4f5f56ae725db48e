//! The jobs that we hold, from their claim until the database has heard what became of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::job::Job;
use super::log::note;
use super::queue::Status;

/// The longest between heartbeats, and so the longest that a cancelled job runs on.
const SLOWEST_BEAT: Duration = Duration::from_secs(2);
const FASTEST_BEAT: Duration = Duration::from_millis(50);
const BUSY_BEAT: Duration = Duration::from_millis(250);
/// The server's limit for one call.
const MOST_RECEIPTS: usize = 10_000;

/// Stands for one claim of one job. A job's id would not do: after a lease has run out, we may
/// claim a job whose earlier attempt we are still running.
pub type Key = u64;

struct Lease {
    id: i64,
    receipt: Arc<str>,
    /// What was left of it at the last renewal.
    length: Duration,
    renew_at: Instant,
    /// Dropping this stops the handler.
    running: Option<oneshot::Sender<()>>,
}

#[derive(Default)]
pub struct Held {
    leases: BTreeMap<Key, Lease>,
    last_key: Key,
    /// No renewal is due before this.
    next_beat: Option<Instant>,
}

/// The leases to renew in one heartbeat.
pub struct Beat {
    pub keys: Vec<Key>,
    pub receipts: Vec<Arc<str>>,
    pub shortest: Duration,
}

/// A timeout cuts a lease short, so the beats quicken as it nears and notice it promptly.
fn interval(lease: Duration) -> Duration {
    (lease / 3).clamp(FASTEST_BEAT, SLOWEST_BEAT)
}

impl Held {
    pub fn add(&mut self, job: &Job, now: Instant) -> Key {
        let renew_at = now + interval(job.lease);
        self.plan(renew_at);
        self.last_key += 1;
        let receipt = job.receipt.clone();
        let lease = Lease { id: job.id, receipt, length: job.lease, renew_at, running: None };
        self.leases.insert(self.last_key, lease);
        self.last_key
    }

    pub fn contains(&self, key: Key) -> bool {
        self.leases.contains_key(&key)
    }

    pub fn remove(&mut self, key: Key) {
        self.leases.remove(&key);
    }

    /// Returns what tells the handler that its job is lost, or None if it is lost already.
    pub fn start(&mut self, key: Key) -> Option<oneshot::Receiver<()>> {
        let (running, lost) = oneshot::channel();
        self.leases.get_mut(&key)?.running = Some(running);
        Some(lost)
    }

    pub fn next_beat(&self) -> Option<Instant> {
        self.next_beat
    }

    fn plan(&mut self, at: Instant) {
        self.next_beat = Some(self.next_beat.map_or(at, |planned| planned.min(at)));
    }

    /// If a lease is due, all that are half way there too, so that they come to share heartbeats.
    pub fn due(&mut self, now: Instant) -> Option<Beat> {
        self.next_beat.filter(|&at| at <= now)?;
        self.next_beat = self.leases.values().map(|lease| lease.renew_at).min();
        self.next_beat.filter(|&at| at <= now)?;
        let is_due = |lease: &Lease| lease.renew_at <= now + interval(lease.length) / 2;
        let due = || self.leases.iter().filter(|(_, lease)| is_due(lease)).take(MOST_RECEIPTS);
        Some(Beat {
            keys: due().map(|(&key, _)| key).collect(),
            receipts: due().map(|(_, lease)| lease.receipt.clone()).collect(),
            shortest: due().map(|(_, lease)| lease.length).min()?,
        })
    }

    pub fn note_status(&mut self, key: Key, status: Status, now: Instant) {
        let Some(lease) = self.leases.get_mut(&key) else { return };
        match status {
            Status::Held(length) => {
                (lease.length, lease.renew_at) = (length, now + interval(length))
            }
            Status::Busy => lease.renew_at = now + interval(lease.length).min(BUSY_BEAT),
            Status::Lost(why) => {
                if lease.running.as_ref().is_some_and(|running| !running.is_closed()) {
                    note!("job {} is no longer ours ({why}), so its handler is stopped", lease.id);
                }
                self.remove(key);
            }
        }
    }
}
