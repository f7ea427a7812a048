//! Where everything lies in the region. Offsets count words.
//!
//! The region starts with its version and its [`Limits`]. Each domain reads them once, checks
//! them and computes the rest for itself. Then come the process page, a record for each worker,
//! and one block for each domain. All zeros is an empty queue, so untouched pages stay unmapped.

use core::ops::{Range, RangeInclusive};
use core::sync::atomic::Ordering::Relaxed;

use crate::memory::{Memory, SHORT, WORD};
use crate::tuning::{LEASE_AFTER, SPARE_CELLS};
use crate::{Eid, Error, Invariant};

/// The first word of the region: "FSGX", then the layout version.
pub const VERSION: u64 = (u32::from_be_bytes(*b"FSGX") as u64) << 32 | 1;

/// The most enclaves that any `Config` can allow.
pub const MAX_ENCLAVES: usize = 1024;

/// The most blocks of a region: the host's, the enclaves' and the clients'.
pub const PLACES: u32 = 2048;

/// The clients that one place can have in turn before an eid comes again. A header has 28 bits for it.
pub const GENERATIONS: u32 = (1 << 28) / PLACES - 1;

/// The most start-up bytes of one enclave.
pub const MAX_STARTUP_LEN: usize = 64 << 10;

/// The bytes that the host covers with a private page, which `fork` wipes.
pub const PROCESS_PAGE: Range<usize> = 64 << 10..128 << 10;

/// Words that different threads write lie this far apart: CPUs fetch cache lines in pairs.
pub const LINE: usize = 16;
const PAGE: usize = 512;

/// The most calls of one domain that a large quota makes room for. An index has 21 bits.
const MAX_CALLS: usize = 1 << 20;

/// The annex of a segment's slot `n` is its annex `n` times this. In order, a receiver's prefetcher
/// would take the lines that the sender is about to write.
pub const ANNEX_STEP: u32 = 397;

/// The smallest size class of buffers, in bytes.
const MIN_CLASS: usize = 64;
/// The words before a buffer's bytes. They hold its owner and its message's value.
pub(crate) const BUFFER_HEADER: usize = 8;

const LIMITS: usize = 1;
/// One more than the highest seat ever taken, which bounds the scans over workers.
pub const SEATS_USED: usize = LINE;
/// How many of the clients' places have ever had one.
pub const PLACES_USED: usize = SEATS_USED + 2;
/// A robust futex of the listening thread's, which the kernel flags when that thread dies.
pub const HOST: usize = SEATS_USED + 1;
/// Not zero in a process that has made the region or attached to it, and zero in its forked children.
pub const ALIVE: usize = PROCESS_PAGE.start / WORD;
/// A word for each seat, in the same page: not zero while its worker may receive. So one load
/// tells a receive of both a stop and a fork.
pub const RUNNING: usize = ALIVE + LINE;
/// The workers' records, a [`LINE`] each.
pub const SEATS: usize = PROCESS_PAGE.end / WORD;

/// Offsets in a domain's block.
#[allow(missing_docs)]
pub mod block {
    use super::LINE;

    pub const TAIL: usize = 0;
    pub const HEAD: usize = LINE;
    /// Three counts of sleepers. Every send and receive reads this line, and few write it.
    pub const SLEEPERS: usize = 2 * LINE;
    pub const HEALTH: usize = SLEEPERS + 3;
    pub const LIVE_WORKERS: usize = SLEEPERS + 4;
    /// Twice the workers that take requests, plus one if one has ended unasked or any has failed.
    pub const SERVERS: usize = SLEEPERS + 5;
    /// The eid of the client that has this place, or zero.
    pub const TENANT: usize = SLEEPERS + 6;
    /// A word for each size class: not zero if a sender has found it empty since the last free.
    pub const REFUSED: usize = 3 * LINE;
    pub const SLEEPS: usize = 5 * LINE;
    pub const WAKEUPS: usize = SLEEPS + 1;
    pub const EXITS: usize = SLEEPS + 2;
    /// How far each pool was ever used: the segments', and a word for each size class.
    pub const USED_SEGMENTS: usize = 6 * LINE;
    pub const USED_BUFFERS: usize = USED_SEGMENTS + 1;
}

