//! For queues with a concurrency limit and many running jobs: the receipts that hold their slots.
//!
//! A *tally* spares a claim the reading of every slot. It never lacks a receipt that counts: the
//! worker fills it and claims add to it, both under the claim lock, and a receipt leaves only when a
//! commit or an abort has ended it for good. It has too many only once its time to be counted
//! again has come, and a claim that finds no room then reads the slots.

use std::time::Instant;

use super::hash_table::HashTable;
use super::inline_text::InlineText;
use super::list::List;
use super::queue_key::{Installation, QueueKey};
use crate::pg::locked::Summarize;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;
use crate::time::Time;

pub const MOST_TALLIES: usize = 256;
pub const SLOTS: usize = 65_536;

/// A job's id and its token.
pub type Claim = (i64, i64);

/// The settings `first_slot` and `written_by`. The first alone could come round again, after the
/// tables were emptied and the sequences restarted.
pub type MadeFor = (i64, i64);

/// In place of a worker, for a receipt that ended while the tally was being filled.
const ENDED: i64 = 0;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Wanted,
    Filling,
    Ready,
}

#[derive(Clone, Copy)]
pub struct Tally {
    hash: u64,
    installation: Installation,
    name: InlineText,
    made_for: MadeFor,
    /// Its entries in the table have this number, which no other tally has had.
    number: i64,
    state: State,
    pub running: usize,
    /// How many slots claims have added since it was filled.
    pub taken: usize,
    /// When a lease may have run out, or has ended in a way that the tally cannot follow.
    pub recount_at: Time,
    pub filled_at: Option<Instant>,
    pub rests_until: Option<Instant>,
}

/// How many slots are held: in all, and by one worker.
#[derive(Clone, Copy)]
pub struct Count {
    pub all: usize,
    pub own: usize,
    pub recount_at: Time,
}

pub struct Tallies {
    list: List<Tally>,
    /// The worker of each receipt, and the number of receipts of each worker.
    table: HashTable,
    last_number: i64,
    /// Of the queues in the list.
    bits: u64,
}

shareable!(enum State: Wanted | Filling | Ready);
shareable!(Tally {
    hash,
    installation,
    name,
    made_for,
    number,
    state,
    running,
    taken,
    recount_at,
    filled_at,
    rests_until
});
shareable!(Tallies { list, table, last_number, bits });

/// Two workers with one hash would only be counted too high.
pub fn worker_number(name: &[u8]) -> i64 {
    super::queue_key::hash(&name) as i64 | 1
}

/// The bit of the summary that stands for a queue, by its hash.
pub fn bit_of(queue: u64) -> u64 {
    1 << (queue % 64)
}

/// A commit that finds its queue's bit clear has nothing to tell: a later filling sees its work.
impl Summarize for Tallies {
    fn summary(&self) -> u64 {
        self.bits
    }
}

impl Tally {
    fn receipt(&self, (id, token): Claim) -> [i64; 3] {
        [self.number, id, token]
    }

    fn worker(&self, worker: i64) -> [i64; 3] {
        [-self.number, worker, 0]
    }

    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }

    /// False if there is no room.
    fn add(&mut self, table: &mut HashTable, claim: Claim, worker: i64) -> bool {
        if table.get(self.receipt(claim)).is_some() {
            return true;
        }
        self.running += 1;
        let count = table.get(self.worker(worker)).unwrap_or(0);
        table.set(self.receipt(claim), worker) && table.set(self.worker(worker), count + 1)
    }
}

impl Tallies {
    pub fn new(list: SharedArray<Option<Tally>>, table: HashTable) -> Self {
        Self { list: List::new(list), table, last_number: 0, bits: 0 }
    }

    pub fn all_in(&mut self, installation: Installation) -> Vec<(QueueKey, Tally)> {
        // An extension that was dropped and created again has left its tallies behind.
        self.remove_where(|it| it.database == installation.database && it != installation);
        let tallies = self.list.iter().filter(|tally| tally.installation == installation);
        tallies.map(|it| (QueueKey::new(installation, it.name.as_bytes().into()), *it)).collect()
    }

