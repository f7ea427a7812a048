//! What a host knows of the layout: where the words that matter lie, and what they hold.
//!
//! The runtime keeps its offsets private. Those that depend on the limits come from the `Debug`
//! text of its `Layout`. The fixed ones are repeated here, and the tests of each `Invariant` fail
//! if those of the queue or the allocator drift.

use fastsgx_common::internal::{Layout, Limits, PROCESS_PAGE};

pub const LINE: usize = 16;

// Offsets in the region.
pub const SEATS_USED: usize = LINE;
pub const ALIVE: usize = PROCESS_PAGE.start / 8;
pub const RUNNING: usize = ALIVE + LINE;
pub const SEATS: usize = PROCESS_PAGE.end / 8;

// Offsets in a domain's block.
pub const TAIL: usize = 0;
pub const HEAD: usize = LINE;
/// Three counts of sleepers, the health and the live workers.
pub const SLEEPERS: usize = 2 * LINE;
/// A word for each size class, which says that a sender got no buffer.
pub const REFUSED: usize = 3 * LINE;
pub const FREE_SEGMENTS: usize = 6 * LINE;
pub const FREE_BUFFERS: usize = 7 * LINE;

// Kinds of slot.
pub const BUFFER: u64 = 2;
pub const WORD: u64 = 4;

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

/// The first words of a region, after its version.
pub fn limit_words(limits: &Limits) -> [u64; 8] {
    [
        limits.enclaves,
        limits.max_workers,
        limits.queue_capacity,
        limits.segment_slots,
        limits.max_buffer_len,
        limits.buffer_quota,
        limits.never_sleep.into(),
        limits.pauses_per_micro,
    ]
    .map(|limit| limit as u64)
}

/// Undoes [`limit_words`].
pub fn limits_from(words: [u64; 8]) -> Limits {
    let word = |at: usize| words[at] as usize;
    Limits {
        enclaves: word(0),
        max_workers: word(1),
        queue_capacity: word(2),
        segment_slots: word(3),
        max_buffer_len: word(4),
        buffer_quota: word(5),
        never_sleep: word(6) != 0,
        pauses_per_micro: word(7),
    }
}

/// A run of equal blocks of words.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub start: usize,
    pub stride: usize,
    pub count: usize,
}

impl Blocks {
    pub fn at(self, index: usize) -> usize {
        self.start + index * self.stride
    }
}

/// Fields other than `domains` count from a domain's block.
#[derive(Clone)]
pub struct Map {
    pub limits: Limits,
    pub domains: Blocks,
    pub sleepers: Blocks,
    pub purgatory: Blocks,
    pub hazards: Blocks,
    pub tallies: Blocks,
    pub startup: usize,
    pub segments: Blocks,
    /// One pool for each size class.
    pub buffers: Vec<Blocks>,
}

impl Map {
    pub fn new(layout: &Layout) -> Self {
        let text = format!("{layout:?}");
        let numbers = |field: &str| {
            let (_, rest) = text.split_once(field).expect("the layout has this field");
            let digits = rest.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
            digits.map(|number| number.parse::<usize>().unwrap())
        };
        let runs = |field| {
            let mut numbers = numbers(field);
            std::iter::from_fn(move || {
                Some(Blocks {
                    start: numbers.next()?,
                    stride: numbers.next()?,
                    count: numbers.next()?,
                })
            })
        };
        let run = |field| runs(field).next().unwrap();
        Map {
            limits: *layout.limits(),
            domains: run(" domains:"),
            sleepers: run(" sleepers:"),
            purgatory: run(" purgatory:"),
            hazards: run(" hazards:"),
            tallies: run(" tallies:"),
            startup: numbers(" startup:").next().unwrap(),
            segments: run(" segments:"),
            buffers: runs(" buffers:").take_while(|pool| pool.count != 0).collect(),
        }
    }

    /// The slots in one domain's pool of segments.
    pub fn slots(&self) -> usize {
        self.segments.count * self.limits.segment_slots
    }

    /// The header word of a slot.
    pub fn slot(&self, slot: usize) -> usize {
        self.segments.start + 2 * (slot % self.slots())
    }
}