/// What the host chose for one runtime. The fields are named after the methods of `Config`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Enclaves, not counting the host.
    pub enclaves: usize,
    /// Clients that can be attached at one time.
    pub max_clients: usize,
    /// Workers of all domains together.
    pub max_workers: usize,
    /// Messages that one domain has not received yet.
    pub queue_capacity: usize,
    /// Slots in a segment, its link included.
    pub segment_slots: usize,
    /// Bytes in one buffer.
    pub max_buffer_len: usize,
    /// Bytes of buffers for each domain and size class.
    pub buffer_quota: usize,
    /// Whether idle workers spin for ever.
    pub never_sleep: bool,
    /// How many spin-loop hints take a microsecond. An enclave has no clock of its own.
    pub pauses_per_micro: usize,
}

/// A limit that the layout cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfRange {
    /// The field of [`Limits`].
    pub name: &'static str,
    /// Its value.
    pub value: usize,
    /// The nearest value that is allowed.
    pub limit: usize,
}

impl Limits {
    fn check(&self) -> Result<(), OutOfRange> {
        let slots = self.segment_slots.clamp(2, 1024).next_power_of_two();
        let ranges: [(_, _, RangeInclusive<usize>); 8] = [
            ("max_enclaves", self.enclaves, 0..=MAX_ENCLAVES),
            ("max_clients", self.max_clients, 0..=PLACES as usize - MAX_ENCLAVES - 1),
            ("max_workers", self.max_workers, 1..=4096),
            ("queue_capacity", self.queue_capacity, 1..=1 << 24),
            ("segment_slots", self.segment_slots, slots..=slots),
            ("max_buffer_len", self.max_buffer_len, 0..=1 << 30),
            ("buffer_quota", self.buffer_quota, 0..=1 << 32),
            ("pauses_per_micro", self.pauses_per_micro, 1..=1024),
        ];
        ranges.into_iter().try_for_each(|(name, value, range)| {
            let limit = value.clamp(*range.start(), *range.end());
            (limit == value).then_some(()).ok_or(OutOfRange { name, value, limit })
        })
    }

    /// The words that follow the version at the start of the region.
    pub fn to_words(self) -> [u64; 9] {
        [
            self.enclaves,
            self.max_workers,
            self.queue_capacity,
            self.segment_slots,
            self.max_buffer_len,
            self.buffer_quota,
            self.never_sleep.into(),
            self.pauses_per_micro,
            self.max_clients,
        ]
        .map(|limit| limit as u64)
    }

    /// Undoes [`to_words`](Self::to_words).
    pub fn from_words(words: [u64; 9]) -> Self {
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
            max_clients: word(8),
        }
    }

    pub(crate) fn write(&self, memory: &Memory) {
        (LIMITS..).zip(self.to_words()).for_each(|(at, word)| memory.store(at, word, Relaxed));
        memory.store(0, VERSION, Relaxed);
    }

    fn read(memory: &Memory) -> Self {
        Limits::from_words(core::array::from_fn(|at| memory.load(LIMITS + at, Relaxed)))
    }
}

/// A run of equal blocks.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Blocks {
    pub start: usize,
    pub stride: usize,
    pub count: u32,
}

impl Blocks {
    #[inline]
    pub(crate) fn at(&self, index: u32) -> usize {
        self.start + index as usize * self.stride
    }

    /// The same blocks, counted from `base`.
    #[inline]
    pub(crate) fn offset_by(self, base: usize) -> Self {
        Blocks { start: self.start + base, ..self }
    }
}

/// Size classes from 64 bytes to 1 GiB.
pub(crate) const MAX_CLASSES: usize = 25;

/// The size class that holds `len` bytes.
#[inline]
pub(crate) fn class_of(len: usize) -> usize {
    (usize::BITS - (len.saturating_sub(1) / MIN_CLASS).leading_zeros()) as usize
}

/// Which eids name domains.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Eids {
    /// The host and its enclaves, which have the first places.
    pub(crate) residents: u32,
    clients: u32,
}

impl Eids {
    #[inline(always)]
    pub(crate) fn has(self, eid: Eid) -> bool {
        eid.0 < self.residents
            || (1..=GENERATIONS).contains(&(eid.0 / PLACES))
                && eid.place().wrapping_sub(self.residents) < self.clients
    }
}

