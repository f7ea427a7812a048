//! Where the queue's nodes come from, and where they go once they are reclaimed.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{fmt, ptr};

use crossbeam_utils::CachePadded;

use crate::work::Packet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeSource {
    Heap,
    /// A lock-free stack, as in the paper.
    FreeList,
}

impl NodeSource {
    pub const ALL: [Self; 2] = [Self::Heap, Self::FreeList];
}

impl fmt::Display for NodeSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Heap => "malloc",
            Self::FreeList => "free list",
        })
    }
}

/// Never freed, because a reclaimer may return a node long after its queue has gone.
type FreeList = &'static CachePadded<AtomicPtr<Node>>;

pub struct Node {
    pub next: AtomicPtr<Node>,
    pub packet: Packet,
    home: Option<FreeList>,
}

/// One sender's supply of nodes.
pub struct Nodes {
    home: Option<FreeList>,
    /// A chain taken off the free list. Taking it whole avoids the ABA problem of single pops.
    spare: *mut Node,
}

// SAFETY: the spare nodes belong to this value alone.
unsafe impl Send for Nodes {}

impl Nodes {
    pub fn new(source: NodeSource) -> Self {
        Self {
            home: (source == NodeSource::FreeList).then(|| &*Box::leak(Box::default())),
            spare: ptr::null_mut(),
        }
    }

    #[inline(always)]
    pub fn take(&mut self, packet: Packet) -> *mut Node {
        let node = Node { next: AtomicPtr::default(), packet, home: self.home };
        if let Some(list) = self.home.filter(|_| self.spare.is_null()) {
            // Pairs with the push in `give_back`.
            self.spare = list.swap(ptr::null_mut(), Acquire);
        }
        let place = self.spare;
        if place.is_null() {
            return Box::into_raw(Box::new(node));
        }
        // SAFETY: a spare node is valid, and belongs to this value alone.
        self.spare = unsafe { place.replace(node) }.next.into_inner();
        place
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        // SAFETY: the spare nodes belong to this value alone.
        unsafe { free_chain(self.spare) };
    }
}

/// Returns a node to where it came from.
///
/// # Safety
/// The node came from [`Nodes::take`], and no thread can reach it any more.
#[inline]
pub unsafe fn give_back(node: *mut Node) {
    // SAFETY: the caller owns the node.
    let Some(list) = (unsafe { (*node).home }) else {
        // SAFETY: the caller owns the node, which was a box.
        return drop(unsafe { Box::from_raw(node) });
    };
    // Pairs with the swap in `take`.
    let _ = list.fetch_update(Release, Relaxed, |top| {
        // SAFETY: the node stays the caller's until the update succeeds.
        unsafe { (*node).next = AtomicPtr::new(top) };
        Some(node)
    });
}

/// Frees `node`, which may be null, and those that follow it.
///
/// # Safety
/// They came from [`Nodes::take`], and no thread can reach them any more.
pub unsafe fn free_chain(mut node: *mut Node) {
    while !node.is_null() {
        // SAFETY: the caller owns the chain, and each node was a box.
        node = unsafe { Box::from_raw(node) }.next.into_inner();
    }
}