    fn find(&mut self, queue: &QueueKey) -> Option<(&mut Tally, &mut HashTable)> {
        let is_it = |it: &&mut Tally| it.hash == queue.hash() && it.name.as_bytes() == &*queue.name;
        Some((self.list.iter_mut().find(is_it)?, &mut self.table))
    }

    /// Returns whether the worker has yet to hear of it.
    pub fn ask_for(&mut self, queue: &QueueKey) -> bool {
        let tally = Tally {
            hash: queue.hash(),
            installation: queue.installation,
            name: InlineText::new(&queue.name),
            made_for: (0, 0),
            number: 0,
            state: State::Wanted,
            running: 0,
            taken: 0,
            recount_at: Time::DAWN,
            filled_at: None,
            rests_until: None,
        };
        self.bits |= bit_of(queue.hash());
        self.find(queue).is_none() && self.list.push(tally).is_some()
    }

    /// Without the claims that the caller's own transaction has `ended`.
    pub fn count(
        &mut self,
        queue: &QueueKey,
        made_for: MadeFor,
        worker: i64,
        ended: &[Claim],
    ) -> Option<Count> {
        let (tally, table) =
            self.find(queue).filter(|(it, _)| it.is_ready() && it.made_for == made_for)?;
        let own = table.get(tally.worker(worker)).unwrap_or(0) as usize;
        let mut count = Count { all: tally.running, own, recount_at: tally.recount_at };
        for holder in ended.iter().filter_map(|&claim| table.get(tally.receipt(claim))) {
            count.all -= usize::from(holder != ENDED);
            count.own -= usize::from(holder == worker);
        }
        Some(count)
    }

    /// For a claim whose leases last `until` then.
    pub fn take(
        &mut self,
        queue: &QueueKey,
        made_for: MadeFor,
        worker: i64,
        claims: &[Claim],
        until: Time,
    ) {
        if let Some((tally, table)) = self.find(queue).filter(|(tally, _)| tally.is_ready()) {
            (tally.taken, tally.recount_at) =
                (tally.taken + claims.len(), tally.recount_at.min(until));
            // A receipt that a renewal brings back must be counted, whatever was said of it before.
            let mut add = |&claim: &Claim| {
                table.get(tally.receipt(claim)) != Some(ENDED) && tally.add(table, claim, worker)
            };
            if !(claims.iter().all(&mut add) && tally.made_for == made_for) {
                tally.state = State::Wanted;
            }
        }
    }

    /// The receipt will never hold a slot again.
    pub fn end(&mut self, queue: u64, claim: Claim) {
        for tally in self.list.iter_mut().filter(|tally| tally.hash == queue) {
            let table = &mut self.table;
            match (tally.state, table.get(tally.receipt(claim))) {
                (State::Filling, None) if !table.set(tally.receipt(claim), ENDED) => {
                    tally.recount_at = Time::DAWN;
                }
                (State::Ready, Some(worker)) if worker != ENDED => {
                    table.remove(tally.receipt(claim));
                    tally.running -= 1;
                    let others = table.remove(tally.worker(worker)).unwrap_or(1) - 1;
                    (others > 0).then(|| table.set(tally.worker(worker), others));
                }
                _ => {}
            }
        }
    }

    /// Returns whether the queue has a tally.
    pub fn recount_at(&mut self, queue: &QueueKey, time: Time) -> bool {
        self.find(queue).map(|(tally, _)| tally.recount_at = tally.recount_at.min(time)).is_some()
    }

