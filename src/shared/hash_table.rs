//! A hash table in an array of fixed size, with linear probing.

use super::queue_key::hash;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;

pub type Key = [i64; 3];

pub struct HashTable {
    slots: SharedArray<Option<(Key, i64)>>,
    len: usize,
}

shareable!(HashTable { slots, len });

impl HashTable {
    pub fn new(slots: SharedArray<Option<(Key, i64)>>) -> Self {
        Self { slots, len: 0 }
    }

    pub fn get(&self, key: Key) -> Option<i64> {
        self.slots[self.place(key)].map(|(_, value)| value)
    }

    /// False if there is no room. A quarter stays empty, which keeps the searches short.
    pub fn set(&mut self, key: Key, value: i64) -> bool {
        let place = self.place(key);
        let len = self.len + usize::from(self.slots[place].is_none());
        let has_room = len <= self.slots.len() / 4 * 3;
        if has_room {
            (self.slots[place], self.len) = (Some((key, value)), len);
        }
        has_room
    }

    pub fn remove(&mut self, key: Key) -> Option<i64> {
        let mut place = self.place(key);
        let (_, value) = self.slots[place].take()?;
        self.len -= 1;
        // The entries after it may no longer be found where they are.
        loop {
            place = (place + 1) % self.slots.len();
            let Some(entry) = self.slots[place].take() else { return Some(value) };
            let new_place = self.place(entry.0);
            self.slots[new_place] = Some(entry);
        }
    }

    pub fn remove_where(&mut self, is_unwanted: impl Fn(Key) -> bool) {
        let keys = self.slots.iter().flatten().map(|&(key, _)| key);
        let unwanted: Vec<Key> = keys.filter(|&key| is_unwanted(key)).collect();
        unwanted.into_iter().for_each(|key| _ = self.remove(key));
    }

    /// Where the key is, or else would go.
    fn place(&self, key: Key) -> usize {
        let (start, len) = (hash(&key) as usize % self.slots.len(), self.slots.len());
        let fits = |&place: &usize| self.slots[place].is_none_or(|(other, _)| other == key);
        (start..start + len).map(|place| place % len).find(fits).expect("a quarter is empty")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::test_random::Random;

    #[test]
    fn holds_what_a_plain_map_holds_while_there_is_room() {
        let mut table = HashTable::new(SharedArray::for_test(16, None));
        let (mut random, mut plain) = (Random(1), BTreeMap::new());
        for value in 0..20_000 {
            let key = [random.below(20) as i64, 0, 0];
            if random.below(3) == 0 {
                assert_eq!(table.remove(key), plain.remove(&key));
            } else if table.set(key, value) {
                plain.insert(key, value);
            } else {
                assert_eq!((plain.len(), plain.get(&key)), (12, None));
            }
            assert!((0..20).all(|it| table.get([it, 0, 0]) == plain.get(&[it, 0, 0]).copied()));
        }
    }
}
