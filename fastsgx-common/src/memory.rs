//! The only code that touches the region's bytes.
//!
//! The region is an array of 64-bit words whose length is a power of two. Every index is masked,
//! so no value that the host writes can lead outside it, even under speculation. Every access is
//! a whole aligned word, and no reference to plain bytes of the region ever exists.

#![allow(unsafe_code)]

use alloc::{sync::Arc, vec::Vec};
use core::any::Any;
use core::mem::MaybeUninit;
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU64, Ordering};
use core::{array, fmt, slice};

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
        bulk::speculation_barrier();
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

    /// A handle to one word, which the fast paths reach without computing its address again.
    pub(crate) fn keep(&self, at: usize) -> Word {
        Word { word: self.word(at).into(), _owner: Arc::clone(&self._owner) }
    }

    /// The even word at `at`, and the one after it.
    #[inline(always)]
    fn pair(&self, at: usize) -> &[AtomicU64; 2] {
        // SAFETY: as for `word`, since the length is even.
        unsafe { &*self.address(at & !1).cast() }
    }

    /// Loads a header with `SeqCst`, and then the word after it.
    #[inline(always)]
    pub(crate) fn load_pair(&self, at: usize) -> [u64; 2] {
        load_pair(self.pair(at))
    }

    /// Stores the word after a header, and then sets the header if it is still zero.
    #[inline(always)]
    pub(crate) fn publish_pair(&self, at: usize, [header, word]: [u64; 2]) -> bool {
        let pair = self.pair(at);
        pair[1].store(word, Ordering::Relaxed);
        pair[0].compare_exchange(0, header, Ordering::SeqCst, Ordering::Relaxed).is_ok()
    }

    /// Asks the CPU for the right to write a word's cache line, without waiting for it.
    #[inline(always)]
    pub(crate) fn prefetch_for_write(&self, at: usize) {
        bulk::prefetch_for_write(self.address(at));
    }

    /// Asks the CPU for a word's cache line, without waiting for it.
    #[inline(always)]
    pub(crate) fn prefetch(&self, at: usize) {
        bulk::prefetch(self.address(at));
    }

    /// A run of words, or none at all if it passes the end.
    #[inline]
    fn run(&self, at: usize, words: usize) -> &[AtomicU64] {
        let words = if words <= self.words() - (at & self.mask) { words } else { 0 };
        bulk::speculation_barrier();
        // SAFETY: the words are inside the mapping, which lives as long as `self`.
        unsafe { slice::from_raw_parts(self.address(at).cast(), words) }
    }

    /// Loads `count` pairs, each as `load_pair` does.
    #[inline]
    pub(crate) fn load_pairs(
        &self,
        at: usize,
        count: usize,
    ) -> impl Iterator<Item = [u64; 2]> + '_ {
        self.run(at, 2 * count).chunks_exact(2).map(load_pair)
    }

    /// Stores pairs of words, with no ordering.
    #[inline]
    pub(crate) fn store_pairs(&self, at: usize, pairs: impl ExactSizeIterator<Item = [u64; 2]>) {
        if pairs.len() != 0 {
            for (pair, [first, second]) in self.run(at, 2 * pairs.len()).chunks_exact(2).zip(pairs)
            {
                pair[0].store(first, Ordering::Relaxed);
                pair[1].store(second, Ordering::Relaxed);
            }
        }
    }

    /// Zeroes a run of words.
    pub(crate) fn clear(&self, at: usize, words: usize) {
        bulk::clear(self.run(at, words));
    }

    /// Copies `bytes` in, and pads the last word with zeros.
    pub(crate) fn write(&self, at: usize, bytes: &[u8]) {
        let words = bytes.len() / WORD;
        bulk::write(self.run(at, words), bytes);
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
        let run = self.run(at, words);
        bulk::read(run, bytes);
        bytes[run.len() * WORD..].fill(MaybeUninit::new(0));
        let rest = &mut bytes[words * WORD..];
        if !rest.is_empty() {
            let last = self.load(at + words, Ordering::Relaxed).to_ne_bytes();
            rest.iter_mut().zip(last).for_each(|(to, byte)| *to = MaybeUninit::new(byte));
        }
    }
}

#[inline(always)]
fn load_pair(pair: &[AtomicU64]) -> [u64; 2] {
    [pair[0].load(Ordering::SeqCst), pair[1].load(Ordering::Relaxed)]
}

/// One word of the region, which it keeps alive.
#[derive(Debug)]
pub(crate) struct Word {
    word: NonNull<AtomicU64>,
    _owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: as for `Memory`.
unsafe impl Send for Word {}
// SAFETY: as for `Memory`.
unsafe impl Sync for Word {}

impl Deref for Word {
    type Target = AtomicU64;

    #[inline(always)]
    fn deref(&self) -> &AtomicU64 {
        // SAFETY: the word is inside the mapping, which lives as long as `self`.
        unsafe { self.word.as_ref() }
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

    /// Copies as many whole words as both have.
    pub(super) fn write(to: &[AtomicU64], from: &[u8]) {
        #[cfg(target_arch = "x86_64")]
        if let words @ STRING_COPY.. = to.len().min(from.len() / WORD) {
            // SAFETY: both have that many words, and atomics may be written through `&`.
            return unsafe { string_copy(to.as_ptr().cast_mut().cast(), from.as_ptr(), words) };
        }
        for (word, bytes) in to.iter().zip(from.chunks_exact(WORD)) {
            word.store(u64::from_ne_bytes(array::from_fn(|at| bytes[at])), Ordering::Relaxed);
        }
    }

    /// Copies as many whole words as both have.
    pub(super) fn read(from: &[AtomicU64], to: &mut [MaybeUninit<u8>]) {
        #[cfg(target_arch = "x86_64")]
        if let words @ STRING_COPY.. = from.len().min(to.len() / WORD) {
            // SAFETY: both have that many words.
            return unsafe { string_copy(to.as_mut_ptr().cast(), from.as_ptr().cast(), words) };
        }
        for (word, bytes) in from.iter().zip(to.chunks_exact_mut(WORD)) {
            bytes
                .copy_from_slice(&word.load(Ordering::Relaxed).to_ne_bytes().map(MaybeUninit::new));
        }
    }

    pub(super) fn clear(words: &[AtomicU64]) {
        #[cfg(target_arch = "x86_64")]
        if words.len() >= STRING_COPY {
            // SAFETY: it stores to exactly these words, and acts as a relaxed store to each.
            return unsafe {
                core::arch::asm!(
                    "rep stosq",
                    inout("rdi") words.as_ptr() => _,
                    inout("rcx") words.len() => _,
                    in("rax") 0u64,
                    options(nostack, preserves_flags),
                );
            };
        }
        words.iter().for_each(|word| word.store(0, Ordering::Relaxed));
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

    #[inline(always)]
    pub(super) fn prefetch(_word: *mut u64) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch changes no memory and never faults.
        unsafe {
            core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T0 }>(_word.cast());
        }
    }

    /// Keeps the CPU from running an access before the checks that guard it have ended.
    #[inline(always)]
    pub(super) fn speculation_barrier() {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has SSE2.
        unsafe {
            core::arch::x86_64::_mm_lfence();
        }
    }
}