/// One domain's private copy of the layout. Fields other than `domains` count from a domain's
/// block.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(crate) limits: Limits,
    pub(crate) eids: Eids,
    /// A block for each place.
    pub domains: Blocks,
    /// Three bitmaps with a bit for each seat.
    pub sleepers: Blocks,
    /// A word for each segment, and a bitmap of them.
    pub segment_owners: Blocks,
    #[allow(missing_docs)]
    pub segment_marks: usize,
    /// The marker's and the revoker's, then two for each seat: one to send and one to receive.
    pub hazards: Blocks,
    /// Each seat's counts of messages.
    pub tallies: Blocks,
    /// A length, then the bytes.
    pub startup: usize,
    /// The queue's pool.
    pub segments: Blocks,
    /// A cache line for each slot of that pool.
    pub annexes: Blocks,
    /// A second for each, which only a frame of more than 64 bytes uses.
    pub second_annexes: Blocks,
    /// The places of replies: one for each message of the quota, and the workers' spares.
    pub cells: Blocks,
    /// One pool for each size class; those above the limit are empty.
    pub buffers: [Blocks; MAX_CLASSES],
    /// A bitmap for each of them.
    pub buffer_marks: [usize; MAX_CLASSES],
}

impl Layout {
    /// The words from an annex to its second.
    #[inline(always)]
    pub(crate) fn to_second_annex(&self) -> usize {
        self.second_annexes.start - self.annexes.start
    }

    /// Where the block of a domain that exists starts.
    #[inline(always)]
    pub(crate) fn block_of(&self, eid: Eid) -> usize {
        self.domains.at(eid.place())
    }

    /// Computes the layout. Within the ranges that this checks, no offset can overflow.
    pub fn new(limits: Limits) -> Result<Self, OutOfRange> {
        limits.check()?;
        let workers = limits.max_workers;
        // Each lease that was ended has cost one slot.
        let slots = limits.queue_capacity + limits.queue_capacity / LEASE_AFTER as usize + workers;
        // Beyond those: the head's, the tail's, the marker's and the revoker's segments, one for the
        // remainder, and for each worker the two that it can pin and the one that it can hold while it links.
        let segment_count = slots / (limits.segment_slots - 1) + 5 + 3 * workers;

        let mut end = block::USED_BUFFERS + MAX_CLASSES;
        let mut place = |stride: usize, count: usize, align: usize| {
            let start = end.next_multiple_of(align);
            end = start + stride * count;
            Blocks { start, stride, count: count as u32 }
        };
        let sleepers = place(workers.div_ceil(64), 3, LINE);
        let segment_marks = place(1, segment_count.div_ceil(64), LINE).start;
        let segment_owners = place(1, segment_count, LINE);
        let hazards = place(2, workers + 1, LINE);
        let tallies = place(LINE, workers, LINE);
        let startup = place(1 + MAX_STARTUP_LEN / WORD, 1, LINE).start;
        let segments = place(2 * limits.segment_slots, segment_count, PAGE);
        let annexes = place(SHORT / WORD, limits.segment_slots * segment_count, PAGE);
        let second_annexes = place(annexes.stride, annexes.count as usize, PAGE);
        let calls = limits.queue_capacity.min(MAX_CALLS);
        let cells = place(LINE, calls + SPARE_CELLS * workers, PAGE);
        let mut buffers = [Blocks::default(); MAX_CLASSES];
        let mut buffer_marks = [0; MAX_CLASSES];
        for class in 0..=class_of(limits.max_buffer_len) {
            let size = MIN_CLASS << class;
            let count = (limits.buffer_quota / size).max(1);
            buffer_marks[class] = place(1, count.div_ceil(64), PAGE).start;
            buffers[class] = place(BUFFER_HEADER + size / WORD, count, LINE);
        }
        let eids =
            Eids { residents: limits.enclaves as u32 + 1, clients: limits.max_clients as u32 };
        let domains = Blocks {
            start: (SEATS + workers * LINE).next_multiple_of(PAGE),
            stride: end.next_multiple_of(PAGE),
            count: eids.residents + eids.clients,
        };
        Ok(Layout {
            limits,
            eids,
            domains,
            sleepers,
            segment_owners,
            segment_marks,
            hazards,
            tallies,
            startup,
            segments,
            annexes,
            second_annexes,
            cells,
            buffers,
            buffer_marks,
        })
    }

    /// The version word of a region, to compare with [`VERSION`].
    pub fn version(memory: &Memory) -> u64 {
        memory.load(0, Relaxed)
    }

    /// Reads a region's limits once, and checks them.
    pub fn read(memory: &Memory) -> Result<Self, Error> {
        let layout = Layout::new(Limits::read(memory)).ok();
        Ok(layout
            .filter(|layout| layout.bytes() / WORD == memory.words())
            .ok_or(Invariant::Layout)?)
    }

    /// The size of the region: a power of two, so that an index can be masked.
    pub fn bytes(&self) -> usize {
        (self.domains.at(self.domains.count) * WORD).next_power_of_two()
    }

    /// The limits that it was computed from.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }
}
