//! The sending half of the queue.
//!
//! A sender has three ways to get a message into the queue:
//!
//! - **A run.** It claims slots by moving the tail, fills them, and publishes them all with a
//!   compare-and-swap on the first header. If it has stalled and a receiver has closed that slot,
//!   the whole run is void, and the sender starts again.
//! - **A lease.** If it has had the queue to itself for a while, it flags the tail as leased. It then
//!   publishes slot after slot without moving the tail; see [`super::lease`].
//! - **A link.** At the end of a segment, it fills the first slot of a new segment and then links
//!   that. No receiver can close this slot, so some sender always gets through.

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::slot::{Cursor, Header, Kind, Load};
use super::{link_to, Pin, Queue, NO_NEXT};
use crate::allocator::{Owner, Role, Segments};
use crate::layout::{block, Layout, WorkerIndex};
use crate::memory::{Memory, RetryBudget};
use crate::tuning::LEASE_AFTER;
use crate::types::{Eid, Error, Offset};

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
    pub(crate) queue: Queue,
    /// Where this worker's last message ended.
    next: Cursor,
    /// `push_leased` may fill the slots from `next` up to here.
    leased_until: Cursor,
    /// The tail's value while this worker holds the lease.
    lease: Option<Cursor>,
    /// This worker's pushes since it last saw a sign of another sender.
    solo: u32,
    /// A tail count that is known to be within the quota. The true limit only grows, so a stale one
    /// is safe.
    limit: u32,
    pin: Pin,
    /// The domain that it sends to. A client's queue outlives that client.
    pub(crate) to: Eid,
    /// The owner of the segments and buffers that this worker takes there.
    pub(crate) owner: Owner,
}

impl Producer {
    pub(crate) fn new(layout: &Layout, from: Eid, worker: WorkerIndex, to: Eid) -> Self {
        let base = layout.base_of(to.index());
        Producer {
            queue: Queue::new(layout, base),
            next: Cursor(0),
            leased_until: Cursor(0),
            lease: None,
            solo: 0,
            limit: 0,
            pin: Pin::new(layout, base, Role::Sender(worker)),
            to,
            owner: Owner::new(from, worker),
        }
    }

    /// Returns the word that the next push will most likely write.
    #[inline(always)]
    pub(crate) fn next_slot(&self) -> Offset {
        self.queue.header_at(self.next)
    }

    /// Starts to fetch the slot that is `ahead` after the next, and its inline payload. Returns where
    /// that payload lies.
    #[inline(always)]
    pub(crate) fn prefetch(&self, memory: &Memory, ahead: u32) -> Offset {
        let at = self.next.advance(ahead, 0);
        let inline = self.queue.inline_at(at.slot());
        memory.prefetch_for_write(inline);
        memory.prefetch_for_write(self.queue.header_at(at));
        inline
    }

    /// Pushes one message under this worker's lease. If it returns `false`, use `push`.
    #[inline(always)]
    pub(crate) fn push_leased(&mut self, memory: &Memory, load: Load<'_>) -> bool {
        let next = self.next;
        if next == self.leased_until {
            return false;
        }
        self.next = next.advance(1, 1);
        let published = self.publish(memory, next, load);
        if !published {
            // Another thread has closed the slot to end the lease.
            (self.leased_until, self.lease, self.solo) = (self.next, None, 0);
        }
        published
    }

    /// Pushes the first slot, and as many of the rest as the segment and the quota have room for.
    /// The queue has ended for this push if `is_gone` says that its domain will not receive it.
    pub(crate) fn push(
        &mut self,
        memory: &Memory,
        layout: &Layout,
        load: Load<'_>,
        is_gone: impl Fn() -> bool,
    ) -> Result<Pushed, Error> {
        let queue = self.queue;
        let wanted = load.rest.len().min(queue.link as usize) as u32 + 1;
        let mut budget = RetryBudget::new();
        // `push_leased` stays off unless this push ends under a lease.
        self.leased_until = self.next;
        loop {
            // 1. Read the tail, and pin its segment.
            budget.spend(1)?;
            let tail = self.pin.protect(memory, &queue, &mut budget, Queue::tail)?;
            // While this worker was away, the counts may have wrapped, but not within one segment.
            if core::mem::take(&mut self.pin.has_moved) {
                (self.limit, self.lease) = (tail.count(), None);
            }

            // 2. Ask whether the domain is there. Before the host gives a queue to another domain, it
            //    moves the tail. So if the answer is stale, this tail is too, and step 5 fails.
            if tail.flag() || is_gone() {
                return Ok(Pushed::Ended);
            }

            // 3. Find the next free slot. Under a lease that this push cannot use, end the lease
            //    first, since the tail does not say where that slot is.
            let is_usable =
                |&lease: &Cursor| lease == tail && wanted == 1 && queue.slots_left(self.next) != 0;
            self.lease = self.lease.filter(is_usable);
            if tail.is_leased() && self.lease.is_none() {
                queue.end_lease(memory, tail, &mut budget)?;
                continue;
            }
            if self.lease.is_none() && tail != self.next {
                self.solo = 0;
                self.go_to(tail);
            }

            // 4. Check the quota. The head is in the receivers' caches, so read it only if need be.
            if self.room() < wanted {
                self.limit = queue.head(memory).count().wrapping_add(queue.capacity);
                // Behind a queue that stays nearly full, every push would read it. So give the
                // receivers 2 µs to make room for many, which the next reading will find.
                if (1..queue.capacity / 256).contains(&self.room()) {
                    let pauses = 2 * layout.limits.pauses_per_micro;
                    budget.spend(pauses)?;
                    (0..pauses).for_each(|_| core::hint::spin_loop());
                }
            }
            if self.room() == 0 {
                return Ok(Pushed::Full);
            }

            // 5. Push in one of the three ways. Each gives `None` if it has lost a race.
            let free = self.room().min(queue.slots_left(self.next));
            let pushed = if free == 0 {
                self.link(memory, &Segments::new(layout, queue.base), load, &mut budget)?
            } else if self.lease.is_some() {
                self.leased_until = self.next.advance(free, free);
                self.push_leased(memory, load).then_some(Pushed::Some(1))
            } else if wanted == 1 && self.solo >= LEASE_AFTER {
                // Take the lease, and start again. A domain that fails ends only the lease that it
                // finds, so step 2 must come once more.
                let lease = self.next.with_lease(true);
                self.lease = queue.move_tail(memory, self.next, lease).then_some(lease);
                None
            } else {
                let rest = &load.rest[..free.min(wanted) as usize - 1];
                self.push_run(memory, Load { rest, ..load }, &mut budget)?
            };
            if let Some(pushed) = pushed {
                self.solo = self.solo.saturating_add(1);
                return Ok(pushed);
            }
        }
    }

