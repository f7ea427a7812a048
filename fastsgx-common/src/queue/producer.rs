//! The sending half of the queue.
//!
//! 1. Claim a run of slots by moving the tail, if the quota has room for it.
//! 2. Write the words, and the headers of all slots but the first.
//! 3. Publish the run with a compare-and-swap on the first header. If a receiver has closed that
//!    slot in the meantime, the whole run is void: start again.
//!
//! At the end of a segment, a sender fills the first slot of a new one and then links it. That
//! slot can never be closed, so some sender always gets through.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Cursor, Header, Kind, Pin, Queue, Slot};
use crate::allocator::{Role, Segments};
use crate::fuel::Fuel;
use crate::layout::{block, Layout};
use crate::memory::Memory;
use crate::{Error, Mid};

/// How a push ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pushed {
    /// This many messages, at least one, are in the queue.
    Some(usize),
    Full,
    Ended,
}

/// One worker's state for sending to one queue.
#[derive(Debug)]
pub(crate) struct Producer {
    queue: Queue,
    /// The tail as this worker left it.
    tail: Cursor,
    /// The slots from `tail` on that are both in its segment and within the quota.
    credit: u32,
    /// A tail count that is known to be within the quota. It only grows, so a stale one is safe.
    limit: u32,
    pin: Pin,
}

impl Producer {
    pub(crate) fn new(layout: &Layout, base: usize, seat: u32) -> Self {
        let pin = Pin::new(&Segments::new(layout, base), seat, Role::Sender);
        Producer { queue: Queue::new(layout, base), tail: Cursor(0), credit: 0, limit: 0, pin }
    }

    #[inline(always)]
    pub(crate) fn base(&self) -> usize {
        self.queue.base
    }

    /// The word that the next push will most likely write.
    #[inline(always)]
    pub(crate) fn next_slot(&self) -> usize {
        self.queue.header_at(self.tail)
    }

    /// Pushes one message if nothing has changed since this worker's last. Otherwise use `push`.
    #[inline(always)]
    pub(crate) fn push_fast(&mut self, memory: &Memory, slot: Slot) -> bool {
        let (tail, at) = (self.tail, self.next_slot());
        if self.credit == 0 {
            return false;
        }
        self.credit -= 1;
        self.tail = tail.advance(1, 1);
        if memory.cas(self.queue.base + block::TAIL, tail.0, self.tail.0).is_err() {
            self.credit = 0;
            return false;
        }
        publish(memory, at, slot)
    }

    /// Pushes `first`, and as many of `rest` as the segment and the quota have room for.
    pub(crate) fn push(
        &mut self,
        memory: &Memory,
        layout: &Layout,
        first: Slot,
        rest: &[(Mid, u64)],
    ) -> Result<Pushed, Error> {
        let queue = self.queue;
        let wanted = rest.len().min(queue.link as usize) as u32 + 1;
        let mut fuel = Fuel::new();
        self.credit = 0;
        loop {
            fuel.burn(1)?;
            let pinned = self.pin.segment;
            let tail = self.pin.protect(memory, &queue, &mut fuel, Queue::tail)?;
            if tail.flag() {
                return Ok(Pushed::Ended);
            }
            // While this worker was away the counts may have wrapped, but not within one segment.
            if pinned != self.pin.segment || self.room(tail) < wanted {
                self.limit = queue.head(memory).count().wrapping_add(queue.capacity);
            }
            let free = self.room(tail).min(queue.slots_left(tail));
            if self.room(tail) == 0 {
                return Ok(Pushed::Full);
            }
            if free == 0 {
                if self.link(memory, &Segments::new(layout, queue.base), tail, first, &mut fuel)? {
                    return Ok(Pushed::Some(1));
                }
                continue;
            }
            let run = free.min(wanted);
            self.tail = tail.advance(run, run);
            if memory.cas(queue.base + block::TAIL, tail.0, self.tail.0).is_err() {
                continue;
            }
            let at = queue.header_at(tail);
            for (index, &(mid, word)) in rest[..run as usize - 1].iter().enumerate() {
                let header = Header::new(Kind::Follower, first.header.sender(), mid);
                memory.store(at + 2 * index + 2, header.0, Relaxed);
                memory.store(at + 2 * index + 3, word, Relaxed);
            }
            if publish(memory, at, first) {
                self.credit = free - run;
                return Ok(Pushed::Some(run as usize));
            }
        }
    }

    /// The messages that the quota is known to allow from `tail` on.
    fn room(&self, tail: Cursor) -> u32 {
        (self.limit.wrapping_sub(tail.count()) as i32).max(0) as u32
    }

    /// Links a segment that starts with `first`, and says whether no other sender was quicker.
    fn link(
        &self,
        memory: &Memory,
        pool: &Segments,
        tail: Cursor,
        first: Slot,
        fuel: &mut Fuel,
    ) -> Result<bool, Error> {
        let at = self.queue.header_at(tail);
        // SeqCst: pairs with the compare-and-swap below.
        let mut link = memory.load(at, SeqCst);
        let mut linked = false;
        if link == 0 {
            let segment = pool.allocate(memory, fuel)?;
            link = u64::from(segment) + 1;
            let start = self.queue.header_at(tail.with_slot(self.queue.follow(link)?));
            memory.store(start, first.header.0, Relaxed);
            memory.store(start + 1, first.word, Relaxed);
            match memory.cas(at, 0, link) {
                Ok(_) => linked = true,
                Err(found) => {
                    link = found;
                    pool.free(memory, segment, fuel)?;
                }
            }
        }
        self.queue.help_tail(memory, tail, self.queue.follow(link)?, fuel)?;
        Ok(linked)
    }

    /// Gives up the hazard, for good.
    pub(crate) fn release(&mut self, memory: &Memory) {
        self.pin.hazard.clear(memory);
    }
}

/// Fills a claimed slot, unless a receiver has closed it. The compare-and-swap is also the fence
/// before the caller looks for sleepers.
#[inline(always)]
fn publish(memory: &Memory, at: usize, slot: Slot) -> bool {
    memory.store(at + 1, slot.word, Relaxed);
    memory.cas(at, Header::EMPTY.0, slot.header.0).is_ok()
}
