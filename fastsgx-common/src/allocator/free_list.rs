//! A pool's free blocks: a lock-free stack, and behind it the blocks never used.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::fuel::Fuel;
use crate::layout::Blocks;
use crate::memory::Memory;
use crate::{Error, Invariant};

/// The top word holds the first block plus one (zero for none) in its low half. Its high half
/// counts changes, so a pop that was overtaken fails even if the same block is on top again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FreeList {
    /// The top word. The next word counts the blocks that were ever handed out.
    top: usize,
    /// Each block's link word.
    links: Blocks,
}

fn replace(top: u64, first: u32) -> u64 {
    (top >> 32).wrapping_add(1) << 32 | u64::from(first)
}

impl FreeList {
    #[inline]
    pub(crate) fn new(top: usize, links: Blocks) -> Self {
        FreeList { top, links }
    }

    /// Takes the block that was freed last, which is the likeliest to be in a cache.
    pub(crate) fn pop(&self, memory: &Memory, fuel: &mut Fuel) -> Result<Option<u32>, Error> {
        memory.prefetch_for_write(self.top);
        // SeqCst: pairs with the compare-and-swap in `push`, which comes after the store of the
        // link and before the look for sleepers.
        let mut top = memory.load(self.top, SeqCst);
        while let Some(block) = (top as u32).checked_sub(1) {
            if block >= self.links.count {
                return Err(Invariant::FreeList.into());
            }
            let next = memory.load(self.links.at(block), Relaxed) as u32;
            match memory.cas(self.top, top, replace(top, next)) {
                Ok(_) => return Ok(Some(block)),
                Err(found) => top = found,
            }
            fuel.burn(1)?;
        }
        Ok(None)
    }

    /// Takes a block that was never used. It is still all zeros.
    pub(crate) fn grow(&self, memory: &Memory, fuel: &mut Fuel) -> Result<Option<u32>, Error> {
        let mut used = memory.load(self.top + 1, Relaxed);
        while used < u64::from(self.links.count) {
            match memory.cas(self.top + 1, used, used + 1) {
                Ok(_) => return Ok(Some(used as u32)),
                Err(found) => used = found,
            }
            fuel.burn(1)?;
        }
        Ok(None)
    }

    pub(crate) fn push(&self, memory: &Memory, block: u32, fuel: &mut Fuel) -> Result<(), Error> {
        memory.prefetch_for_write(self.top);
        let mut top = memory.load(self.top, Relaxed);
        loop {
            memory.store(self.links.at(block), u64::from(top as u32), Relaxed);
            match memory.cas(self.top, top, replace(top, block + 1)) {
                Ok(_) => return Ok(()),
                Err(found) => top = found,
            }
            fuel.burn(1)?;
        }
    }
}
