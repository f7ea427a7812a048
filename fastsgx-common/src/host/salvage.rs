//! Ending a queue, and cleaning a block after a client has died at any step or an enclave has failed.

use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::control::Control;
use crate::allocator::{Owner, Pool, Role, Segments};
use crate::layout::{block, Layout, WorkerIndex, POOLS};
use crate::memory::{Memory, RetryBudget};
use crate::queue::{link_to, Consumer, Cursor, Front, Header, Kind, Load, Look, Pin, Producer};
use crate::queue::{Pushed, Queue, Slot, NO_NEXT};
use crate::types::{Eid, Error, Invariant, Mid, Offset};

impl Control {
    /// Returns the segment that a hazard in the block at `base` names.
    fn pinned_by(&self, base: Offset, role: Role) -> Option<u32> {
        // SeqCst: pairs with `Hazard::set`.
        (self.memory.load(Segments::new(&self.layout, base).hazard(role).at, SeqCst) as u32)
            .checked_sub(1)
    }

    /// Clears the hazard of a thread that has died.
    pub(super) fn clear_hazard(&self, base: Offset, role: Role) {
        if self.pinned_by(base, role).is_some() {
            // Release: pairs with the scan of the hazards.
            self.memory.store(Segments::new(&self.layout, base).hazard(role).at, 0, Release);
        }
    }

    /// Frees or hands over the segments that the senders of `dead` held. Their hazards must still
    /// stand: each pins the link that tells whether its segment got into the queue.
    pub(super) fn settle_segments(&self, base: Offset, dead: Eid) {
        let (memory, queue) = (&self.memory, self.queue(base));
        let has_linked = |segment, holder: Owner| {
            let exists = (holder.worker().0 as usize) < self.layout.limits.max_workers;
            let pinned =
                exists.then(|| self.pinned_by(base, Role::Sender(holder.worker()))).flatten();
            pinned.filter(|&pinned| pinned < queue.segments).is_some_and(|pinned| {
                let link = Cursor(0).with_slot(pinned * (queue.link + 1) + queue.link);
                queue.header(memory, link).0 == link_to(segment, holder)
            })
        };
        let owners = Segments::new(&self.layout, base).owners;
        owners.sweep(memory, |segment, owner| {
            let is_linked = owner.is_held_by(dead) && has_linked(segment, owner);
            if is_linked {
                owners.hand_over(memory, segment, owner);
            }
            owner.is_held_by(dead) && !is_linked
        });
    }

    /// Frees the buffers that `is_lost` selects. The caller then wakes the senders.
    pub(super) fn sweep_buffers(&self, base: Offset, is_lost: impl Fn(Owner) -> bool) {
        let pools = (0..POOLS).map(|class| Pool::new(&self.layout, base, class));
        for pool in pools.filter(|pool| pool.own.words.count != 0) {
            pool.withdraw_refusal(&self.memory);
            for owners in
                [pool.own, pool.extra(&self.layout)].iter().filter(|it| it.words.count != 0)
            {
                owners.sweep(&self.memory, |_, owner| is_lost(owner));
            }
        }
    }

    /// Discards all that was sent to a domain which has gone, and clears its counts and start-up
    /// bytes. It uses the hazards of the index `spare`.
    pub(super) fn empty_block(&self, base: Offset, spare: WorkerIndex) -> Result<(), Error> {
        let (memory, layout, queue) = (&self.memory, &self.layout, self.queue(base));
        let mut consumer = Consumer::new(memory, layout, base, spare);
        let mut producer = Producer::new(layout, Eid::HOST, spare, Eid(layout.index_at(base).0));
        let drained = queue.drain(memory, layout, &mut consumer, &mut producer);
        consumer.release(memory);
        producer.release(memory);
        if drained.is_ok() {
            // The domain may have died between leaving a segment and freeing it.
            let current = queue.segment(queue.head(memory));
            Segments::new(layout, base)
                .owners
                .sweep(memory, |it, owner| owner.is_kept() && it != current);
        }
        self.sweep_buffers(base, Owner::is_kept);

        let tallies = self.workers().map(|worker| layout.at(base).tallies.at(worker.0));
        let events = [block::SLEEPS, block::WAKEUPS, block::EXITS, block::DISCARDED];
        let others = [block::LIVE_WORKERS, block::SERVERS, block::STANDBY, layout.at(base).startup];
        for at in tallies.flat_map(|at| [at, at + 1]).chain(events).chain(others) {
            memory.store(base + at, 0, Relaxed);
        }
        drained
    }
}

