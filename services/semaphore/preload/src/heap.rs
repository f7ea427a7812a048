//! A heap that a signal handler and a forked child can use: it has no state.
//!
//! Each allocation is a mapping. Attaching makes a few dozen, and waits and posts make none.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;

pub(crate) const PAGE: usize = 4096;

pub(crate) struct Pages;

// SAFETY: each block is a mapping of its own, aligned to a page.
unsafe impl GlobalAlloc for Pages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (access, private) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        if layout.align() > PAGE {
            return ptr::null_mut();
        }
        // SAFETY: the kernel picks addresses that are not in use.
        match unsafe { libc::mmap(ptr::null_mut(), layout.size(), access, private, -1, 0) } {
            libc::MAP_FAILED => ptr::null_mut(),
            block => block.cast(),
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up a block from `alloc`.
        unsafe { libc::munmap(block.cast(), layout.size()) };
    }
}
