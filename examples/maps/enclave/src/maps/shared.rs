//! A lock-free hashmap for the workers of one enclave, on `crossbeam-epoch`.
//!
//! Keys are never removed, which keeps the algorithm short:
//!
//! - A new key's node is pushed on the front of its chain with a compare-and-swap. From then on
//!   its key and its link never change, and it lives as long as the map.
//! - A value is never written in place. A put swaps in a new one and retires the old, whose
//!   memory a later put reuses once every reader that may have seen it has unpinned.
//!
//! An enclave has no thread-locals, so the map owns a [`Collector`] and each worker owns a
//! [`LocalHandle`], in place of the default ones behind `crossbeam_epoch::pin`.

// crossbeam-epoch leaves it to its caller to vouch for each dereference and each retirement.
#![allow(unsafe_code)]

use alloc::{boxed::Box, collections::VecDeque, sync::Arc};
use core::mem;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crossbeam_epoch::{Atomic, Collector, Guard, LocalHandle, Owned, Shared};

use super::{bucket_of, Capacity, Key, Map, NoRoom};

/// A hashmap with separate chaining that threads use at once, each through a [`SharedMapHandle`].
#[derive(Debug)]
pub struct SharedMap<V> {
    buckets: Box<[Atomic<Node<V>>]>,
    /// The nodes that are linked or about to be.
    len: AtomicUsize,
    collector: Collector,
}

struct Node<V> {
    key: Key,
    next: Atomic<Node<V>>,
    /// Never null.
    value: Atomic<V>,
}

/// One thread's access to a [`SharedMap`].
///
/// While two threads race to add the same key it counts twice against the capacity, so a put of a
/// new key that races for the last of the room may be refused.
#[derive(Debug)]
pub struct SharedMapHandle<'map, V> {
    map: &'map SharedMap<V>,
    epoch: LocalHandle,
    /// What the last get found. Lending a copy means that a caller who then waits, as a send to
    /// the host may, is not pinned and holds up no reclamation.
    found: Option<V>,
    retired: Retired<V>,
}

/// The values that one handle has replaced, oldest first. Reusing one is much faster than freeing it,
/// which touches memory that is not in the cache.
#[derive(Debug)]
struct Retired<V> {
    values: VecDeque<*const V>,
    /// How many were ever reused.
    reused: usize,
    /// How many were ever known to have no reader. The collector raises it.
    unread: Arc<AtomicUsize>,
}

impl<V> Retired<V> {
    /// The collector is asked about this many values at a time.
    const BATCH: usize = 32;

    /// Keeps a value that the caller alone has unlinked, while it was pinned by `guard`.
    fn push(&mut self, value: Shared<'_, V>, guard: &Guard) {
        self.values.push_back(value.as_raw());
        let count = self.reused + self.values.len();
        if count % Self::BATCH == 0 {
            let unread = Arc::clone(&self.unread);
            // This runs once every thread that is pinned now has unpinned. Release pairs with `reuse`.
            guard.defer(move || unread.fetch_max(count, Release));
            guard.flush();
        }
    }

    /// Puts a copy of `value` in the oldest retired value if that has no reader, or else on the heap.
    fn reuse(&mut self, value: &V) -> Owned<V>
    where
        V: Copy,
    {
        let is_unread = self.reused < self.unread.load(Acquire);
        let Some(oldest) = is_unread.then(|| self.values.pop_front()).flatten() else {
            return Owned::new(*value);
        };
        self.reused += 1;
        // SAFETY: it was an `Owned`, and no other thread can reach it any more.
        let mut owned = unsafe { Owned::<V>::from_raw(oldest.cast_mut()) };
        *owned = *value;
        owned
    }
}

impl<V> Drop for SharedMapHandle<'_, V> {
    fn drop(&mut self) {
        let guard = &self.epoch.pin();
        for value in self.retired.values.drain(..) {
            // SAFETY: this handle alone unlinked it, and its readers pin the same collector.
            unsafe { guard.defer_destroy(Shared::from(value)) };
        }
    }
}