impl Queue {
    /// Receives and drops everything in the queue.
    ///
    /// A sender may have seen the domain still there, and stalled. So this pushes a *fence*, which
    /// ends any lease and outdates any tail that such a sender has read, and receives up to that.
    fn drain(
        &self,
        memory: &Memory,
        layout: &Layout,
        consumer: &mut Consumer,
        producer: &mut Producer,
    ) -> Result<(), Error> {
        let fence = Slot { header: Header::new(Kind::Word, Eid::HOST, Mid(0)), word: 0 };
        let mut is_fenced = false;
        // Each stalled sender can still fill a lease, or make one attempt fail.
        for _ in 0..4 * (self.capacity as usize + layout.limits.max_workers) + 4096 {
            match consumer.peek(memory, layout, Look::Exact, &mut RetryBudget::new())? {
                Front::Slot(_) => _ = consumer.take(),
                Front::End => return Ok(()),
                Front::Empty if self.reset_quota(memory) && is_fenced => return Ok(()),
                Front::Empty if is_fenced => {}
                Front::Empty => {
                    let pushed =
                        producer.push(memory, layout, Load::messages(fence, &[]), || false)?;
                    is_fenced = pushed != Pushed::Full;
                }
            }
        }
        Err(Invariant::Progress.into())
    }

    /// Gives back the quota of what the domain had passed over. Returns `false` if the queue is not
    /// empty.
    fn reset_quota(&self, memory: &Memory) -> bool {
        let (head, tail) = (self.head(memory), self.true_tail(memory));
        let even = head.advance(0, tail.count().wrapping_sub(head.count()));
        head.slot() == tail.slot() && memory.cas(self.base + block::HEAD, head.0, even.0).is_ok()
    }

    /// Ends the lease, if there is one. Only one thread at a time may call this.
    pub(crate) fn revoke(&self, memory: &Memory, layout: &Layout) -> Result<(), Error> {
        let mut pin = Pin::new(layout, self.base, Role::Revoker);
        let budget = &mut RetryBudget::new();
        let tail = pin.protect(memory, self, budget, Queue::tail)?;
        if tail.is_leased() {
            self.end_lease(memory, tail, budget)?;
        }
        pin.hazard.clear(memory);
        Ok(())
    }

    /// Marks the end: later sends fail, and receivers that reach it see the end. Only one thread
    /// at a time may call this, since the queue has one hazard for it.
    pub(crate) fn mark_end(&self, memory: &Memory, layout: &Layout) -> Result<(), Error> {
        let mut pin = Pin::new(layout, self.base, Role::Marker);
        let mut budget = RetryBudget::new();
        loop {
            budget.spend(1)?;
            let tail = pin.protect(memory, self, &mut budget, Queue::tail)?;
            if tail.is_leased() {
                self.end_lease(memory, tail, &mut budget)?;
                continue;
            }
            // A sender that links a segment does not move the tail first, so close the link too.
            if self.slots_left(tail) == 0 {
                if let Some(link) = memory
                    .cas(self.header_at(tail), 0, NO_NEXT)
                    .err()
                    .filter(|&link| link != NO_NEXT)
                {
                    self.pass_link(memory, tail, self.follow(link)?);
                    continue;
                }
            }
            if self.move_tail(memory, tail, tail.with_flag(true)) {
                pin.hazard.clear(memory);
                return Ok(());
            }
        }
    }
}