    /// Call under the claim lock, before reading the slots.
    pub fn begin_filling(&mut self, queue: &QueueKey, made_for: MadeFor) {
        self.last_number += 1;
        let number = self.last_number;
        if let Some((tally, _)) = self.find(queue) {
            let (state, recount_at) = (State::Filling, Time::NEVER);
            *tally = Tally { made_for, number, state, running: 0, taken: 0, recount_at, ..*tally };
        }
        let in_use: Vec<i64> =
            self.list.iter().filter(|it| it.state != State::Wanted).map(|it| it.number).collect();
        self.table.remove_where(|[number, ..]| !in_use.contains(&number.abs()));
    }

    /// `held` has each receipt with its worker. The first of their leases lasts `until` then.
    pub fn end_filling(&mut self, queue: &QueueKey, held: &[(Claim, i64)], until: Time) {
        if let Some((tally, table)) = self.find(queue).filter(|(it, _)| it.state == State::Filling)
        {
            let fits = held.iter().all(|&(claim, worker)| tally.add(table, claim, worker));
            tally.state = if fits { State::Ready } else { State::Wanted };
            tally.recount_at = tally.recount_at.min(until);
        }
    }

    pub fn rest(&mut self, queue: &QueueKey, now: Instant, until: Instant) {
        if let Some((tally, _)) = self.find(queue) {
            (tally.filled_at, tally.rests_until) = (Some(now), Some(until));
        }
    }

    pub fn remove(&mut self, queue: &QueueKey) {
        self.retain(|tally| tally.hash != queue.hash());
    }

    pub fn remove_where(&mut self, is_unwanted: impl Fn(Installation) -> bool) {
        self.retain(|tally| !is_unwanted(tally.installation));
    }

    fn retain(&mut self, is_wanted: impl Fn(&Tally) -> bool) {
        self.list.remove_where(|tally| !is_wanted(tally));
        self.bits = self.list.iter().fold(0, |bits, tally| bits | bit_of(tally.hash));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MADE_FOR: MadeFor = (1, 1);

    fn filling(room: usize) -> (Tallies, QueueKey) {
        let table = HashTable::new(SharedArray::for_test(room, None));
        let mut tallies = Tallies::new(SharedArray::for_test(1, None), table);
        let queue = QueueKey::new(Installation { database: 1, table: 1 }, b"q"[..].into());
        tallies.ask_for(&queue);
        tallies.begin_filling(&queue, MADE_FOR);
        (tallies, queue)
    }

    fn count(tallies: &mut Tallies, queue: &QueueKey, ended: &[Claim]) -> Option<(usize, usize)> {
        tallies.count(queue, MADE_FOR, 7, ended).map(|count| (count.all, count.own))
    }

    #[test]
    fn a_receipt_that_ends_during_the_filling_or_twice_is_taken_off_once() {
        let (mut tallies, queue) = filling(16);
        tallies.end(queue.hash(), (1, 0));
        tallies.end_filling(
            &queue,
            &[((1, 0), 7), ((2, 0), 7), ((3, 0), 7), ((4, 0), 9)],
            Time::NEVER,
        );
        assert_eq!(count(&mut tallies, &queue, &[]), Some((3, 2)));
        assert_eq!(count(&mut tallies, &queue, &[(1, 0), (2, 0)]), Some((2, 1)));
        [(1, 0), (2, 0), (2, 0), (3, 1)].into_iter().for_each(|it| tallies.end(queue.hash(), it));
        assert_eq!(count(&mut tallies, &queue, &[]), Some((2, 1)));
    }

    #[test]
    fn a_claim_that_it_cannot_follow_voids_it() {
        for (made_for, claims) in [((1, 2), 1), (MADE_FOR, 20)] {
            let (mut tallies, queue) = filling(16);
            tallies.end_filling(&queue, &[], Time::NEVER);
            let claims: Vec<Claim> = (1..=claims).map(|id| (id, 0)).collect();
            tallies.take(&queue, made_for, 7, &claims, Time::NEVER);
            assert_eq!(count(&mut tallies, &queue, &[]), None);
        }
    }
}
