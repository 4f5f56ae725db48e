//! An unordered list in an array of fixed size.

use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;

pub struct List<T: 'static> {
    slots: SharedArray<Option<T>>,
    len: usize,
}

shareable!(List<T> { slots, len });

impl<T> List<T> {
    pub fn new(slots: SharedArray<Option<T>>) -> Self {
        Self { slots, len: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// `None` if the list is full.
    pub fn push(&mut self, item: T) -> Option<&mut T> {
        let slot = self.slots.get_mut(self.len)?;
        self.len += 1;
        Some(slot.insert(item))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.slots[..self.len].iter().flatten()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots[..self.len].iter_mut().flatten()
    }

    pub fn remove_where(&mut self, mut unwanted: impl FnMut(&T) -> bool) {
        for i in (0..self.len).rev() {
            if self.slots[i].as_ref().is_some_and(&mut unwanted) {
                self.len -= 1;
                self.slots.swap(i, self.len);
            }
        }
    }
}
