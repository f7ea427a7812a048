//! The value enclave's half of a map that is split in two.

use alloc::vec::Vec;

use super::{Capacity, Key, Map, NoRoom};

/// A map whose keys are slot numbers, which must first be put in the order 0, 1, 2...
#[derive(Debug)]
pub struct Slots<V> {
    values: Vec<V>,
    capacity: Capacity,
}

impl<V> Slots<V> {
    /// An empty map.
    pub fn new(capacity: Capacity) -> Self {
        let values = Vec::with_capacity(capacity.get());
        Self { values, capacity }
    }
}

impl<V: Copy> Map<V> for Slots<V> {
    fn get(&mut self, slot: Key) -> Option<&V> {
        self.values.get(usize::try_from(slot).ok()?)
    }

    fn put(&mut self, slot: Key, value: &V) -> Result<(), NoRoom> {
        let slot = usize::try_from(slot).map_err(|_| NoRoom)?;
        let is_next = slot == self.values.len() && slot < self.capacity.get();
        match self.values.get_mut(slot) {
            Some(old) => *old = *value,
            None if is_next => self.values.push(*value),
            None => return Err(NoRoom),
        }
        Ok(())
    }
}