    fn go_to(&mut self, next: Cursor) {
        (self.next, self.leased_until) = (next, next);
    }

    /// Returns the messages that the quota is known to allow from `next` on.
    fn room(&self) -> u32 {
        (self.limit.wrapping_sub(self.next.count()) as i32).max(0) as u32
    }

    /// Pushes all of `load` as one run of slots.
    fn push_run(
        &mut self,
        memory: &Memory,
        load: Load<'_>,
        budget: &mut RetryBudget,
    ) -> Result<Option<Pushed>, Error> {
        let (start, at, run) = (self.next, self.next_slot(), load.rest.len() as u32 + 1);
        let end = self.next.advance(run, run);
        memory.prefetch_for_write(at);
        // Claim the slots.
        if !self.queue.move_tail(memory, start, end) {
            return Ok(None);
        }
        self.go_to(end);
        // Fill all but the first. No receiver reads them until the first is published or closed.
        let from = load.first.header.sender();
        memory.store_pairs(
            at + 2,
            load.rest.iter().map(|&(mid, word)| [Header::new(Kind::Follower, from, mid).0, word]),
        );
        if self.publish(memory, start, load) {
            return Ok(Some(Pushed::Some(run as usize)));
        }
        // This worker has stalled, and a receiver has closed the first slot.
        self.skip_void(memory, start.slot()..end.slot());
        budget.spend(run as usize)?;
        Ok(None)
    }

    /// Moves the head past this worker's own run, which a receiver has closed. Otherwise the run
    /// would hold the very room that the second try needs, and an empty queue could seem full.
    #[cold]
    fn skip_void(&self, memory: &Memory, run: Range<u32>) {
        // Each failure means that a receiver has skipped one slot, or has returned some quota.
        for _ in 0..2 * run.len() + 2 {
            let head = self.queue.head(memory);
            if !run.contains(&head.slot()) {
                return;
            }
            let void = run.end - head.slot();
            let _ = memory.cas(
                self.queue.base + block::HEAD,
                head.0,
                head.with_flag(true).advance(void, void).0,
            );
        }
    }

    /// Links a new segment that starts with the first slot of `load`.
    fn link(
        &mut self,
        memory: &Memory,
        pool: &Segments,
        Load { first, inline, .. }: Load<'_>,
        budget: &mut RetryBudget,
    ) -> Result<Option<Pushed>, Error> {
        let (end, at) = (self.next, self.next_slot());
        // SeqCst: pairs with the compare-and-swap below.
        let mut link = memory.load(at, SeqCst);
        let mut pushed = None;
        if link == 0 {
            // Fill the first slot of a segment that no other thread can see yet.
            let Some(segment) = pool.allocate(memory, self.owner, budget)? else {
                return Ok(Some(Pushed::Full));
            };
            link = link_to(segment, self.owner);
            let start = end.with_slot(self.queue.follow(link)?);
            memory.store(self.queue.header_at(start), first.header.0, Relaxed);
            memory.store(self.queue.header_at(start) + 1, first.word, Relaxed);
            self.queue.write_inline(memory, start.slot(), inline);
            // Setting the link publishes that slot. If another sender was faster, follow its link.
            match memory.cas(at, 0, link) {
                Ok(_) => {
                    pool.owners.hand_over(memory, segment, self.owner);
                    self.go_to(start.advance(1, 1));
                    pushed = Some(Pushed::Some(1));
                }
                Err(found) => {
                    link = found;
                    pool.owners.free(memory, segment);
                }
            }
        }
        if link == NO_NEXT {
            return Ok(Some(Pushed::Ended));
        }
        self.queue.pass_link(memory, end, self.queue.follow(link)?);
        Ok(pushed)
    }

    /// Fills a slot, and returns `false` if another thread has closed it. The compare-and-swap is
    /// also the fence before the caller looks for sleepers.
    #[inline(always)]
    fn publish(&self, memory: &Memory, at: Cursor, load: Load<'_>) -> bool {
        if !load.inline.is_empty() {
            // Stores miss the cache one after the other, but this miss overlaps the payload's.
            memory.prefetch_for_write(self.queue.header_at(at));
        }
        self.queue.write_inline(memory, at.slot(), load.inline);
        memory.publish_pair(self.queue.header_at(at), [load.first.header.0, load.first.word])
    }

    /// Clears the hazard. The producer must not be used afterwards.
    pub(crate) fn release(&mut self, memory: &Memory) {
        self.pin.hazard.clear(memory);
    }
}
