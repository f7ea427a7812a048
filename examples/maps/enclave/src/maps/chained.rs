//! The paper's hashmap.

use alloc::boxed::Box;
use core::fmt;

use super::{bucket_of, Capacity, Key, Map, NoRoom};

/// A hashmap with separate chaining: an array of linked lists, as many as the map's capacity.
pub struct ChainedMap<V> {
    buckets: Box<[Link<V>]>,
    len: usize,
}

type Link<V> = Option<Box<Node<V>>>;

// Declaration order keeps the two fields that a walk reads next to each other.
#[repr(C)]
struct Node<V> {
    key: Key,
    next: Link<V>,
    value: V,
}

impl<V> ChainedMap<V> {
    /// An empty map.
    pub fn new(capacity: Capacity) -> Self {
        let buckets = (0..capacity.get()).map(|_| None).collect();
        Self { buckets, len: 0 }
    }

    /// The link that holds `key`, or else the empty one that ends its chain.
    fn link(buckets: &mut [Link<V>], key: Key) -> &mut Link<V> {
        let mut link = &mut buckets[bucket_of(key, buckets.len())];
        while link.as_ref().is_some_and(|node| node.key != key) {
            if let Some(node) = link {
                link = &mut node.next;
            }
        }
        link
    }
}

impl<V: Copy> Map<V> for ChainedMap<V> {
    fn get(&mut self, key: Key) -> Option<&V> {
        let node = Self::link(&mut self.buckets, key).as_ref()?;
        Some(&node.value)
    }

    fn put(&mut self, key: Key, value: &V) -> Result<(), NoRoom> {
        let full = self.len == self.buckets.len();
        match Self::link(&mut self.buckets, key) {
            Some(node) => node.value = *value,
            None if full => return Err(NoRoom),
            end => {
                *end = Some(Box::new(Node { key, next: None, value: *value }));
                self.len += 1;
            }
        }
        Ok(())
    }
}

impl<V> Drop for ChainedMap<V> {
    // The default drop recurses once a node, and colliding keys could overflow the stack with it.
    fn drop(&mut self) {
        for bucket in self.buckets.iter_mut() {
            while let Some(mut node) = bucket.take() {
                *bucket = node.next.take();
            }
        }
    }
}

impl<V> fmt::Debug for ChainedMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChainedMap").finish_non_exhaustive()
    }
}
