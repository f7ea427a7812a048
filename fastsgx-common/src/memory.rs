//! The operations on the region's words, and the bound on every loop over them.

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::{self, Relaxed, SeqCst};

pub use crate::raw::Memory;
pub(crate) use crate::raw::{speculation_barrier, AtomicU64, Word};
use crate::tuning::RETRY_BUDGET;
use crate::types::{Error, Invariant, Offset, WORD};

/// The bytes of an inline payload, which travels beside its slot and needs no buffer.
pub const INLINE_LEN: usize = 64;

/// A private copy of an inline payload.
#[repr(align(8))]
pub(crate) struct Inline(pub(crate) [u8; INLINE_LEN]);

/// The steps that one operation may still spend on retries and scans. Without this bound, a hostile
/// host could make a compare-and-swap fail for ever.
pub(crate) struct RetryBudget(usize);

impl RetryBudget {
    #[inline]
    pub(crate) fn new() -> Self {
        RetryBudget(RETRY_BUDGET)
    }

    /// Fails with `Corrupt` if fewer than `steps` are left.
    #[inline]
    pub(crate) fn spend(&mut self, steps: usize) -> Result<(), Error> {
        self.0 = self.0.checked_sub(steps).ok_or(Invariant::Progress)?;
        Ok(())
    }
}

impl Memory {
    #[inline(always)]
    pub(crate) fn load(&self, at: Offset, order: Ordering) -> u64 {
        self.word(at).load(order)
    }

    #[inline(always)]
    pub(crate) fn store(&self, at: Offset, value: u64, order: Ordering) {
        self.word(at).store(value, order);
    }

    /// Compares and swaps, and fails with the value found. Like every read-modify-write here it is
    /// `SeqCst`, which x86 gives for free.
    #[inline(always)]
    pub(crate) fn cas(&self, at: Offset, old: u64, new: u64) -> Result<u64, u64> {
        self.word(at).compare_exchange(old, new, SeqCst, SeqCst)
    }

    #[inline(always)]
    pub(crate) fn swap(&self, at: Offset, value: u64) -> u64 {
        self.word(at).swap(value, SeqCst)
    }

    /// Adds with wrap-around, so adding `u64::MAX` subtracts one.
    #[inline(always)]
    pub(crate) fn fetch_add(&self, at: Offset, value: u64) -> u64 {
        self.word(at).fetch_add(value, SeqCst)
    }

    /// Raises a word that only ever grows to `value`, unless it is higher already.
    #[inline]
    pub(crate) fn raise(
        &self,
        at: Offset,
        value: u64,
        budget: &mut RetryBudget,
    ) -> Result<(), Error> {
        let mut found = self.load(at, SeqCst);
        while found < value {
            budget.spend(1)?;
            found = self.cas(at, found, value).map_or_else(|found| found, |_| value);
        }
        Ok(())
    }

    /// Sets one bit.
    pub(crate) fn set_bit(&self, at: Offset, bit: u32) {
        self.word(at).fetch_or(1 << (bit % 64), SeqCst);
    }

    /// Clears one bit, and returns whether it was set. On x86 this is one instruction, not a loop
    /// that the host could keep failing.
    pub(crate) fn take_bit(&self, at: Offset, bit: u32) -> bool {
        let bit = 1 << (bit % 64);
        self.word(at).fetch_and(!bit, SeqCst) & bit != 0
    }

    /// Loads a header with `SeqCst`, and then the word after it.
    #[inline(always)]
    pub(crate) fn load_pair(&self, at: Offset) -> [u64; 2] {
        load_pair(self.group::<2>(at))
    }

    /// Stores the word after a header, and then sets the header if it is still zero.
    #[inline(always)]
    pub(crate) fn publish_pair(&self, at: Offset, [header, word]: [u64; 2]) -> bool {
        let pair = self.group::<2>(at);
        pair[1].store(word, Relaxed);
        pair[0].compare_exchange(0, header, SeqCst, Relaxed).is_ok()
    }

    /// Loads `count` pairs, each as `load_pair` does.
    #[inline]
    pub(crate) fn load_pairs(
        &self,
        at: Offset,
        count: usize,
    ) -> impl Iterator<Item = [u64; 2]> + '_ {
        self.run(at, 2 * count).chunks_exact(2).map(load_pair)
    }

    /// Stores pairs of words, with no ordering.
    #[inline]
    pub(crate) fn store_pairs(&self, at: Offset, pairs: impl ExactSizeIterator<Item = [u64; 2]>) {
        if pairs.len() != 0 {
            for (pair, [first, second]) in self.run(at, 2 * pairs.len()).chunks_exact(2).zip(pairs)
            {
                pair[0].store(first, Relaxed);
                pair[1].store(second, Relaxed);
            }
        }
    }

    /// Copies `bytes` into the region, and pads the last word with zeros.
    pub(crate) fn write(&self, at: Offset, bytes: &[u8]) {
        let words = bytes.len() / WORD;
        self.write_words(at, bytes);
        write_inline(core::slice::from_ref(self.word(at + words)), &bytes[words * WORD..]);
    }

    /// Copies `len` bytes out of the region. The caller has checked `len` against a limit.
    pub(crate) fn read_vec(&self, at: Offset, len: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append(at, len, &mut bytes);
        bytes
    }

    /// Returns the words of the inline payload at `at`.
    #[inline(always)]
    pub(crate) fn inline_payload(&self, at: Offset) -> &[AtomicU64] {
        self.group::<{ INLINE_LEN / WORD }>(at)
    }
}

/// Copies as many bytes as fit into `words`, and pads the last word with zeros.
#[inline(always)]
pub(crate) fn write_inline(words: &[AtomicU64], bytes: &[u8]) {
    for (word, bytes) in words.iter().zip(bytes.chunks_exact(WORD)) {
        word.store(u64::from_le_bytes(core::array::from_fn(|at| bytes[at])), Relaxed);
    }
    let rest = bytes.chunks_exact(WORD).remainder();
    if let Some(word) = words.get(bytes.len() / WORD).filter(|_| !rest.is_empty()) {
        let last = rest.iter().rev().fold(0, |last, &byte| last << 8 | u64::from(byte));
        word.store(last, Relaxed);
    }
}

/// Copies an inline payload of `len` bytes out of `words`.
#[inline(always)]
pub(crate) fn read_inline(words: &[AtomicU64], len: usize) -> Inline {
    let mut bytes = [0; INLINE_LEN];
    let mut copy = |range: Range<usize>| {
        for word in range {
            let value = words[word].load(Relaxed);
            bytes[word * WORD..][..WORD].copy_from_slice(&value.to_le_bytes());
        }
    };
    // Halves are faster than a loop, and a reply's second half ends in another cache line.
    copy(0..INLINE_LEN / WORD / 2);
    if len > INLINE_LEN / 2 {
        copy(INLINE_LEN / WORD / 2..INLINE_LEN / WORD);
    }
    Inline(bytes)
}

#[inline(always)]
fn load_pair(pair: &[AtomicU64]) -> [u64; 2] {
    // SeqCst: pairs with the compare-and-swap in `publish_pair`, which follows the word's store.
    [pair[0].load(SeqCst), pair[1].load(Relaxed)]
}
