//! Memory for a region, between addresses that fault when they are touched.

use std::io::Error;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;

use fastsgx_common::internal::Memory;

const GUARD: usize = 64 << 20;

/// A mapping with a guard on each side.
pub struct Pages {
    pub address: usize,
    pub len: usize,
}

impl Pages {
    pub fn zeroed(len: usize) -> Arc<Self> {
        Self::map(len, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1)
    }

    /// Maps `len` bytes with the flags and the descriptor of `mmap`.
    pub fn map(len: usize, flags: i32, descriptor: i32) -> Arc<Self> {
        let reserve = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the kernel picks addresses that are not in use.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), len + 2 * GUARD, libc::PROT_NONE, reserve, -1, 0)
        };
        assert_ne!(start, libc::MAP_FAILED, "{}", Error::last_os_error());
        let (inside, access) = (start.wrapping_byte_add(GUARD), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: it replaces a part of the new mapping, which nothing refers to yet.
        let mapped =
            unsafe { libc::mmap(inside, len, access, flags | libc::MAP_FIXED, descriptor, 0) };
        assert_eq!(mapped, inside, "{}", Error::last_os_error());
        Arc::new(Pages { address: inside as usize, len })
    }

    pub fn memory(self: &Arc<Self>) -> Memory {
        // SAFETY: the owner keeps the bytes mapped, and they hold no Rust object.
        unsafe { Memory::new(self.address as *mut u8, self.len, self.clone()) }.unwrap()
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the bytes are aligned, live as long as `self`, and are only accessed atomically.
        unsafe { std::slice::from_raw_parts(self.address as *const AtomicU64, self.len / 8) }
    }

    pub fn get(&self, at: usize) -> u64 {
        self.words()[at].load(Relaxed)
    }

    pub fn set(&self, at: usize, value: u64) {
        self.words()[at].store(value, Relaxed);
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: whatever refers to the mapping owns or borrows `self`, so nothing is left.
        unsafe { libc::munmap((self.address - GUARD) as *mut _, self.len + 2 * GUARD) };
    }
}
