//! Where everything lies in the region. No feature of this crate changes that.
//!
//! The region starts with its [`header`]. Each domain reads the [`Limits`] there once, checks them
//! and computes all other offsets for itself. Then come one [`Block`] for each domain, and the
//! extensions. A block of zeros is an empty queue, so pages that were never used take no memory.
//!
//! If the address budget allows, each block holds its domain's whole quota of buffers. Otherwise a
//! block holds a part of each size class, and a pool borrows *extensions* for the rest.

pub mod block;
pub mod header;
mod limits;
mod sizes;
mod status;

use core::sync::atomic::Ordering::Relaxed;

pub use block::{Block, PoolLayout};
pub use header::WorkerIndex;
pub use limits::{Limits, OutOfRange, MAX_ENCLAVES};
pub(crate) use sizes::{class_of, BUFFER_HEADER, MAX_CLASSES, POOLS};
pub use sizes::{Array, INLINE_PAYLOAD_STEP, LINE, MAX_STARTUP_LEN, PROCESS_PAGE, REPLY_RESERVE};
use sizes::{MIN_CLASS, PAGE};
pub(crate) use status::has_left;
pub use status::{Epoch, Health};

use crate::memory::Memory;
use crate::tuning::{EXTENSION_BYTES, MAX_EXTENSIONS, SMALLER_BLOCKS};
use crate::types::{DomainIndex, Eid, Error, Invariant, Offset, MAX_DOMAINS, WORD};

/// The first word of the region: "FSGX", then the layout version. It must change whenever a word of
/// the region moves or changes its meaning, which `tests/layout_version.rs` checks.
pub const VERSION: u64 = (u32::from_be_bytes(*b"FSGX") as u64) << 32 | 3;

/// How many clients can have one index before an eid comes again. A slot has 28 bits for an eid.
pub const GENERATIONS: u32 = (1 << 28) / MAX_DOMAINS - 1;

/// Says which eids name domains.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Eids {
    /// The number of *residents*: the host and its enclaves, which have the first indices.
    pub(crate) residents: u32,
    clients: u32,
}

impl Eids {
    #[inline(always)]
    pub(crate) fn has(self, eid: Eid) -> bool {
        eid.0 < self.residents
            || (1..=GENERATIONS).contains(&(eid.0 / MAX_DOMAINS))
                && eid.index().0.wrapping_sub(self.residents) < self.clients
    }
}

/// One domain's private copy of the layout.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(crate) limits: Limits,
    pub(crate) eids: Eids,
    /// The layout of the host's block and of each enclave's.
    pub resident: Block,
    /// The layout of each client's block, which may be smaller.
    pub client: Block,
    /// Where the first client's block starts. The residents' blocks end there.
    first_client: Offset,
    /// For each extension, a word that says who has borrowed it.
    pub borrowers: Array,
    /// The extensions.
    pub extensions: Array,
}

impl Layout {
    /// Computes the most generous layout that fits the address budget, or else the smallest.
    /// Within the ranges that this checks, no offset can overflow.
    pub fn new(limits: Limits) -> Result<Self, OutOfRange> {
        limits.check()?;
        let mut layout = Layout::with_blocks(limits, usize::MAX, limits.segment_slots);
        for (own_bytes, segment_slots) in SMALLER_BLOCKS {
            if layout.bytes() > limits.address_budget {
                layout = Layout::with_blocks(limits, own_bytes, segment_slots);
            }
        }
        Ok(layout)
    }

