//! The operations on the region's words, over the checked references that [`crate::raw`] gives.

use core::ops::Range;
use core::sync::atomic::Ordering;

use crate::fuel::Fuel;
pub use crate::raw::Memory;
pub(crate) use crate::raw::{speculation_barrier, AtomicU64, Word};
use crate::Error;

/// Bytes in a word.
pub(crate) const WORD: usize = 8;

/// The most bytes that an annex or a cell holds.
pub const SHORT: usize = 64;

/// A copy of an annex, or of the bytes of a cell.
#[repr(align(8))]
pub(crate) struct Short(pub(crate) [u8; SHORT]);

impl Memory {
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

    /// Makes a word that only ever grows at least `value`.
    #[inline]
    pub(crate) fn raise(&self, at: usize, value: u64, fuel: &mut Fuel) -> Result<(), Error> {
        let mut found = self.load(at, Ordering::SeqCst);
        while found < value {
            fuel.burn(1)?;
            found = self.cas(at, found, value).map_or_else(|found| found, |_| value);
        }
        Ok(())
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

    /// Loads a header with `SeqCst`, and then the word after it.
    #[inline(always)]
    pub(crate) fn load_pair(&self, at: usize) -> [u64; 2] {
        load_pair(self.group::<2>(at))
    }

    /// Stores the word after a header, and then sets the header if it is still zero.
    #[inline(always)]
    pub(crate) fn publish_pair(&self, at: usize, [header, word]: [u64; 2]) -> bool {
        let pair = self.group::<2>(at);
        pair[1].store(word, Ordering::Relaxed);
        pair[0].compare_exchange(0, header, Ordering::SeqCst, Ordering::Relaxed).is_ok()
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

    /// Copies `bytes` in, and pads the last word with zeros.
    pub(crate) fn write(&self, at: usize, bytes: &[u8]) {
        let words = bytes.len() / WORD;
        self.write_words(at, bytes);
        write_short(core::slice::from_ref(self.word(at + words)), &bytes[words * WORD..]);
    }

    /// The words of an annex.
    #[inline(always)]
    pub(crate) fn annex(&self, at: usize) -> &[AtomicU64] {
        self.group::<{ SHORT / WORD }>(at)
    }
}

/// Copies in as many bytes as fit, and pads the last word with zeros.
#[inline(always)]
pub(crate) fn write_short(words: &[AtomicU64], bytes: &[u8]) {
    for (word, bytes) in words.iter().zip(bytes.chunks_exact(WORD)) {
        word.store(u64::from_le_bytes(core::array::from_fn(|at| bytes[at])), Ordering::Relaxed);
    }
    let rest = bytes.chunks_exact(WORD).remainder();
    if let Some(word) = words.get(bytes.len() / WORD).filter(|_| !rest.is_empty()) {
        let last = rest.iter().rev().fold(0, |last, &byte| last << 8 | u64::from(byte));
        word.store(last, Ordering::Relaxed);
    }
}

/// Copies out at least `len` bytes, and [`SHORT`] at most.
#[inline(always)]
pub(crate) fn read_short(words: &[AtomicU64], len: usize) -> Short {
    let mut bytes = [0; SHORT];
    let mut copy = |range: Range<usize>| {
        for word in range {
            let value = words[word].load(Ordering::Relaxed);
            bytes[word * WORD..][..WORD].copy_from_slice(&value.to_le_bytes());
        }
    };
    // Halves are faster than a loop, and a cell's second half ends in another cache line.
    copy(0..SHORT / WORD / 2);
    if len > SHORT / 2 {
        copy(SHORT / WORD / 2..SHORT / WORD);
    }
    Short(bytes)
}

#[inline(always)]
fn load_pair(pair: &[AtomicU64]) -> [u64; 2] {
    // SeqCst: pairs with the compare-and-swap in `publish_pair`, which follows the word's store.
    [pair[0].load(Ordering::SeqCst), pair[1].load(Ordering::Relaxed)]
}
