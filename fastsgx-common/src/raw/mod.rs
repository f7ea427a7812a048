//! The only code that touches the region's bytes, and the only `unsafe` code in this crate.
//!
//! The region is an array of 64-bit words whose length is a power of two. Every offset is masked,
//! so no value that the host writes can lead outside it, even under speculation. Every access is
//! a whole aligned word, and no reference to plain bytes of the region ever exists.

#![allow(unsafe_code)]

mod cpu;

use alloc::{sync::Arc, vec::Vec};
use core::any::Any;
use core::mem::MaybeUninit;
use core::ops::Deref;
use core::ptr::NonNull;
use core::slice;
pub(crate) use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

pub(crate) use cpu::speculation_barrier;

use crate::types::{Offset, WORD};

const PAGE: usize = 4096;

/// A handle to the mapped region, which it keeps alive.
#[derive(Clone, Debug)]
pub struct Memory {
    base: NonNull<AtomicU64>,
    mask: usize,
    owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: the words are only accessed atomically, and `owner` keeps them mapped.
unsafe impl Send for Memory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Memory {}

impl Memory {
    /// Wraps `len` bytes at `base`. Returns `None` if they are null, not aligned to a page, wrap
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
        let end = (base as usize).checked_add(len)?;
        let is_sound = base as usize % PAGE == 0
            && len >= PAGE
            && len.is_power_of_two()
            && end <= isize::MAX as usize;
        let base = NonNull::new(base.cast()).filter(|_| is_sound)?;
        speculation_barrier();
        Some(Self { base, mask: len / WORD - 1, owner })
    }

    /// Returns the length in words.
    pub(crate) fn words(&self) -> usize {
        self.mask + 1
    }

    /// Returns the address of a word.
    #[inline(always)]
    pub(crate) fn address(&self, at: Offset) -> *mut u64 {
        self.base.as_ptr().wrapping_add(at.0 & self.mask).cast()
    }

    #[inline(always)]
    pub(crate) fn word(&self, at: Offset) -> &AtomicU64 {
        // SAFETY: the masked offset is inside the mapping, which lives as long as `self`.
        unsafe { &*self.address(at).cast() }
    }

    /// Returns the aligned group of `N` words that contains `at`.
    #[inline(always)]
    pub(crate) fn group<const N: usize>(&self, at: Offset) -> &[AtomicU64; N] {
        assert!(N.is_power_of_two() && N * WORD <= PAGE);
        // SAFETY: the masked offset is inside the mapping, whose length is a multiple of `N` words.
        unsafe { &*self.address(Offset(at.0 & !(N - 1))).cast() }
    }

    /// Returns a run of words, or an empty one if it would pass the end.
    #[inline]
    pub(crate) fn run(&self, at: Offset, words: usize) -> &[AtomicU64] {
        let words = if words <= self.words() - (at.0 & self.mask) { words } else { 0 };
        speculation_barrier();
        // SAFETY: the words are inside the mapping, which lives as long as `self`.
        unsafe { slice::from_raw_parts(self.address(at).cast(), words) }
    }

    /// Returns a handle to one word, which the fast paths reach without computing its address again.
    pub(crate) fn keep(&self, at: Offset) -> Word {
        Word { word: self.word(at).into(), _owner: Arc::clone(&self.owner) }
    }

    /// Asks the CPU for a word's cache line, without waiting for it.
    #[inline(always)]
    pub(crate) fn prefetch(&self, at: Offset) {
        cpu::prefetch(self.address(at));
    }

    /// Asks the CPU for a word's cache line and the right to write it, without waiting.
    #[inline(always)]
    pub(crate) fn prefetch_for_write(&self, at: Offset) {
        cpu::prefetch_for_write(self.address(at));
    }

    /// Zeroes a run of words.
    pub(crate) fn clear(&self, at: Offset, words: usize) {
        cpu::clear(self.run(at, words));
    }

    /// Copies the whole words of `bytes` into the region.
    pub(crate) fn write_words(&self, at: Offset, bytes: &[u8]) {
        cpu::write(self.run(at, bytes.len() / WORD), bytes);
    }

    /// Fills `bytes` from the region.
    pub(crate) fn read(&self, at: Offset, bytes: &mut [u8]) {
        // SAFETY: the types have one layout, and `read_into` writes only initialized bytes.
        self.read_into(at, unsafe { &mut *(bytes as *mut [u8] as *mut [MaybeUninit<u8>]) });
    }

    /// Copies `len` bytes out of the region, to the end of `bytes`. The caller has checked `len`
    /// against a limit.
    pub(crate) fn append(&self, at: Offset, len: usize, bytes: &mut Vec<u8>) {
        bytes.reserve_exact(len);
        self.read_into(at, &mut bytes.spare_capacity_mut()[..len]);
        let total = bytes.len() + len;
        // SAFETY: `read_into` initialized all `len` new bytes.
        unsafe { bytes.set_len(total) };
    }

    /// Initializes every byte of `bytes`.
    fn read_into(&self, at: Offset, bytes: &mut [MaybeUninit<u8>]) {
        let words = bytes.len() / WORD;
        let run = self.run(at, words);
        cpu::read(run, bytes);
        bytes[run.len() * WORD..].fill(MaybeUninit::new(0));
        let rest = &mut bytes[words * WORD..];
        if !rest.is_empty() {
            let last = self.word(at + words).load(Relaxed).to_ne_bytes();
            rest.iter_mut().zip(last).for_each(|(to, byte)| *to = MaybeUninit::new(byte));
        }
    }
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
