//! Where everything lies in one domain's block. Each number here is a distance from its start.

#![allow(missing_docs)]

use alloc::{vec, vec::Vec};

use super::limits::Limits;
use super::sizes::{class_of, Array, BUFFER_HEADER, LINE, MAX_STARTUP_LEN, MIN_CLASS, PAGE};
use super::sizes::{POOLS, REPLY_RESERVE};
use crate::memory::INLINE_LEN;
use crate::tuning::{LEASE_AFTER, SPARE_REPLY_SLOTS};
use crate::types::WORD;

/// The queue's tail.
pub const TAIL: usize = 0;
/// The queue's head.
pub const HEAD: usize = LINE;
/// Three counts of sleepers. Every send and receive reads this cache line, and few write it.
pub const SLEEPERS: usize = 2 * LINE;
/// The domain's health.
pub const HEALTH: usize = SLEEPERS + 3;
/// The number of its workers.
pub const LIVE_WORKERS: usize = SLEEPERS + 4;
/// Bits 1 and up count the workers that take requests. Bit 0 says that calls fail while there is none.
pub const SERVERS: usize = SLEEPERS + 5;
/// The eid of the client that has this block, or zero.
pub const CLIENT: usize = SLEEPERS + 6;
/// The epoch in which the enclave's instance started.
pub const STARTED: usize = SLEEPERS + 7;
/// The index plus one of the worker that stands by, or zero.
pub const STANDBY: usize = SLEEPERS + 8;
/// A word for each pool of buffers. If a sender has been refused since the last free, it holds the
/// number of buffers that were in use then. Otherwise it is zero.
pub const REFUSED: usize = 3 * LINE;
/// The domain's counters of rare events.
pub const SLEEPS: usize = 5 * LINE;
pub const WAKEUPS: usize = SLEEPS + 1;
pub const EXITS: usize = SLEEPS + 2;
pub const DISCARDED: usize = SLEEPS + 3;
/// How many reply slots and segments were ever used. Two such words follow for each pool of buffers:
/// one for its own buffers, and one for its extra ones.
pub const USED_REPLY_SLOTS: usize = 6 * LINE;
pub const USED_SEGMENTS: usize = USED_REPLY_SLOTS + 1;
pub const USED_BUFFERS: usize = USED_SEGMENTS + 1;

/// The most calls of one domain that a large quota makes room for. A reply slot's index has 21 bits.
const MAX_CALLS: usize = 1 << 20;

/// Where one pool of buffers lies.
#[derive(Clone, Copy, Debug, Default)]
pub struct PoolLayout {
    /// The buffers that lie in the block. Each has a header, and then its bytes.
    pub own: Array<usize>,
    /// The bitmap of `own`.
    pub own_marks: usize,
    /// The headers of the rest of the quota, whose bytes lie in an extension.
    pub extra: Array<usize>,
    /// The bitmap of `extra`.
    pub extra_marks: usize,
    /// The words that the bytes of one buffer take.
    pub words: usize,
}

/// The layout of the blocks of one kind of domain.
#[derive(Clone, Debug)]
pub struct Block {
    /// The limits, with the quotas and the segment size that apply to this kind of domain.
    pub limits: Limits,
    /// The size of a block.
    pub words: usize,
    /// Whether the queue has spare segments for every worker, and so can never run out.
    pub has_all_spares: bool,
    /// The reply slots that a worker may keep for its next calls.
    pub spare_reply_slots: usize,
    /// Three bitmaps with a bit for each worker.
    pub sleepers: Array<usize>,
    /// The word that says who has each segment.
    pub segment_owners: Array<usize>,
    /// A bitmap of the segments.
    pub segment_marks: usize,
    /// Two hazards for the host, and then two for each worker: one to send and one to receive.
    pub hazards: Array<usize>,
    /// Each worker's counts of sent and of received messages.
    pub tallies: Array<usize>,
    /// The number of start-up bytes, and then those bytes.
    pub startup: usize,
    /// The queue's segments.
    pub segments: Array<usize>,
    /// A cache line of inline payload for each slot of those segments.
    pub inline_payloads: Array<usize>,
    /// A second line for each slot, which only a payload of more than 64 bytes uses.
    pub second_lines: Array<usize>,
    /// A reply slot for each message of the quota, and the workers' spares.
    pub reply_slots: Array<usize>,
    /// One pool for each size class, and the [`REPLY_RESERVE`]. Classes above the limit are empty.
    pub buffers: Vec<PoolLayout>,
}

