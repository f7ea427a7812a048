//! The two halves of a map that is split in two.

use alloc::vec::Vec;

use super::{Capacity, Key, Map, NoRoom};

/// The slot of a key that has none. It lies past any capacity, so [`Slots`] misses it.
pub const NO_SLOT: u64 = u64::MAX;

/// The key enclave's half: it gives each new key the next slot.
#[derive(Debug)]
pub struct Directory<M> {
    slots: M,
    next_slot: u64,
}

impl<M: Map<u64>> Directory<M> {
    /// Keeps the slots in `map`, which is empty.
    pub fn new(map: M) -> Self {
        Self { slots: map, next_slot: 0 }
    }

    /// The slot of `key`, or [`NO_SLOT`].
    pub fn find(&mut self, key: Key) -> u64 {
        self.slots.get(key).copied().unwrap_or(NO_SLOT)
    }

    /// The slot of `key`, which is the next one if the key is new.
    pub fn assign(&mut self, key: Key) -> Result<u64, NoRoom> {
        if let Some(&slot) = self.slots.get(key) {
            return Ok(slot);
        }
        let slot = self.next_slot;
        self.slots.put(key, &slot)?;
        self.next_slot += 1;
        Ok(slot)
    }
}

/// The value enclave's half: a map whose keys are slot numbers, which must
/// first be put in the order 0, 1, 2...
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