    fn with_blocks(limits: Limits, own_bytes: usize, segment_slots: usize) -> Self {
        let (workers, segment_slots) =
            (limits.max_workers, segment_slots.min(limits.segment_slots));
        let resident = Block::new(Limits { segment_slots, ..limits }, workers, own_bytes);
        let client = match limits.client_queue_capacity {
            0 => resident.clone(),
            queue_capacity => {
                let segment_slots =
                    (queue_capacity / 16).next_power_of_two().clamp(2, segment_slots);
                let buffer_quota = limits.client_buffer_quota;
                let limits = Limits { queue_capacity, buffer_quota, segment_slots, ..limits };
                Block::new(limits, workers.min(queue_capacity), own_bytes)
            }
        };
        let (residents, clients) = (limits.enclaves + 1, limits.max_clients);
        let first_resident = (header::WORKER_RECORDS.0 + workers * LINE).next_multiple_of(PAGE);
        let first_client = first_resident + residents * resident.words;
        let end = first_client + clients * client.words;

        // A client's quota is never the larger one, so the residents' pools decide the size.
        let longest =
            resident.extensible().map(|pool| pool.words.max(EXTENSION_BYTES / WORD)).max();
        let stride = longest.unwrap_or(0).next_multiple_of(PAGE);
        let chunks = |pool: &PoolLayout| (pool.extra.count as usize * pool.words).div_ceil(stride);
        let [(of_resident, all_of_resident), (of_client, all_of_client)] = [&resident, &client]
            .map(|block| block.extensible().map(chunks))
            .map(|needs| needs.fold((0, 0), |(most, all), need| (need.max(most), all + need)));
        // No more extensions are useful than all pools can borrow, or than a buffer's index can name.
        let names = u32::MAX as usize / (limits.buffer_quota / MIN_CLASS + 1);
        let most =
            (residents * all_of_resident + clients * all_of_client).min(names).min(MAX_EXTENSIONS);
        // There are enough for one pool of every domain, and for all pools of one. Further ones take
        // the addresses that rounding the region's size would waste.
        let least = (residents * of_resident + clients * of_client).max(all_of_resident).min(most);
        let start = (end + most * LINE).next_multiple_of(PAGE);
        let room = (start + least * stride).next_power_of_two() - start;
        let count = most.min(room / stride.max(1)) as u32;
        Layout {
            limits,
            eids: Eids { residents: residents as u32, clients: clients as u32 },
            resident,
            client,
            first_client: Offset(first_client),
            borrowers: Array { start: Offset(end), stride: LINE, count },
            extensions: Array { start: Offset(start), stride, count },
        }
    }

    /// Returns a region's version word, to compare with [`VERSION`].
    pub fn version(memory: &Memory) -> u64 {
        memory.load(header::VERSION, Relaxed)
    }

    /// Reads a region's limits once, checks them and computes its layout.
    pub fn read(memory: &Memory) -> Result<Self, Error> {
        let words = core::array::from_fn(|at| memory.load(header::LIMITS + at, Relaxed));
        let layout = Layout::new(Limits::from_words(words)).ok();
        layout.filter(|it| it.bytes() / WORD == memory.words()).ok_or(Invariant::Layout.into())
    }

    /// Returns the size of the region. It is a power of two, so that an offset can be masked.
    pub fn bytes(&self) -> usize {
        (self.extensions.at(self.extensions.count).0 * WORD).next_power_of_two()
    }

    /// Returns the limits that the layout was computed from.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Returns the number of blocks.
    pub fn domains(&self) -> u32 {
        self.eids.residents + self.eids.clients
    }

    /// Returns where a domain's block starts. The index must be below [`domains`](Self::domains).
    #[inline(always)]
    pub fn base_of(&self, DomainIndex(index): DomainIndex) -> Offset {
        let (residents, end) = (self.eids.residents, self.first_client);
        match index.checked_sub(residents) {
            Some(client) => end + client as usize * self.client.words,
            None => Offset(end.0 - (residents - index) as usize * self.resident.words),
        }
    }

    /// Returns the index of the domain whose block starts at `base`.
    pub(crate) fn index_at(&self, base: Offset) -> DomainIndex {
        let (residents, end) = (self.eids.residents, self.first_client.0);
        DomainIndex(match base.0.checked_sub(end) {
            Some(beyond) => residents + (beyond / self.client.words) as u32,
            None => residents - ((end - base.0) / self.resident.words) as u32,
        })
    }

    /// Returns the layout of the block that starts at `base`.
    #[inline(always)]
    pub(crate) fn at(&self, base: Offset) -> &Block {
        if base < self.first_client {
            &self.resident
        } else {
            &self.client
        }
    }
}
