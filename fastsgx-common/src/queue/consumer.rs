//! The receiving half of the queue.
//!
//! 1. Poll the slot at the head. The tail belongs to the senders' caches, so leave it alone until
//!    the answer "nothing" has to be exact.
//! 2. Copy the slot, then take it by moving the head with a compare-and-swap.
//! 3. If a claimed slot stays empty and holds up others, close it. Its sender will try again.
//! 4. At a link, move the tail on first and then the head, and retire the segment.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Cursor, Header, Kind, Pin, Queue, Slot, NO_NEXT};
use crate::allocator::{Role, Segments};
use crate::fuel::Fuel;
use crate::layout::{block, Layout};
use crate::memory::Memory;
use crate::Error;

/// How hard to look at a queue whose first slot is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Look {
    /// Not at all: the caller will look again.
    Quick,
    /// Until every message whose send has returned is accounted for.
    Exact,
}

/// What is at the head.
#[derive(Clone, Copy)]
pub(crate) enum Front {
    Slot(Slot),
    Empty,
    /// Empty, and marked as ended.
    End,
}

/// One worker's state for receiving from its domain's queue.
#[derive(Debug)]
pub(crate) struct Consumer {
    queue: Queue,
    /// The head as this worker last saw it. If it is stale, taking fails.
    head: Cursor,
    pin: Pin,
    /// Whether it has skipped void slots, and so made room for a sender, since `take_skipped`.
    skipped: bool,
}

impl Consumer {
    pub(crate) fn new(layout: &Layout, base: usize, seat: u32) -> Self {
        let queue = Queue::new(layout, base);
        let pin = Pin::new(&Segments::new(layout, base), Role::Receiver(seat));
        // A flagged head keeps `ready` from reading a segment that is not pinned yet.
        Consumer { queue, head: Cursor(0).with_flag(true), pin, skipped: false }
    }

    /// Whether `peek` may find anything. This is the one load that a spinning receiver repeats.
    #[inline(always)]
    pub(crate) fn has_news(&self, memory: &Memory) -> bool {
        memory.load(self.queue.header_at(self.head), Relaxed) != 0
    }

    /// How many slots from the head on may be taken without `peek`.
    #[inline(always)]
    pub(crate) fn reach(&self) -> u32 {
        if self.head.flag() {
            0
        } else {
            self.queue.slots_left(self.head)
        }
    }

    /// A copy of the slot at the head. Its word is valid if it holds a message.
    #[inline(always)]
    pub(crate) fn ready(&self, memory: &Memory) -> Slot {
        let at = self.queue.header_at(self.head);
        // SeqCst: pairs with the compare-and-swap that publishes a slot or a link, which comes
        // after the store of the word and before the look for sleepers.
        let header = Header(memory.load(at, SeqCst));
        Slot { header, word: memory.load(at + 1, Relaxed) }
    }

