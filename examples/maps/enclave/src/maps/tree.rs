//! The paper's treemap.

use alloc::boxed::Box;
use alloc::collections::btree_map::{BTreeMap, Entry};

use super::{Capacity, Key, Map, NoRoom};

/// A balanced tree. The paper's is red-black; this one is `alloc`'s B-tree.
#[derive(Debug)]
pub struct TreeMap<V> {
    // Boxed, so that rebalancing moves pointers and not whole values.
    tree: BTreeMap<Key, Box<V>>,
    capacity: Capacity,
}

impl<V> TreeMap<V> {
    /// An empty map.
    pub fn new(capacity: Capacity) -> Self {
        let tree = BTreeMap::new();
        Self { tree, capacity }
    }
}

impl<V: Copy> Map<V> for TreeMap<V> {
    fn get(&mut self, key: Key) -> Option<&V> {
        self.tree.get(&key).map(Box::as_ref)
    }

    fn put(&mut self, key: Key, value: &V) -> Result<(), NoRoom> {
        let full = self.tree.len() == self.capacity.get();
        match self.tree.entry(key) {
            Entry::Occupied(entry) => **entry.into_mut() = *value,
            Entry::Vacant(_) if full => return Err(NoRoom),
            Entry::Vacant(entry) => {
                entry.insert(Box::new(*value));
            }
        }
        Ok(())
    }
}
