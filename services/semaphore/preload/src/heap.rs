//! A heap that a signal handler and a forked child can use: it has no lock.
//!
//! Attaching makes a few dozen allocations, and waits and posts make none. Small ones share the pages of a
//! static arena, which saves each a page fault and two system calls. Any other is a mapping of its own.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(crate) const PAGE: usize = 4096;

const BLOCK: usize = 128;
const BLOCKS_IN_GROUP: usize = u64::BITS as usize;
const GROUPS: usize = 16;

#[repr(C, align(128))]
pub(crate) struct Heap {
    arena: UnsafeCell<[u8; GROUPS * BLOCKS_IN_GROUP * BLOCK]>,
    /// One bit for each block that is in use. An allocation lies within one group.
    used: [AtomicU64; GROUPS],
}

// SAFETY: only the holder of a block's bit accesses that block.
unsafe impl Sync for Heap {}

/// Returns one bit for each block of an allocation that is no larger than a page.
fn bits_for(layout: Layout) -> u64 {
    (1 << layout.size().div_ceil(BLOCK)) - 1
}

impl Heap {
    pub(crate) const fn new() -> Self {
        Heap { arena: UnsafeCell::new([0; _]), used: [const { AtomicU64::new(0) }; GROUPS] }
    }

    /// Marks a run of free blocks as used, and returns the index of its first.
    fn claim(&self, bits: u64) -> Option<usize> {
        let first_fit = |used: u64| (0..=bits.leading_zeros()).find(|at| used & bits << at == 0);
        self.used.iter().enumerate().find_map(|(group, word)| {
            // Acquire: pairs with `dealloc`.
            let before =
                word.fetch_update(Acquire, Relaxed, |used| Some(used | bits << first_fit(used)?));
            Some(group * BLOCKS_IN_GROUP + first_fit(before.ok()?)? as usize)
        })
    }
}

// SAFETY: an allocation is a run of blocks that only it has claimed, or a mapping. Both are aligned enough.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let is_small = layout.size() <= PAGE && layout.align() <= BLOCK;
        if let Some(block) = is_small.then(|| self.claim(bits_for(layout))).flatten() {
            return self.arena.get().cast::<u8>().wrapping_add(block * BLOCK);
        } else if layout.align() > PAGE {
            return ptr::null_mut();
        }
        let (access, private) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the kernel picks addresses that are not in use.
        match unsafe { libc::mmap(ptr::null_mut(), layout.size(), access, private, -1, 0) } {
            libc::MAP_FAILED => ptr::null_mut(),
            start => start.cast(),
        }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        let block = start.addr().wrapping_sub(self.arena.get().addr()) / BLOCK;
        match self.used.get(block / BLOCKS_IN_GROUP) {
            // Release: pairs with `claim`.
            Some(word) => {
                _ = word.fetch_and(!(bits_for(layout) << (block % BLOCKS_IN_GROUP)), Release)
            }
            // SAFETY: the caller gives up a mapping from `alloc`.
            None => _ = unsafe { libc::munmap(start.cast(), layout.size()) },
        }
    }
}
