//! Sending or receiving a word takes nothing from the heap, on either side.
//!
//! This binary has one test, because it counts the allocations of the whole process.

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use support::*;

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

/// Counts the allocations of every thread but the main one, which is the test harness's.
struct Counting;

// SAFETY: `System` does the work, with the arguments unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the call has no precondition.
        if unsafe { libc::gettid() } as u32 != std::process::id() {
            ALLOCATIONS.fetch_add(1, SeqCst);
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
static ALLOCATOR: Counting = Counting;

fn allocations_in(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.load(SeqCst);
    work();
    ALLOCATIONS.load(SeqCst) - before
}

fn exchange_words(mut rig: Rig) {
    rig.runtime.new_worker(E1).unwrap();
    rig.await_counters(E1, |now| now.sleeps == 1);
    let (words, mut out) = (batch(A, 0..40), Vec::new());
    assert_eq!(allocations_in(|| out.reserve(40)), 1, "the count works");

    let single = allocations_in(|| (0..1000).for_each(|_| rig.ping(E1)));
    assert_eq!(single, 0, "in round trips");

    let host = &mut rig.host;
    let batched = allocations_in(|| {
        for _ in 0..100 {
            // More than a queue holds, so that a send has to wait.
            host.send_batch(E1, &words[..30]).unwrap();
            while out.len() < 30 {
                host.recv_batch(None, None, &mut out, 10).unwrap();
            }
            out.clear();
        }
    });
    assert_eq!(batched, 0, "in batches");

    let refused = allocations_in(|| {
        assert!(host.try_recv(None, None).unwrap().is_none());
        host.recv_timeout(E1, A, Duration::from_millis(5)).unwrap_err();
        host.try_send_batch(HOST, &words).unwrap_err();
        host.send_timeout(HOST, A, 0, Duration::from_millis(5)).unwrap_err();
    });
    assert_eq!(refused, 0, "in calls that sleep or fail");
}

#[on_native_enclaves("a signed enclave has a heap of its own, which the count cannot see")]
fn words_need_no_heap() {
    let rig = launch(config().queue_capacity(16).segment_slots(8), [ECHO]);
    std::thread::spawn(|| exchange_words(rig)).join().unwrap();
}
