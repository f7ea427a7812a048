//! The system allocator, with a count that is switched on only where it is read.
//!
//! While it is off, an allocation costs one more read of a line that nobody writes, so peers that
//! allocate are not slowed by a shared counter.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

static IS_ON: CachePadded<AtomicBool> = CachePadded::new(AtomicBool::new(false));
static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

#[global_allocator]
static HEAP: test_support::Observed = test_support::Observed(|change| {
    if change > 0 && IS_ON.load(Relaxed) {
        ALLOCATIONS.fetch_add(1, Relaxed);
    }
});

/// How many allocations all threads make while `action` runs. It must wait for those it wakes.
pub fn allocations_during<T>(action: impl FnOnce() -> T) -> u64 {
    IS_ON.store(true, Relaxed);
    drop(black_box(Box::new(0_u8)));
    assert!(ALLOCATIONS.swap(0, Relaxed) > 0, "allocations are not being counted");
    action();
    IS_ON.store(false, Relaxed);
    ALLOCATIONS.swap(0, Relaxed)
}
