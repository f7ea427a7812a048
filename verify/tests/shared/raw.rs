//! The runtime's `raw` module, over the test's own `words`.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::sync::LazyLock;

use crate::types::{Offset, WORD};
use crate::{watch, words};

/// The size of the largest region.
pub(crate) const WORDS: usize = 1 << 18;

thread_local! {
    /// The size of this model's region.
    pub(crate) static LEN: Cell<usize> = const { Cell::new(0) };
}

/// Stands for the word at this offset.
#[derive(Debug)]
pub(crate) struct AtomicU64(Offset);

static TABLE: LazyLock<Vec<AtomicU64>> = LazyLock::new(|| (0..WORDS + 1).map(Offset).map(AtomicU64).collect());

impl AtomicU64 {
    pub(crate) fn load(&self, order: Ordering) -> u64 {
        words::load(self.0, order)
    }

    pub(crate) fn store(&self, value: u64, order: Ordering) {
        words::store(self.0, value, order);
        watch::wrote(self.0, value);
    }

    pub(crate) fn compare_exchange(&self, old: u64, new: u64, success: Ordering, failure: Ordering) -> Result<u64, u64> {
        words::compare_exchange(self.0, old, new, success, failure).inspect(|_| watch::wrote(self.0, new))
    }

    fn update(&self, update: Update, order: Ordering) -> u64 {
        let old = words::update(self.0, update, order);
        watch::wrote(self.0, update.apply(old));
        old
    }

    pub(crate) fn swap(&self, value: u64, order: Ordering) -> u64 {
        self.update(Update::Swap(value), order)
    }

    pub(crate) fn fetch_add(&self, value: u64, order: Ordering) -> u64 {
        self.update(Update::Add(value), order)
    }

    pub(crate) fn fetch_or(&self, value: u64, order: Ordering) -> u64 {
        self.update(Update::Or(value), order)
    }

    pub(crate) fn fetch_and(&self, value: u64, order: Ordering) -> u64 {
        self.update(Update::And(value), order)
    }
}

/// A read-modify-write that cannot fail.
#[derive(Clone, Copy)]
pub(crate) enum Update {
    Swap(u64),
    Add(u64),
    Or(u64),
    And(u64),
}

impl Update {
    pub(crate) fn apply(self, old: u64) -> u64 {
        match self {
            Update::Swap(value) => value,
            Update::Add(value) => old.wrapping_add(value),
            Update::Or(value) => old | value,
            Update::And(value) => old & value,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Word(&'static AtomicU64);

impl Deref for Word {
    type Target = AtomicU64;

    fn deref(&self) -> &AtomicU64 {
        self.0
    }
}

pub(crate) fn speculation_barrier() {}

#[derive(Clone, Debug)]
pub struct Memory;

impl Memory {
    pub(crate) fn words(&self) -> usize {
        LEN.get()
    }

    pub(crate) fn address(&self, at: Offset) -> *mut u64 {
        std::ptr::without_provenance_mut(at.0)
    }

    /// Where the real memory would mask an offset, this returns the one word past the region.
    pub(crate) fn word(&self, at: Offset) -> &'static AtomicU64 {
        &TABLE[at.0.min(LEN.get())]
    }

    pub(crate) fn group<const N: usize>(&self, at: Offset) -> &[AtomicU64; N] {
        assert_eq!(at.0 % N, 0, "a slot, an inline payload or a reply slot is misaligned");
        self.run(at, N).try_into().unwrap()
    }

    pub(crate) fn run(&self, at: Offset, words: usize) -> &[AtomicU64] {
        TABLE[..LEN.get()].get(at.0..at.0 + words).expect("a run passes the end of the region")
    }

    pub(crate) fn keep(&self, at: Offset) -> Word {
        Word(self.word(at))
    }

    pub(crate) fn prefetch(&self, _: Offset) {}

    pub(crate) fn prefetch_for_write(&self, _: Offset) {}

    pub(crate) fn clear(&self, at: Offset, words: usize) {
        watch::reuses(at);
        self.run(at, words).iter().for_each(|word| word.store(0, Relaxed));
    }

    pub(crate) fn write_words(&self, at: Offset, bytes: &[u8]) {
        for (word, bytes) in self.run(at, bytes.len() / WORD).iter().zip(bytes.chunks(WORD)) {
            word.store(u64::from_ne_bytes(bytes.try_into().unwrap()), Relaxed);
        }
    }

    pub(crate) fn read(&self, at: Offset, bytes: &mut [u8]) {
        for (word, bytes) in self.run(at, bytes.len().div_ceil(WORD)).iter().zip(bytes.chunks_mut(WORD)) {
            bytes.copy_from_slice(&word.load(Relaxed).to_ne_bytes()[..bytes.len()]);
        }
    }

    pub(crate) fn append(&self, at: Offset, len: usize, bytes: &mut Vec<u8>) {
        assert!(len <= crate::layout::MAX_STARTUP_LEN, "an allocation of {len} bytes");
        let start = bytes.len();
        bytes.resize(start + len, 0);
        self.read(at, &mut bytes[start..]);
    }
}
