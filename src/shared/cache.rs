//! Hints that can be worked out again, each under the hash of what it is about.

use super::queue_key::{Installation, QueueKey, hash};
use crate::pg::locked::Summarize;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;

/// Installations share this many epochs.
const EPOCHS: usize = 256;
/// A hint has this many possible slots, so that a few busy ones do not keep evicting each other.
const WAYS: usize = 4;

/// 128 bits of hash, which stand for a queue and something in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    hash: [u64; 2],
    /// Which of the epochs is its installation's.
    installation: u8,
}

impl Subject {
    pub fn new(queue: &QueueKey, key: &[u8]) -> Self {
        let hash = [0u8, 1].map(|half| hash(&(half, queue.installation, &queue.name, key)));
        Self { hash, installation: epoch_of(queue.installation) }
    }

    pub fn number(self) -> u64 {
        self.hash[0]
    }
}

fn epoch_of(installation: Installation) -> u8 {
    (hash(&installation) as usize % EPOCHS) as u8
}

/// A hint counts only while its installation is still in the epoch in which it was sought.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub subject: Subject,
    epoch: u32,
}

pub struct Cache<T: 'static> {
    slots: SharedArray<Option<(Stamp, T)>>,
    epochs: [u32; EPOCHS],
}

shareable!(Subject { hash, installation });
shareable!(Stamp { subject, epoch });
shareable!(Cache<T> { slots, epochs });

impl<T> Summarize for Cache<T> {}

impl<T: Copy> Cache<T> {
    pub fn new(slots: SharedArray<Option<(Stamp, T)>>) -> Self {
        Self { slots, epochs: [0; EPOCHS] }
    }

    /// The hint if it is known, and the stamp with which to set a new one.
    pub fn get(&self, subject: Subject) -> (Stamp, Option<T>) {
        let epoch = self.epochs[usize::from(subject.installation)];
        let mut known = self.slots[self.ways(subject)].iter().flatten();
        let known = known.find(|(stamp, _)| (stamp.subject, stamp.epoch) == (subject, epoch));
        (Stamp { subject, epoch }, known.map(|&(_, hint)| hint))
    }

    /// Takes the place of the subject's last hint, or else of the one that was set longest ago.
    pub fn set(&mut self, stamp: Stamp, hint: T) {
        let ways = self.ways(stamp.subject);
        let slots = &mut self.slots[ways];
        let is_same =
            |slot: &Option<(Stamp, T)>| slot.is_some_and(|it| it.0.subject == stamp.subject);
        let place = slots.iter().position(is_same).unwrap_or(WAYS - 1);
        slots[..=place].rotate_right(1);
        slots[0] = Some((stamp, hint));
    }

    /// Changes whenever the installation's hints are forgotten.
    pub fn epoch(&self, installation: Installation) -> u32 {
        self.epochs[usize::from(epoch_of(installation))]
    }

    pub fn forget(&mut self, installation: Installation) {
        let epoch = &mut self.epochs[usize::from(epoch_of(installation))];
        *epoch = epoch.wrapping_add(1);
    }

    fn ways(&self, subject: Subject) -> std::ops::Range<usize> {
        let first = subject.hash[1] as usize % (self.slots.len() / WAYS) * WAYS;
        first..first + WAYS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HERE: Installation = Installation { database: 1, table: 1 };

    fn subject(key: u8) -> Subject {
        Subject::new(&QueueKey::new(HERE, b"q"[..].into()), &[key])
    }

    #[test]
    fn the_hint_that_was_set_longest_ago_makes_room() {
        let mut cache = Cache::new(SharedArray::for_test(WAYS, None));
        for key in [0, 1, 2, 3, 0, 4] {
            cache.set(cache.get(subject(key)).0, key);
        }
        let known = [0, 1, 2, 3, 4].map(|key| cache.get(subject(key)).1);
        assert_eq!(known, [Some(0), None, Some(2), Some(3), Some(4)]);
    }

    #[test]
    fn a_hint_that_was_sought_before_the_cache_forgot_is_void() {
        let mut cache = Cache::new(SharedArray::for_test(WAYS, None));
        let (stamp, _) = cache.get(subject(0));
        cache.forget(HERE);
        cache.set(stamp, 7);
        assert_eq!(cache.get(subject(0)).1, None);
    }
}
