//! One domain's buffers of one size class.
//!
//! A sender and a receiver that pass buffers through the pool's bitmap also pass its cache line back
//! and forth. So a sender may take its last buffer again directly.
//!
//! A client can be killed after it has published a buffer and before it has handed it over. Its
//! receiver and the sweep then race for the buffer's word. If the sweep wins, the message is void,
//! as it may be: its send never returned.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Owner, Owners};
use crate::fuel::Fuel;
use crate::layout::{block, Layout, BUFFER_HEADER};
use crate::memory::{Memory, WORD};
use crate::{Eid, Error};

/// The word of a buffer's header after its owner's.
const VALUE: usize = 1;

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
    pub(crate) owners: Owners,
    refused: usize,
}

impl Pool {
    pub(crate) fn new(layout: &Layout, base: usize, class: usize) -> Self {
        let owners = Owners {
            words: layout.buffers[class].offset_by(base),
            marks: base + layout.buffer_marks[class],
            used: base + block::USED_BUFFERS + class,
        };
        Pool { base, owners, refused: base + block::REFUSED + class }
    }

    /// The buffers that it has in all.
    pub(crate) fn size(&self) -> usize {
        self.owners.words.count as usize
    }

    fn header_at(&self, index: u32) -> usize {
        self.owners.words.at(index)
    }

    pub(crate) fn bytes_at(&self, index: u32) -> usize {
        self.header_at(index) + BUFFER_HEADER
    }

    /// Takes a buffer and fills it, or gives `None` if all are in use. If `last` is one of its own,
    /// it searches from there, and first tries that very one if it `may_be_free`.
    pub(crate) fn store(
        &self,
        memory: &Memory,
        (last, may_be_free): (Option<Stored>, bool),
        owner: Owner,
        value: u64,
        bytes: &[u8],
    ) -> Result<Option<Stored>, Error> {
        let is_own = |last: &Stored| {
            (last.index as usize) < self.size() && last.at == self.header_at(last.index)
        };
        let index = match last.filter(is_own).map(|last| last.index) {
            Some(last) if may_be_free && self.owners.take(memory, last, owner) => Some(last),
            last => {
                let wish = (last.unwrap_or(0), owner);
                self.owners.take_any(memory, wish, &mut Fuel::new(), |_, _| Ok(0))?
            }
        };
        Ok(index.map(|index| {
            let at = self.header_at(index);
            memory.store(at + VALUE, value, Relaxed);
            memory.write(at + BUFFER_HEADER, bytes);
            Stored { index, at }
        }))
    }

    /// Keeps a buffer that the client `writer` has sent, unless it was swept up.
    pub(crate) fn accept(&self, memory: &Memory, index: u32, writer: Eid) -> bool {
        let owner = self.owners.of(memory, index);
        owner.eid() == writer
            && (owner.is_kept()
                || self.owners.hand_over(memory, index, owner)
                || self.owners.of(memory, index) == owner.kept())
    }

    /// Gives the value of the message in a buffer that holds `len` bytes.
    pub(crate) fn open(&self, memory: &Memory, index: u32, len: usize) -> u64 {
        // The header will be written when the buffer is freed.
        memory.prefetch_for_write(self.header_at(index));
        (0..len.min(FETCH_AHEAD))
            .step_by(64)
            .for_each(|byte| memory.prefetch(self.bytes_at(index) + byte / WORD));
        memory.load(self.header_at(index) + VALUE, Relaxed)
    }

    pub(crate) fn free(&self, memory: &Memory, index: u32) {
        self.withdraw_refusal(memory);
        self.owners.free(memory, index);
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
