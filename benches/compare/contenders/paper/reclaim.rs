//! Keeping a node alive while a thread looks at it, with `haphazard` or with `crossbeam-epoch`.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::atomic::{AtomicPtr, Ordering};

use crossbeam_epoch::Guard;
use haphazard::raw::Pointer;
use haphazard::{Domain, HazardPointer};

use super::nodes::{give_back, Node};

/// One thread's part in a reclamation scheme.
pub trait Protection {
    /// Runs one send or one receive.
    fn during<T>(operation: impl FnOnce(&mut Self) -> T) -> T;

    /// Loads a link that is never null. Its node lives until the next `hold`.
    fn hold(&mut self, link: &AtomicPtr<Node>) -> *mut Node;

    /// Keeps a second node alive, provided that a later compare-and-swap shows it still linked.
    fn announce(&mut self, node: *mut Node);

    /// Gives the node back once no thread holds it.
    ///
    /// # Safety
    /// The node is unlinked, and is retired only once.
    unsafe fn retire(&mut self, node: *mut Node);
}

/// Two hazard pointers, which a thread keeps for its life.
#[derive(Default)]
pub struct Hazards {
    held: HazardPointer<'static>,
    announced: HazardPointer<'static>,
}

impl Protection for Hazards {
    #[inline(always)]
    fn during<T>(operation: impl FnOnce(&mut Self) -> T) -> T {
        // Made by the thread itself: two threads' records made together would share a cache line.
        thread_local!(static HAZARDS: RefCell<Hazards> = RefCell::default());
        HAZARDS.with_borrow_mut(operation)
    }

    #[inline(always)]
    fn hold(&mut self, link: &AtomicPtr<Node>) -> *mut Node {
        let (node, _) = self.held.protect_ptr(link).expect("the link is null");
        node.as_ptr()
    }

    #[inline(always)]
    fn announce(&mut self, node: *mut Node) {
        self.announced.protect_raw(node);
    }

    #[inline(always)]
    unsafe fn retire(&mut self, node: *mut Node) {
        // SAFETY: the caller's promise; and all hazards on nodes are in the global domain.
        unsafe { Domain::global().retire_ptr::<Node, Reclaimed>(node) };
    }
}

/// What `haphazard` drops when it reclaims a node.
struct Reclaimed(*mut Node);

impl Deref for Reclaimed {
    type Target = Node;

    fn deref(&self) -> &Node {
        // SAFETY: this value owns the node.
        unsafe { &*self.0 }
    }
}

// SAFETY: it owns the node as a box would, and the raw pointer goes in and out unchanged.
unsafe impl Pointer<Node> for Reclaimed {
    fn into_raw(self) -> *mut Node {
        std::mem::ManuallyDrop::new(self).0
    }

    unsafe fn from_raw(node: *mut Node) -> Self {
        Self(node)
    }
}

impl Drop for Reclaimed {
    fn drop(&mut self) {
        // SAFETY: this value owns the node.
        unsafe { give_back(self.0) };
    }
}

impl Protection for Guard {
    #[inline(always)]
    fn during<T>(operation: impl FnOnce(&mut Self) -> T) -> T {
        operation(&mut crossbeam_epoch::pin())
    }

    #[inline(always)]
    fn hold(&mut self, link: &AtomicPtr<Node>) -> *mut Node {
        // Pairs with the release that stored the link.
        link.load(Ordering::Acquire)
    }

    #[inline(always)]
    fn announce(&mut self, _: *mut Node) {}

    #[inline(always)]
    unsafe fn retire(&mut self, node: *mut Node) {
        // SAFETY: this runs once every thread that could have seen the node has unpinned.
        let reclaim = move || unsafe { give_back(node) };
        // SAFETY: the closure borrows nothing, and any thread may give a node back.
        unsafe { self.defer_unchecked(reclaim) };
    }
}