impl<V> SharedMap<V> {
    /// An empty map.
    pub fn new(capacity: Capacity) -> Self {
        Self {
            buckets: (0..capacity.get()).map(|_| Atomic::null()).collect(),
            len: AtomicUsize::new(0),
            collector: Collector::new(),
        }
    }

    /// Registers the calling thread with the map's collector.
    pub fn handle(&self) -> SharedMapHandle<'_, V> {
        let retired = Retired { values: VecDeque::new(), reused: 0, unread: Arc::default() };
        SharedMapHandle { map: self, epoch: self.collector.register(), found: None, retired }
    }

    fn bucket(&self, key: Key) -> &Atomic<Node<V>> {
        &self.buckets[bucket_of(key, self.buckets.len())]
    }

    /// Searches the chain that starts at `link`, which was read from one of the buckets.
    fn find<'g>(
        &'g self,
        mut link: Shared<'g, Node<V>>,
        key: Key,
        guard: &'g Guard,
    ) -> Option<&'g Node<V>> {
        loop {
            // SAFETY: a linked node is freed only with the map, which is borrowed for 'g.
            let node = unsafe { link.as_ref() }?;
            if node.key == key {
                return Some(node);
            }
            // Relaxed: the Acquire that read the bucket covers every node pushed before.
            link = node.next.load(Relaxed, guard);
        }
    }

    /// Tries to push a new key in front of `head`. `false` if its chain no longer starts there.
    fn push(
        &self,
        head: Shared<'_, Node<V>>,
        key: Key,
        value: V,
        guard: &Guard,
    ) -> Result<bool, NoRoom> {
        let reserve = |len| (len < self.buckets.len()).then_some(len + 1);
        self.len.fetch_update(Relaxed, Relaxed, reserve).map_err(|_| NoRoom)?;
        let node = Owned::new(Node { key, next: Atomic::from(head), value: Atomic::new(value) });
        // Release pairs with the Acquire loads of the bucket in `get` and `put`.
        let pushed = self.bucket(key).compare_exchange(head, node, Release, Relaxed, guard).is_ok();
        if !pushed {
            self.len.fetch_sub(1, Relaxed);
        }
        Ok(pushed)
    }
}

impl<V: Copy + Send + Sync + 'static> Map<V> for SharedMapHandle<'_, V> {
    fn get(&mut self, key: Key) -> Option<&V> {
        let guard = &self.epoch.pin();
        // Acquire pairs with the compare-and-swap in `push`.
        let head = self.map.bucket(key).load(Acquire, guard);
        // Acquire pairs with the swap in `put`.
        let value = self.map.find(head, key, guard)?.value.load(Acquire, guard);
        // SAFETY: it is not null, and if it is retired meanwhile the guard delays its release.
        Some(self.found.insert(*unsafe { value.deref() }))
    }

    fn put(&mut self, key: Key, value: &V) -> Result<(), NoRoom> {
        let guard = &self.epoch.pin();
        loop {
            // Acquire pairs with the compare-and-swap in `push`.
            let head = self.map.bucket(key).load(Acquire, guard);
            if let Some(node) = self.map.find(head, key, guard) {
                // AcqRel publishes the new value to `get`, and takes over the old from its writer.
                let old = node.value.swap(self.retired.reuse(value), AcqRel, guard);
                self.retired.push(old, guard);
                return Ok(());
            }
            // A push fails only because another succeeded, perhaps with this very key.
            if self.map.push(head, key, *value, guard)? {
                return Ok(());
            }
        }
    }
}

impl<V> Drop for Node<V> {
    fn drop(&mut self) {
        // SAFETY: no thread can reach a node that is dropped, and its current value is not retired.
        drop(unsafe { mem::take(&mut self.value).into_owned() });
    }
}

impl<V> Drop for SharedMap<V> {
    fn drop(&mut self) {
        for bucket in self.buckets.iter_mut() {
            // SAFETY: no handle outlives the map, and each node is in one chain, once.
            while let Some(mut node) = unsafe { mem::take(bucket).try_into_owned() } {
                *bucket = mem::take(&mut node.next);
            }
        }
    }
}
