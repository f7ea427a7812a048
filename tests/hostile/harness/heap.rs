//! The process's allocator. It measures each thread's requests, and can refuse the large ones.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(0) };
    static CEILING: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Watched;

// SAFETY: `System` does the work, with the arguments unchanged, and null reports a failure.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        if layout.size() > CEILING.get() && !std::thread::panicking() {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller keeps this method's contract, which is `System`'s too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

/// Runs `work`, and panics if it asks for more than `most` bytes at once.
#[track_caller]
pub fn asking_at_most<T>(most: usize, work: impl FnOnce() -> T) -> T {
    let outer = LARGEST.replace(0);
    let result = work();
    let largest = LARGEST.get();
    LARGEST.set(largest.max(outer));
    assert!(largest <= most, "an allocation of {largest} bytes, where the limits allow {most}");
    result
}

/// Runs `work` on a heap that refuses blocks of more than `ceiling` bytes.
pub fn refusing_above<T>(ceiling: usize, work: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            CEILING.set(self.0);
        }
    }
    let _restore = Restore(CEILING.replace(ceiling));
    work()
}