    /// Copies of the slots from the head on, `most` at most. They are read as `ready` reads them.
    #[inline(always)]
    pub(crate) fn run<'a>(&self, memory: &'a Memory, most: usize) -> impl Iterator<Item = Slot> + 'a {
        let pairs = memory.load_pairs(self.queue.header_at(self.head), most.min(self.reach() as usize));
        pairs.map(|[header, word]| Slot { header: Header(header), word })
    }

    /// Takes the first `slots` messages, unless another receiver has moved the head.
    #[inline(always)]
    pub(crate) fn take(&mut self, memory: &Memory, slots: u32) -> bool {
        self.move_head(memory, self.head.with_flag(false).advance(slots, slots))
    }

    /// Takes the first message, but leaves it counting against the quota until `release_one`.
    pub(crate) fn pass_over(&mut self, memory: &Memory) -> bool {
        self.move_head(memory, self.head.with_flag(false).advance(1, 0))
    }

    /// Gives back the quota of a message that was passed over.
    pub(crate) fn release_one(&mut self, memory: &Memory) {
        if memory.fetch_add(self.queue.base + block::HEAD, Cursor::COUNT_ONE) == self.head.0 {
            self.head = self.head.advance(0, 1);
        }
    }

    #[inline(always)]
    fn move_head(&mut self, memory: &Memory, to: Cursor) -> bool {
        let moved = memory.cas(self.queue.base + block::HEAD, self.head.0, to.0).is_ok();
        if moved {
            self.head = to;
        }
        moved
    }

    /// Brings the head to the first message, past links and void slots, and copies that slot.
    pub(crate) fn peek(
        &mut self,
        memory: &Memory,
        layout: &Layout,
        look: Look,
        fuel: &mut Fuel,
    ) -> Result<Front, Error> {
        loop {
            // If pinning fails, the old head must not be used again.
            self.head = self.head.with_flag(true);
            self.head = self.pin.protect(memory, &self.queue, fuel, Queue::head)?;
            let head = self.head;
            let slot = self.ready(memory);
            let at_link = self.queue.slots_left(head) == 0;
            if slot.header == Header::EMPTY {
                if look == Look::Quick {
                    return Ok(Front::Empty);
                }
                let tail = self.queue.tail(memory);
                // Under a lease, the tail stays behind.
                if self.queue.segment(tail) == self.queue.segment(head) && tail.slot() <= head.slot() {
                    return Ok(if tail.flag() { Front::End } else { Front::Empty });
                }
                if !at_link && !self.close_if_stalled(memory, layout, tail, fuel)? {
                    return Ok(Front::Empty);
                }
            } else if at_link && slot.header.0 == NO_NEXT {
                return Ok(Front::End);
            } else if at_link {
                let first = self.queue.follow(slot.header.0)?;
                self.queue.pass_link(memory, head, first);
                if memory
                    .cas(
                        self.queue.base + block::HEAD,
                        head.0,
                        head.with_slot(first).with_flag(false).0,
                    )
                    .is_ok()
                {
                    Segments::new(layout, self.queue.base).retire(memory, self.queue.segment(head));
                }
            } else if slot.header == Header::REVOKED {
                self.move_head(memory, head.with_flag(false).advance(1, 0));
            } else if slot.header == Header::CLOSED || head.flag() && slot.header.is(Kind::Follower)
            {
                self.skipped |= self.move_head(memory, head.with_flag(true).advance(1, 1));
            } else {
                return Ok(Front::Slot(slot));
            }
            fuel.burn(1)?;
        }
    }

    /// The first slot is claimed but empty. If it holds up a later slot, the quota or the end of
    /// the queue, gives its sender a few microseconds and then closes it. Says whether it did
    /// hold anything up.
    #[cold]
    fn close_if_stalled(
        &self,
        memory: &Memory,
        layout: &Layout,
        tail: Cursor,
        fuel: &mut Fuel,
    ) -> Result<bool, Error> {
        let alone = tail.slot() == self.head.slot() + 1 && !tail.is_leased();
        if alone
            && !tail.flag()
            && tail.count().wrapping_sub(self.head.count()) < self.queue.capacity
        {
            return Ok(false);
        }
        // Behind a closed slot there is often the rest of its batch: do not wait for each.
        let patience = if self.head.flag() { 0 } else { 4 * layout.limits.pauses_per_micro };
        for _ in 0..patience {
            if self.has_news(memory) {
                return Ok(true);
            }
            fuel.burn(1)?;
            core::hint::spin_loop();
        }
        let _ = memory.cas(self.queue.header_at(self.head), Header::EMPTY.0, Header::CLOSED.0);
        Ok(true)
    }

    pub(crate) fn take_skipped(&mut self) -> bool {
        core::mem::take(&mut self.skipped)
    }

    /// Gives up the hazard, for good.
    pub(crate) fn release(&mut self, memory: &Memory) {
        self.pin.hazard.clear(memory);
    }
}
