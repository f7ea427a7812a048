//! One domain's buffers of one size class.
//!
//! A sender and a receiver that pass a buffer through the free list also pass the list's cache
//! line back and forth. So a sender may take its last buffer again directly, and leave it on the
//! list. Each buffer has a state that says whether it is busy and whether it is listed. Whoever
//! pops a busy one drops it from the list, and whoever frees an unlisted one pushes it.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::FreeList;
use crate::fuel::Fuel;
use crate::layout::{block, Blocks, Layout, BUFFER_HEADER, LINE};
use crate::memory::{Memory, WORD};
use crate::Error;

/// The words of a buffer's header, after the free-list link.
const STATE: usize = 1;
const VALUE: usize = 2;

const BUSY: u64 = 1;
const LISTED: u64 = 2;

/// The bytes that a receiver starts to fetch before it is asked for them.
const FETCH_AHEAD: usize = 1024;

/// A buffer that was filled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stored {
    pub(crate) index: u32,
    /// Its header.
    pub(crate) at: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pool {
    /// Its domain's block.
    pub(crate) base: usize,
    blocks: Blocks,
    free: FreeList,
    refused: usize,
}

impl Pool {
    pub(crate) fn new(layout: &Layout, base: usize, class: usize) -> Self {
        let blocks = layout.buffers[class].offset_by(base);
        Pool {
            base,
            blocks,
            free: FreeList::new(base + block::FREE_BUFFERS + class * LINE, blocks),
            refused: base + block::REFUSED + class,
        }
    }

    /// The buffers that it has in all.
    pub(crate) fn size(&self) -> usize {
        self.blocks.count as usize
    }

    pub(crate) fn bytes_at(&self, index: u32) -> usize {
        self.blocks.at(index) + BUFFER_HEADER
    }

    /// Takes a buffer and fills it, or gives `None` if all are in use. It tries `spare` first, if
    /// that is one of its own.
    pub(crate) fn store(
        &self,
        memory: &Memory,
        spare: Option<Stored>,
        value: u64,
        bytes: &[u8],
    ) -> Result<Option<Stored>, Error> {
        let retake = |spare: &Stored| {
            spare.index < self.blocks.count
                && spare.at == self.blocks.at(spare.index)
                && memory.cas(spare.at + STATE, LISTED, LISTED | BUSY).is_ok()
        };
        let index = match spare.filter(retake) {
            Some(spare) => Some(spare.index),
            None => self.take_any(memory)?,
        };
        Ok(index.map(|index| {
            let at = self.blocks.at(index);
            memory.store(at + VALUE, value, Relaxed);
            memory.write(at + BUFFER_HEADER, bytes);
            Stored { index, at }
        }))
    }

    fn take_any(&self, memory: &Memory) -> Result<Option<u32>, Error> {
        let fuel = &mut Fuel::new();
        loop {
            let index = match self.free.pop(memory, fuel)? {
                None => self.free.grow(memory, fuel)?,
                listed => listed,
            };
            match index {
                Some(index) if memory.swap(self.blocks.at(index) + STATE, BUSY) & BUSY != 0 => {
                    fuel.burn(1)?
                }
                taken => return Ok(taken),
            }
        }
    }

    /// Gives the value of the message in a buffer that holds `len` bytes.
    pub(crate) fn open(&self, memory: &Memory, index: u32, len: usize) -> u64 {
        // The header will be written when the buffer is freed.
        memory.prefetch_for_write(self.blocks.at(index));
        (0..len.min(FETCH_AHEAD))
            .step_by(64)
            .for_each(|byte| memory.prefetch(self.bytes_at(index) + byte / WORD));
        memory.load(self.blocks.at(index) + VALUE, Relaxed)
    }

    pub(crate) fn free(&self, memory: &Memory, index: u32) {
        self.withdraw_refusal(memory);
        if memory.swap(self.blocks.at(index) + STATE, LISTED) & LISTED == 0 {
            // Only a corrupt region makes this fail, and then the buffer is not worth keeping.
            let _ = self.free.push(memory, index, &mut Fuel::new());
        }
    }

    /// Notes that a sender got no buffer, and says whether that is news.
    pub(crate) fn refuse(&self, memory: &Memory) -> bool {
        !self.has_refused(memory) && memory.swap(self.refused, 1) == 0
    }

    /// Says whether there was one. The caller then wakes the senders that wait for a buffer.
    pub(crate) fn withdraw_refusal(&self, memory: &Memory) -> bool {
        let had_refused = self.has_refused(memory);
        if had_refused {
            // SeqCst: comes before the wake-up, after which a sender that is still refused says so.
            memory.store(self.refused, 0, SeqCst);
        }
        had_refused
    }

    pub(crate) fn has_refused(&self, memory: &Memory) -> bool {
        // SeqCst: pairs with `refuse`, which comes before the look for sleeping receivers.
        memory.load(self.refused, SeqCst) != 0
    }
}
