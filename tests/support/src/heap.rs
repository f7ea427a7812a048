//! A global allocator for tests that watch the heap.

use std::alloc::{GlobalAlloc, Layout, System};

/// The system allocator, which also calls the function with each change in the bytes allocated.
pub struct Observed(pub fn(isize));

// SAFETY: `System` does the work, with the arguments unchanged.
unsafe impl GlobalAlloc for Observed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0(layout.size() as isize);
        // SAFETY: the caller keeps this method's contract, which is `System`'s too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.0(layout.size() as isize);
        // SAFETY: as in `alloc`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        [size as isize, -(layout.size() as isize)].into_iter().for_each(self.0);
        // SAFETY: as in `alloc` and `dealloc`.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.0(-(layout.size() as isize));
        // SAFETY: `block` came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