impl Block {
    /// Lays out a block whose queue `users` workers can use, and that holds up to `own_bytes` of
    /// each size class itself.
    pub(super) fn new(limits: Limits, users: usize, own_bytes: usize) -> Self {
        let (workers, capacity) = (limits.max_workers, limits.queue_capacity);
        // Besides the messages, each lease that was ended takes one slot.
        let slots = capacity + capacity / LEASE_AFTER as usize + users;
        // Five more segments: the head's, the tail's, the two that the host can pin, and one for the
        // remainder. Three more for each user: two that it can pin, and one that it holds to link.
        let segment_count = slots / (limits.segment_slots - 1) + 5 + 3 * users;
        let has_all_spares = users == workers;
        let spare_reply_slots =
            if has_all_spares { SPARE_REPLY_SLOTS } else { SPARE_REPLY_SLOTS.min(2) };

        let mut end = USED_BUFFERS + 2 * POOLS;
        let mut append = |stride: usize, count: usize, align: usize| {
            let start = end.next_multiple_of(align);
            end = start + stride * count;
            Array { start, stride, count: count as u32 }
        };
        let sleepers = append(workers.div_ceil(64), 3, LINE);
        let segment_marks = append(1, segment_count.div_ceil(64), LINE).start;
        let segment_owners = append(1, segment_count, LINE);
        let hazards = append(2, workers + 1, LINE);
        let tallies = append(LINE, workers, LINE);
        let startup = append(1 + MAX_STARTUP_LEN / WORD, 1, LINE).start;
        let segments = append(2 * limits.segment_slots, segment_count, PAGE);
        let inline_payloads = append(INLINE_LEN / WORD, limits.segment_slots * segment_count, PAGE);
        let second_lines = append(inline_payloads.stride, inline_payloads.count as usize, PAGE);
        let reply_slots = append(LINE, capacity.min(MAX_CALLS) + spare_reply_slots * workers, PAGE);

        let mut pool = |class: usize, quota: usize| {
            let size = MIN_CLASS << class;
            let count = (quota / size).max(1);
            let own = count.min(own_bytes / size).max(1);
            PoolLayout {
                own_marks: append(1, own.div_ceil(64), PAGE).start,
                own: append(BUFFER_HEADER + size / WORD, own, LINE),
                extra_marks: append(1, (count - own).div_ceil(64), LINE).start,
                extra: append(2, count - own, LINE),
                words: size / WORD,
            }
        };
        let (mut buffers, largest) =
            (vec![PoolLayout::default(); POOLS], class_of(limits.max_buffer_len));
        (0..=largest).for_each(|class| buffers[class] = pool(class, limits.buffer_quota));
        buffers[REPLY_RESERVE] = pool(largest, 0);
        Block {
            limits,
            words: end.next_multiple_of(PAGE),
            has_all_spares,
            spare_reply_slots,
            sleepers,
            segment_owners,
            segment_marks,
            hazards,
            tallies,
            startup,
            segments,
            inline_payloads,
            second_lines,
            reply_slots,
            buffers,
        }
    }

    /// Returns the words from an inline payload's first cache line to its second.
    #[inline(always)]
    pub(crate) fn to_second_line(&self) -> usize {
        self.second_lines.start - self.inline_payloads.start
    }

    /// Returns the pools that need an extension for a part of their quota.
    pub(super) fn extensible(&self) -> impl Iterator<Item = &PoolLayout> {
        self.buffers.iter().filter(|pool| pool.extra.count != 0)
    }
}
