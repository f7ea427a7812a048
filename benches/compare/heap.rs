//! The system allocator, with a count that is switched on only where it is read.
//!
//! While it is off, an allocation costs one more read of a line that nobody writes, so peers that
//! allocate are not slowed by a shared counter.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

#[repr(align(128))]
struct Counting {
    is_on: AtomicBool,
    allocations: AtomicU64,
}

#[global_allocator]
static HEAP: Counting = Counting { is_on: AtomicBool::new(false), allocations: AtomicU64::new(0) };

impl Counting {
    #[inline]
    fn count(&self) {
        if self.is_on.load(Relaxed) {
            self.allocations.fetch_add(1, Relaxed);
        }
    }
}

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.count();
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.count();
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        self.count();
        // SAFETY: the caller keeps the same contract.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

/// How many allocations all threads make while `action` runs. It must wait for those it wakes.
pub fn allocations_during<T>(action: impl FnOnce() -> T) -> u64 {
    HEAP.is_on.store(true, Relaxed);
    drop(black_box(Box::new(0_u8)));
    assert!(HEAP.allocations.swap(0, Relaxed) > 0, "allocations are not being counted");
    action();
    HEAP.is_on.store(false, Relaxed);
    HEAP.allocations.swap(0, Relaxed)
}
