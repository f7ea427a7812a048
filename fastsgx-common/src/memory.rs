//! The only code that touches the region's bytes.
//!
//! The region is an array of 64-bit words whose length is a power of two. Every index is masked,
//! so no value that the host writes can lead outside it, even under speculation. Every access is
//! a whole aligned word, and no reference to plain bytes of the region ever exists.

#![allow(unsafe_code)]

use alloc::{sync::Arc, vec::Vec};
use core::any::Any;
use core::fmt;
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicU64, Ordering};

/// Bytes in a word.
pub(crate) const WORD: usize = 8;

/// A handle to the mapped region, which it keeps alive.
#[derive(Clone)]
pub struct Memory {
    base: NonNull<AtomicU64>,
    mask: usize,
    _owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: the words are only accessed atomically, and `_owner` keeps them mapped.
unsafe impl Send for Memory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Memory {}

impl Memory {
    /// Wraps `len` bytes at `base`. Gives `None` if they are null, not aligned to a page, wrap
    /// around the address space, or are not a power of two of at least a page.
    ///
    /// # Safety
    ///
    /// If these checks pass, the bytes must stay readable and writable while `owner` lives, and
    /// must hold no Rust object.
    pub unsafe fn new(
        base: *mut u8,
        len: usize,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Option<Self> {
        const PAGE: usize = 4096;
        let end = (base as usize).checked_add(len)?;
        if base as usize % PAGE != 0
            || len < PAGE
            || !len.is_power_of_two()
            || end > isize::MAX as usize
        {
            return None;
        }
        Some(Self { base: NonNull::new(base.cast())?, mask: len / WORD - 1, _owner: owner })
    }

    /// The length in words.
    pub(crate) fn words(&self) -> usize {
        self.mask + 1
    }

    /// The address of a word.
    #[inline(always)]
    pub(crate) fn address(&self, at: usize) -> *mut u64 {
        self.base.as_ptr().wrapping_add(at & self.mask).cast()
    }

    #[inline(always)]
    fn word(&self, at: usize) -> &AtomicU64 {
        // SAFETY: the masked index is inside the mapping, which lives as long as `self`.
        unsafe { &*self.address(at).cast() }
    }

    #[inline(always)]
    pub(crate) fn load(&self, at: usize, order: Ordering) -> u64 {
        self.word(at).load(order)
    }

    #[inline(always)]
    pub(crate) fn store(&self, at: usize, value: u64, order: Ordering) {
        self.word(at).store(value, order);
    }

    /// Compare-and-swap; on failure, the value found. Like every read-modify-write here it is
    /// `SeqCst`, which x86 gives for free.
    #[inline(always)]
    pub(crate) fn cas(&self, at: usize, old: u64, new: u64) -> Result<u64, u64> {
        self.word(at).compare_exchange(old, new, Ordering::SeqCst, Ordering::SeqCst)
    }

    #[inline(always)]
    pub(crate) fn swap(&self, at: usize, value: u64) -> u64 {
        self.word(at).swap(value, Ordering::SeqCst)
    }

    /// Wraps around, so adding `u64::MAX` subtracts one.
    #[inline(always)]
    pub(crate) fn fetch_add(&self, at: usize, value: u64) -> u64 {
        self.word(at).fetch_add(value, Ordering::SeqCst)
    }

    /// Sets one bit.
    pub(crate) fn set_bit(&self, at: usize, bit: u32) {
        self.word(at).fetch_or(1 << (bit % 64), Ordering::SeqCst);
    }

    /// Clears one bit, and says whether it was set. On x86 this is one instruction, not a loop
    /// that the host could keep failing.
    pub(crate) fn take_bit(&self, at: usize, bit: u32) -> bool {
        let bit = 1 << (bit % 64);
        self.word(at).fetch_and(!bit, Ordering::SeqCst) & bit != 0
    }

    /// Asks the CPU for the right to write a word's cache line, without waiting for it.
    #[inline(always)]
    pub(crate) fn prefetch_for_write(&self, at: usize) {
        bulk::prefetch_for_write(self.address(at));
    }

    /// The address of a run of words, or `None` if the run passes the end.
    #[inline]
    fn run(&self, at: usize, words: usize) -> Option<*mut u64> {
        let fits = words <= self.words() - (at & self.mask);
        bulk::speculation_barrier();
        fits.then(|| self.address(at))
    }

    /// Zeroes a run of words.
    pub(crate) fn clear(&self, at: usize, words: usize) {
        (0..words).for_each(|word| self.store(at + word, 0, Ordering::Relaxed));
    }

    /// Copies `bytes` in, and pads the last word with zeros.
    pub(crate) fn write(&self, at: usize, bytes: &[u8]) {
        let words = bytes.len() / WORD;
        if let Some(to) = self.run(at, words) {
            // SAFETY: `to` starts a run of `words` words, and `bytes` holds as many.
            unsafe { bulk::write(to, bytes.as_ptr(), words) };
        }
        let rest = &bytes[words * WORD..];
        if !rest.is_empty() {
            let mut last = [0; WORD];
            last[..rest.len()].copy_from_slice(rest);
            self.store(at + words, u64::from_ne_bytes(last), Ordering::Relaxed);
        }
    }

    /// Fills `bytes` from the region.
    pub(crate) fn read(&self, at: usize, bytes: &mut [u8]) {
        // SAFETY: the types have one layout, and `read_into` writes only initialized bytes.
        self.read_into(at, unsafe { &mut *(bytes as *mut [u8] as *mut [MaybeUninit<u8>]) });
    }

    /// Copies `len` bytes out. The caller has checked `len` against a limit.
    pub(crate) fn read_vec(&self, at: usize, len: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(len);
        self.read_into(at, &mut bytes.spare_capacity_mut()[..len]);
        // SAFETY: `read_into` initialized all `len` bytes.
        unsafe { bytes.set_len(len) };
        bytes
    }

    /// Initializes every byte of `bytes`.
    fn read_into(&self, at: usize, bytes: &mut [MaybeUninit<u8>]) {
        let words = bytes.len() / WORD;
        match self.run(at, words) {
            // SAFETY: `from` starts a run of `words` words, and `bytes` has room for as many.
            Some(from) => unsafe { bulk::read(from, bytes.as_mut_ptr().cast(), words) },
            None => bytes.fill(MaybeUninit::new(0)),
        }
        let rest = &mut bytes[words * WORD..];
        if !rest.is_empty() {
            let last = self.load(at + words, Ordering::Relaxed).to_ne_bytes();
            rest.iter_mut().zip(last).for_each(|(to, byte)| *to = MaybeUninit::new(byte));
        }
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").field("words", &self.words()).finish_non_exhaustive()
    }
}

/// Copies of whole words. `memcpy` will not do: it may touch the region in smaller pieces.
mod bulk {
    use super::*;

