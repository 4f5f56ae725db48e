//! A map for keys that come in runs, and of which there is usually just one.

use std::collections::BTreeMap;

#[derive(Debug)]
pub struct SmallMap<K, V> {
    entries: Vec<(K, V)>,
    /// Where each key but the first is.
    places: BTreeMap<K, usize>,
    last_used: usize,
}

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self { entries: Vec::new(), places: BTreeMap::new(), last_used: 0 }
    }
}

impl<K: Clone + Ord, V: Default> SmallMap<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// In the order in which the keys first came.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries.iter().map(|(key, value)| (key, value))
    }

    pub fn into_entries(self) -> Vec<(K, V)> {
        self.entries
    }

    /// The key's value. If it has none, a new one if there `is_room`.
    #[inline]
    pub fn get_or_add(&mut self, key: &K, is_room: bool) -> Option<&mut V> {
        if self.entries.get(self.last_used).is_none_or(|(last, _)| last != key) {
            self.last_used = self.find(key).or_else(|| is_room.then(|| self.add(key)))?;
        }
        Some(&mut self.entries[self.last_used].1)
    }

    fn find(&self, key: &K) -> Option<usize> {
        if self.entries.first()?.0 == *key { Some(0) } else { self.places.get(key).copied() }
    }

    fn add(&mut self, key: &K) -> usize {
        let place = self.entries.len();
        if place > 0 {
            self.places.insert(key.clone(), place);
        } else {
            self.entries.reserve_exact(1);
        }
        self.entries.push((key.clone(), V::default()));
        place
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_random::Random;

    #[test]
    fn holds_what_a_plain_map_holds() {
        let (mut random, mut map, mut plain) = (Random(1), SmallMap::default(), BTreeMap::new());
        for _ in 0..1000 {
            let (key, is_room) = (random.below(30), random.below(2) == 0);
            let found = map.get_or_add(&key, is_room).map(|count: &mut u32| *count += 1);
            assert_eq!(found.is_some(), is_room || plain.contains_key(&key));
            found.inspect(|()| *plain.entry(key).or_default() += 1);
        }
        assert_eq!(BTreeMap::from_iter(map.into_entries()), plain);
    }
}
