//! A run of messages. A message's value names its run and its index in it, and the two determine
//! its mid and its bytes.

use fastrand::Rng;
use fastsgx_untrusted::{Eid, Mid};

use crate::random::scramble;

const INDEX_BITS: u32 = 10;
const PAGE_BITS: u32 = 12;

pub const LONGEST_RUN: usize = 1 << INDEX_BITS;
pub const MIDS: usize = 4;
/// The longest buffer outside a [`Cargo::Long`] run.
pub const SHORT_BUFFER: usize = 1024;

/// Which messages of a run have buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cargo {
    Words,
    /// One in sixteen, of 0 to [`SHORT_BUFFER`] bytes.
    Short,
    /// All. The first is this long, and the others fall in the size classes from there down.
    Long(usize),
}

/// What a sender chooses about a run.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub to: Eid,
    pub len: usize,
    pub cargo: Cargo,
    /// The mid of every message, or `None` if they are mixed.
    pub mid: Option<Mid>,
    /// Whether the worker that completes it sends another.
    pub circulates: bool,
}

impl Shape {
    pub fn random(rng: &mut Rng, to: Eid, circulates: bool) -> Self {
        let longest = if rng.usize(..8) == 0 { 4 } else { LONGEST_RUN };
        Shape {
            to,
            len: 1 + rng.usize(..longest),
            cargo: if rng.usize(..4) == 0 { Cargo::Short } else { Cargo::Words },
            mid: rng.bool().then(|| Mid(rng.usize(..MIDS) as u32)),
            circulates,
        }
    }
}

/// Names a run, and its page of the ledger. Later runs have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunId(u64);

impl RunId {
    pub fn new(serial: u64, page: usize) -> Self {
        assert!(page < 1 << PAGE_BITS, "a value has no room for page {page}");
        RunId(serial << PAGE_BITS | page as u64)
    }

    pub fn of(value: u64) -> Self {
        RunId(value >> INDEX_BITS)
    }

    pub fn page(self) -> usize {
        self.0 as usize % (1 << PAGE_BITS)
    }
}

/// A message's index in its run.
pub fn index_of(value: u64) -> usize {
    value as usize % LONGEST_RUN
}

/// Names one worker. Its successor has another name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(pub u64);

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub id: RunId,
    pub from: Eid,
    pub sender: Name,
    pub shape: Shape,
}

impl Run {
    /// The values of its messages. Those of one sender only ever grow.
    pub fn values(&self) -> std::ops::Range<u64> {
        let first = self.id.0 << INDEX_BITS;
        first..first + self.shape.len as u64
    }

    pub fn mid(&self, value: u64) -> Mid {
        self.shape.mid.unwrap_or_else(|| Mid((scramble(value) % MIDS as u64) as u32))
    }

    pub fn buffer_len(&self, value: u64) -> Option<usize> {
        let (index, random) = (index_of(value), || scramble(value) as usize >> 8);
        match self.shape.cargo {
            Cargo::Words => None,
            Cargo::Short => {
                (index % 16 == 0).then(|| (random() % (SHORT_BUFFER + 1)) >> (index % 5))
            }
            Cargo::Long(longest) if index == 0 => Some(longest),
            Cargo::Long(longest) => Some((longest >> (index % 8)) - random() % SHORT_BUFFER),
        }
    }
}

/// Replaces `bytes` with the `len` bytes that go with `value`.
pub fn fill(bytes: &mut Vec<u8>, value: u64, len: usize) {
    bytes.resize(len.next_multiple_of(8), 0);
    let (mut word, step) = (scramble(value), scramble(!value) | 1);
    for chunk in bytes.chunks_exact_mut(8) {
        chunk.copy_from_slice(&word.to_le_bytes());
        word = word.wrapping_add(step);
    }
    bytes.truncate(len);
}