    /// From this many words on, the CPU's string copy beats a loop.
    #[cfg(target_arch = "x86_64")]
    const STRING_COPY: usize = 32;

    /// # Safety
    ///
    /// `to` starts `words` words of the region, and `from` starts as many bytes outside it.
    pub(super) unsafe fn write(to: *mut u64, from: *const u8, words: usize) {
        #[cfg(target_arch = "x86_64")]
        if words >= STRING_COPY {
            // SAFETY: the caller vouches for both runs.
            return unsafe { string_copy(to.cast(), from, words) };
        }
        for word in 0..words {
            // SAFETY: the word is inside the caller's bytes.
            let value = unsafe { ptr::read_unaligned(from.cast::<u64>().wrapping_add(word)) };
            // SAFETY: the word is inside the region.
            unsafe { &*to.wrapping_add(word).cast::<AtomicU64>() }.store(value, Ordering::Relaxed);
        }
    }

    /// # Safety
    ///
    /// `from` starts `words` words of the region, and `to` starts as many bytes outside it.
    pub(super) unsafe fn read(from: *const u64, to: *mut u8, words: usize) {
        #[cfg(target_arch = "x86_64")]
        if words >= STRING_COPY {
            // SAFETY: the caller vouches for both runs.
            return unsafe { string_copy(to, from.cast(), words) };
        }
        for word in 0..words {
            // SAFETY: the word is inside the region.
            let value =
                unsafe { &*from.wrapping_add(word).cast::<AtomicU64>() }.load(Ordering::Relaxed);
            // SAFETY: the word is inside the caller's bytes.
            unsafe { ptr::write_unaligned(to.cast::<u64>().wrapping_add(word), value) };
        }
    }

    /// # Safety
    ///
    /// `from` is readable and `to` is writable for `words` words, and they do not overlap.
    #[cfg(target_arch = "x86_64")]
    unsafe fn string_copy(to: *mut u8, from: *const u8, words: usize) {
        // SAFETY: it copies exactly the caller's words, and acts as relaxed accesses to each.
        unsafe {
            core::arch::asm!(
                "rep movsq",
                inout("rdi") to => _,
                inout("rsi") from => _,
                inout("rcx") words => _,
                options(nostack, preserves_flags),
            );
        }
    }

    #[inline(always)]
    pub(super) fn prefetch_for_write(_word: *mut u64) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch changes no memory and never faults.
        unsafe {
            core::arch::asm!("prefetchw [{}]", in(reg) _word, options(nostack, preserves_flags, readonly));
        }
    }

    /// Keeps the CPU from running a copy before the check of its length has ended.
    #[inline(always)]
    pub(super) fn speculation_barrier() {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has SSE2.
        unsafe {
            core::arch::x86_64::_mm_lfence();
        }
    }
}
