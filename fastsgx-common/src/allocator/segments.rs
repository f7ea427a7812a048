//! A queue's segments: the free list, the purgatory and the hazard array.
//!
//! 1. A worker writes a segment into its hazard, then checks that the head or the tail still names
//!    it. From then on the segment is not reused, until the worker moves its hazard on.
//! 2. The receiver that moves the head off a segment puts it in the purgatory. The tail left first.
//! 3. A sender that finds the free list empty frees the segments of the purgatory that no hazard
//!    names.
//!
//! The purgatory is a bitmap. A thread claims one segment of it at a time, so one that stalls
//! holds at most one.

use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::FreeList;
use crate::fuel::Fuel;
use crate::layout::{block, Blocks, Layout, SEATS_USED};
use crate::memory::Memory;
use crate::Error;

/// Whose hazard for a queue it is. A worker has two, named by its seat.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Role {
    /// The host's, while it marks the end of the queue.
    Marker,
    Sender(u32),
    Receiver(u32),
}

/// One word of the hazard array. It holds a segment plus one, or zero.
#[derive(Debug)]
pub(crate) struct Hazard {
    at: usize,
    written: bool,
}

impl Hazard {
    /// The caller must then check that the queue still names `segment`.
    pub(crate) fn set(&mut self, memory: &Memory, segment: u32) {
        self.written = true;
        // SeqCst: either `Segments::pinned` sees this, or the caller's check sees the queue move.
        memory.store(self.at, u64::from(segment) + 1, SeqCst);
    }

    pub(crate) fn clear(&mut self, memory: &Memory) {
        if core::mem::take(&mut self.written) {
            // Release: pairs with the load in `Segments::pinned`.
            memory.store(self.at, 0, Release);
        }
    }
}

/// The pool of one queue.
#[derive(Debug)]
pub(crate) struct Segments {
    blocks: Blocks,
    free: FreeList,
    purgatory: Blocks,
    hazards: Blocks,
}

impl Segments {
    pub(crate) fn new(layout: &Layout, base: usize) -> Self {
        let blocks = layout.segments.offset_by(base);
        Segments {
            blocks,
            // A free segment is linked through its last word, which a queue does not use.
            free: FreeList::new(base + block::FREE_SEGMENTS, blocks.offset_by(blocks.stride - 1)),
            purgatory: layout.purgatory.offset_by(base),
            hazards: layout.hazards.offset_by(base),
        }
    }

    /// Takes segment 0, where the head and the tail of a new queue start.
    pub(crate) fn format(&self, memory: &Memory) {
        let first = self.free.grow(memory, &mut Fuel::new());
        debug_assert_eq!(first, Ok(Some(0)));
    }

    pub(crate) fn hazard(&self, role: Role) -> Hazard {
        let at = match role {
            Role::Marker => self.hazards.start,
            Role::Sender(seat) => self.hazards.at(seat + 1),
            Role::Receiver(seat) => self.hazards.at(seat + 1) + 1,
        };
        Hazard { at, written: false }
    }

    /// Takes an empty segment. The pool is large enough that one is always to be had.
    pub(crate) fn allocate(&self, memory: &Memory, fuel: &mut Fuel) -> Result<u32, Error> {
        loop {
            if let Some(segment) = self.free.pop(memory, fuel)? {
                memory.clear(self.blocks.at(segment), self.blocks.stride);
                return Ok(segment);
            }
            if !self.reclaim(memory, fuel)? {
                if let Some(segment) = self.free.grow(memory, fuel)? {
                    return Ok(segment);
                }
            }
        }
    }

    /// Gives back a segment that the queue never named.
    pub(crate) fn free(&self, memory: &Memory, segment: u32, fuel: &mut Fuel) -> Result<(), Error> {
        self.free.push(memory, segment, fuel)
    }

    /// Gives back a segment that the head and the tail have left.
    pub(crate) fn retire(&self, memory: &Memory, segment: u32) {
        memory.set_bit(self.purgatory.at(segment / 64), segment % 64);
    }

    /// Frees up to 64 segments of the purgatory, and says whether it freed any.
    fn reclaim(&self, memory: &Memory, fuel: &mut Fuel) -> Result<bool, Error> {
        for group in 0..self.purgatory.count {
            fuel.burn(1)?;
            let mut candidates = memory.load(self.purgatory.at(group), Relaxed);
            if candidates != 0 {
                candidates &= !self.pinned(memory, group, fuel)?;
            }
            let mut freed = false;
            while candidates != 0 {
                fuel.burn(1)?;
                let bit = candidates.trailing_zeros();
                candidates &= candidates - 1;
                if !memory.take_bit(self.purgatory.at(group), bit) {
                    continue;
                }
                // Since the first scan it may have been reused, pinned and retired again. Only a
                // scan after the claim counts.
                if self.pinned(memory, group, fuel)? >> bit & 1 == 0 {
                    self.free.push(memory, group * 64 + bit, fuel)?;
                    freed = true;
                } else {
                    self.retire(memory, group * 64 + bit);
                }
            }
            if freed {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The segments of one word of the purgatory that a hazard names.
    fn pinned(&self, memory: &Memory, group: u32, fuel: &mut Fuel) -> Result<u64, Error> {
        // SeqCst: pairs with `Region::prepare_seat`, which comes before the seat's first hazard.
        let seats = memory.load(SEATS_USED, SeqCst).min(u64::from(self.hazards.count) - 1) as u32;
        fuel.burn(seats as usize)?;
        Ok((self.hazards.start..self.hazards.at(seats + 1))
            // SeqCst: pairs with `Hazard::set`.
            .map(|at| memory.load(at, SeqCst).wrapping_sub(1))
            .filter(|segment| segment / 64 == u64::from(group))
            .fold(0, |pinned, segment| pinned | 1 << (segment % 64)))
    }
}
