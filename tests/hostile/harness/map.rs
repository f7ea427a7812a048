//! What a host knows of the layout: where the words that matter lie, and what they hold.

use std::ops::{Deref, Range};

pub use fastsgx_common::internal::layout::block::{
    CLIENT, HEAD, REFUSED, SERVERS, SLEEPERS, STARTED, TAIL, USED_BUFFERS, USED_REPLY_SLOTS,
    USED_SEGMENTS,
};
use fastsgx_common::internal::layout::{self, block::PoolLayout, header, Block, DomainIndex};
pub use fastsgx_common::internal::layout::{LINE, REPLY_RESERVE};
pub use fastsgx_common::internal::MAX_DOMAINS;
use fastsgx_common::internal::{Layout, Limits, GENERATIONS};
use fastsgx_common::Eid;

// Words of the header. A host computes with plain numbers.
pub const ALIVE: usize = header::ALIVE.0;
pub const CLIENTS_USED: usize = header::CLIENTS_USED.0;
pub const EPOCH: usize = header::EPOCH.0;
pub const HOST: usize = header::HOST.0;
pub const WORKERS_USED: usize = header::WORKERS_USED.0;
pub const WORKER_RECORDS: usize = header::WORKER_RECORDS.0;
pub const WORKER_STATES: usize = header::WORKER_STATES.0;

pub type Array = layout::Array<usize>;

// Kinds of slot.
pub const BUFFER: u64 = 2;
pub const WORD: u64 = 4;
pub const SHORT_INLINE: u64 = 6;
pub const FULL_INLINE: u64 = 7;
pub const REQUEST: u64 = 8;
pub const FRAME: u64 = 12;
pub const CONNECT_REQUEST: u64 = 13;
pub const SHORT_FRAME: u64 = 14;

// Tags of a request's or a reply's body. The lower ones are lengths.
pub const TAG_BUFFER: u64 = 65;
pub const TAG_ERROR: u64 = 66;
/// A tag that only a reply can have.
pub const TAG_RESERVED: u64 = 67;

/// In a call id, for a request that wants no reply.
pub const NO_REPLY_SLOT: u64 = (1 << 21) - 1;
/// Bit offsets in a reply slot's state, of the domain indices (plus one) of the request's holder
/// and last forwarder.
pub const HOLDER: u32 = 4;
pub const FORWARDER: u32 = 18;
/// In a reply slot's state: it is locked by a client, whose eid stands in place of those two.
pub const LOCKED_BY_CLIENT: u64 = 9;
/// The first of a reply slot's two words that each hold a generation and a client's eid.
pub const REPLY_SLOT_CLIENTS: usize = 10;

// Words of a worker's record.
pub const WORKER_INDEX_OWNER: usize = 3;
pub const AWAITED_REPLY_SLOT: usize = 4;

// What an owner has done with a block.
pub const HELD: u64 = 1;
pub const KEPT: u64 = 2;

/// The word that says who has a segment or a buffer.
pub fn owner(eid: u64, worker_index: u64, state: u64) -> u64 {
    eid << 32 | (worker_index << 2) & 0xffff_fffc | state
}

/// Returns the eid of the client with this index and generation. Generations count from 1.
pub fn client(index: usize, generation: u32) -> Eid {
    Eid(generation * MAX_DOMAINS + index as u32)
}

pub fn index_of(eid: Eid) -> usize {
    (eid.0 % MAX_DOMAINS) as usize
}

/// The domain indices of clients.
pub fn client_indices(limits: &Limits) -> Range<usize> {
    let first = limits.enclaves.saturating_add(1);
    first..first.saturating_add(limits.max_clients)
}

/// Whether a domain has this eid, or has had it, or may get it.
pub fn is_domain(limits: &Limits, eid: Eid) -> bool {
    match eid.0 / MAX_DOMAINS {
        0 => eid.0 as usize <= limits.enclaves,
        1..=GENERATIONS => client_indices(limits).contains(&index_of(eid)),
        _ => false,
    }
}

/// The second word of a request's slot. The bits above a tag say how many requests will follow.
pub fn call_id(generation: u64, reply: u64, tag: u64) -> u64 {
    generation << 32 | (reply & NO_REPLY_SLOT) << 11 | tag & 0x7ff
}

pub fn header(kind: u64, from: u64, mid: u64) -> u64 {
    mid << 32 | (from << 4) & 0xffff_fff0 | kind & 0xf
}

/// A head or a tail, with no flag and no lease.
pub fn cursor(count: u64, slot: u64) -> u64 {
    count << 32 | (slot << 2) & 0xffff_fffc
}

pub fn slot_of(cursor: u64) -> usize {
    cursor as u32 as usize >> 2
}

/// The second word of a slot that carries a buffer.
pub fn buffer_name(index: u64, len: u64) -> u64 {
    len << 32 | index & 0xffff_ffff
}

/// Indexes the runtime's arrays as a host does.
pub trait Indexed {
    /// Returns the offset of a block.
    fn nth(self, index: usize) -> usize;
    /// Returns the number of blocks.
    fn total(self) -> usize;
}

impl Indexed for Array {
    fn nth(self, index: usize) -> usize {
        self.start + index * self.stride
    }

    fn total(self) -> usize {
        self.count as usize
    }
}

/// The runtime's layout. It dereferences to the host's [`Block`], whose offsets it uses for every
/// domain, so a write that is aimed at a client's smaller block hits some other word.
#[derive(Clone)]
pub struct Map {
    pub layout: Layout,
    pub limits: Limits,
    pub domains: Array,
}

impl Deref for Map {
    type Target = Block;

    fn deref(&self) -> &Block {
        &self.layout.resident
    }
}

impl Map {
    pub fn new(layout: &Layout) -> Self {
        let (start, stride) = (layout.base_of(DomainIndex(0)).0, layout.resident.words);
        let count = ((layout.base_of(DomainIndex(layout.domains())).0 - start) / stride) as u32;
        Map {
            layout: layout.clone(),
            limits: *layout.limits(),
            domains: Array { start, stride, count },
        }
    }

    /// The pool of each size class that is in use, and then the reserve for replies.
    pub fn pools(&self) -> Vec<PoolLayout> {
        self.buffers.iter().filter(|pool| pool.own.count != 0).copied().collect()
    }

    /// The block that an eid leads to, or any if it names no domain index.
    pub fn block(&self, eid: Eid) -> usize {
        self.domains.nth(index_of(eid) % self.domains.total())
    }

    /// The slots in one domain's pool of segments.
    pub fn slots(&self) -> usize {
        self.segments.total() * self.limits.segment_slots
    }

    /// The first word of a slot's inline payload.
    pub fn inline(&self, slot: usize) -> usize {
        let slots = self.limits.segment_slots;
        self.inline_payloads
            .nth(slot - slot % slots + slot * layout::INLINE_PAYLOAD_STEP as usize % slots)
    }

    /// The first word of a slot's second inline payload.
    pub fn second_inline(&self, slot: usize) -> usize {
        self.inline(slot) - self.inline_payloads.start + self.second_lines.start
    }

    /// The header word of a slot.
    pub fn slot(&self, slot: usize) -> usize {
        self.segments.start + 2 * (slot % self.slots())
    }
}
