//! Receiving, with filters.
//!
//! A message that a filter passes over moves from the queue to the backlog. Two rules keep the
//! order. The backlog is flagged before the head moves past such a message, and a receiver reads the
//! head before it searches the backlog. So if its compare-and-swap on that head succeeds, no earlier
//! message that it matches can be waiting.

use alloc::vec::Vec;
use core::mem::take;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::wait::{SleeperSet, Timeout};
use super::{Moment, Worker};
use crate::domain::{is_void, Backlog, Domain, Message, WorkerState};
use crate::layout::{Epoch, Health};
use crate::memory::{RetryBudget, INLINE_LEN};
use crate::queue::{Filter, Front, Header, Kind, Look, Slot, BUFFER_TAG, TAG_BITS};
use crate::types::{Eid, Error, Invariant, Mid, Offset};
use crate::wake::Awaited;

/// What a receive returns: a message, or a layer's own kind of entry.
pub(crate) trait Item: Sized {
    /// Checks a slot that this domain has taken from its queue, and whose inline payload is at `inline`.
    /// A message's inline bytes go into `spare`.
    fn open(
        domain: &Domain,
        state: &mut WorkerState,
        slot: Slot,
        inline: Offset,
        spare: &mut Vec<u8>,
    ) -> Result<Self, Error>;

    /// Makes sure that the next `store` needs no memory.
    fn reserve(backlog: &mut Backlog) -> Result<(), Error>;

    /// Adds the item to the backlog. It may return this or another item, which is to be discarded.
    fn store(self, domain: &Domain, backlog: &mut Backlog) -> Option<Self>;

    /// Removes the oldest item that `filter` matches from the backlog.
    fn take(backlog: &mut Backlog, filter: Filter) -> Option<Self>;

    /// Removes the item that a receive should get next. Also returns whether some items are held
    /// back. A slot must then go through the backlog, or it could overtake one of them.
    fn take_next(_: &Domain, backlog: &mut Backlog, filter: Filter) -> (Option<Self>, bool) {
        (Self::take(backlog, filter), false)
    }

    /// Returns whether a receive should discard the item.
    fn is_stale(&self) -> bool {
        false
    }
}

impl Item for Message {
    fn open(
        domain: &Domain,
        _: &mut WorkerState,
        slot: Slot,
        at: Offset,
        spare: &mut Vec<u8>,
    ) -> Result<Self, Error> {
        Message::open(&domain.pools, slot, at, spare)
    }

    fn reserve(backlog: &mut Backlog) -> Result<(), Error> {
        backlog.messages.reserve()
    }

    fn store(self, _: &Domain, backlog: &mut Backlog) -> Option<Self> {
        backlog.messages.push(self);
        None
    }

    fn take(backlog: &mut Backlog, filter: Filter) -> Option<Self> {
        backlog.messages.take(filter)
    }
}

impl Worker {
    /// Waits for the first message from `from` with the identifier `mid`; `None` matches any.
    ///
    /// Messages that do not match stay available to every worker of this domain.
    ///
    /// ```
    /// # use fastsgx_common::{Eid, Error, Mid, Worker};
    /// # fn receive(worker: &mut Worker) -> Result<(), Error> {
    /// let any = worker.recv(None, None)?;
    /// let from_the_host = worker.recv(Eid::HOST, None)?;
    /// let exact = worker.recv(Eid(2), Mid(7))?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Stopped`] if this worker was stopped, or after shutdown once nothing that matches
    /// remains. [`Error::PeerGone`] if `from` is gone and nothing that matches remains.
    /// [`Error::Backlog`] if messages that no receive matches have used up the quota.
    /// [`Error::NoSuchEnclave`] if there is no domain `from`.
    #[inline(always)]
    pub fn recv(
        &mut self,
        from: impl Into<Option<Eid>>,
        mid: impl Into<Option<Mid>>,
    ) -> Result<Message, Error> {
        let filter = self.filter(from.into(), mid.into())?;
        self.receive(filter, Timeout::Never)?.ok_or(Error::TimedOut)
    }

    /// Like [`recv`](Self::recv), but returns `None` instead of waiting.
    #[inline(always)]
    pub fn try_recv(
        &mut self,
        from: impl Into<Option<Eid>>,
        mid: impl Into<Option<Mid>>,
    ) -> Result<Option<Message>, Error> {
        let filter = self.filter(from.into(), mid.into())?;
        self.receive(filter, Timeout::NoWait)
    }

    /// Like [`recv`](Self::recv), but fails with [`Error::TimedOut`] after `timeout`.
    #[inline(always)]
    pub fn recv_timeout(
        &mut self,
        from: impl Into<Option<Eid>>,
        mid: impl Into<Option<Mid>>,
        timeout: Duration,
    ) -> Result<Message, Error> {
        let filter = self.filter(from.into(), mid.into())?;
        self.receive(filter, timeout.into())?.ok_or(Error::TimedOut)
    }

    /// Checks a receive's arguments, and returns its filter.
    #[inline(always)]
    pub(crate) fn filter(&self, from: Option<Eid>, mid: Option<Mid>) -> Result<Filter, Error> {
        match from {
            Some(eid) if !self.routes.has(eid) => Err(Error::NoSuchEnclave(eid)),
            _ => Ok(Filter::new(from, mid)),
        }
    }

    /// Receives a message, or returns `None` if none comes in time.
    #[inline(always)]
    pub(super) fn receive(
        &mut self,
        filter: Filter,
        timeout: Timeout,
    ) -> Result<Option<Message>, Error> {
        if !self.reads {
            self.begin_reading();
        }
        // The fast path takes a message with no bytes from the head, while the backlog is empty.
        if self.consumer.reach() != 0 {
            let mut slot = self.consumer.ready(&self.memory);
            if slot.header == Header::EMPTY && timeout.may_wait() {
                slot = self.await_slot();
            }
            if self.is_wanted_word(slot, filter) && !self.is_stopped() && self.consumer.take_fast(1)
            {
                self.after_take(1);
                let (from, mid) = (slot.header.word_sender(), slot.header.mid());
                return Ok(Some(Message { from, mid, value: slot.word, buffer: None }));
            }
        }
        // Field by field, so that the caller can keep the message of either path in registers.
        let found = match self.consumer.reach() {
            0 => self.receive_slowly(filter, timeout)?,
            _ => self.receive_bytes(filter, timeout)?,
        };
        #[allow(clippy::map_identity)]
        Ok(found.map(|Message { from, mid, value, buffer }| Message { from, mid, value, buffer }))
    }

    /// Takes a message with bytes on the fast path, which is open, or else any message on the slow one.
    #[inline(never)]
    fn receive_bytes(
        &mut self,
        filter: Filter,
        timeout: Timeout,
    ) -> Result<Option<Message>, Error> {
        let slot = self.consumer.ready(&self.memory);
        self.expects_inline = slot.header.has_inline_bytes();
        if (self.expects_inline || slot.header.is(Kind::Buffer))
            && filter.matches_label(slot.header)
            && !self.is_stopped()
            && (!self.expects_inline || self.reserve_spare().is_ok())
            && self.consumer.take_fast(1)
        {
            self.after_take(1);
            let inline = self.consumer.inline_at(-1);
            let message = Message::open(&self.domain.pools, slot, inline, &mut self.spare);
            if !is_void(&message) {
                return message.map(Some);
            }
        }
        self.receive_slowly(filter, timeout)
    }

    /// Makes room for a message's inline bytes. It comes before the take, so a full heap loses nothing.
    #[inline(always)]
    fn reserve_spare(&mut self) -> Result<(), Error> {
        self.spare.try_reserve_exact(INLINE_LEN).map_err(|_| Error::OutOfMemory)
    }

    /// Spins briefly on an empty slot, and copies it. In steady traffic every wait ends here.
    #[inline(never)]
    fn await_slot(&mut self) -> Slot {
        let will_answer = self.pace.begin_wait(self.sent.get(), self.received.get());
        // The inline payload is another cache line. Fetching it all along saves a second miss.
        let inline = take(&mut self.expects_inline).then(|| self.consumer.inline_at(0));
        if inline.is_some() {
            // There is time for this now. If it fails, the take tries again.
            let _ = self.reserve_spare();
        }
        let has_news = || {
            inline.into_iter().for_each(|inline| self.memory.prefetch(inline));
            self.consumer.has_news(&self.memory)
        };
        if self.pace.spin_until(has_news) {
            if will_answer {
                // The answer's cache lines can travel while this worker takes the message.
                let route = self.routes.to(self.last_to);
                self.memory.prefetch_for_write(route.producer.next_slot());
                if inline.is_some() {
                    route.producer.prefetch(&self.memory, 0);
                } else if let Some(last) = route.last_buffer {
                    self.memory.prefetch_for_write(last.header);
                }
            }
            self.pace.spinning_paid_off();
        }
        self.consumer.ready(&self.memory)
    }

    /// Returns whether a slot holds a sound message that has no buffer and that `filter` matches.
    #[inline(always)]
    pub(super) fn is_wanted_word(&self, slot: Slot, filter: Filter) -> bool {
        self.routes.has(slot.header.word_sender()) && filter.matches_label(slot.header)
    }

    /// Counts messages whose quota has come back, and wakes a sender that waits for room.
    #[inline(always)]
    pub(crate) fn after_take(&mut self, messages: usize) {
        self.received.add(messages);
        if self.blocked_senders.get() != 0 {
            self.wake_sender();
        }
    }

    #[cold]
    fn wake_sender(&self) {
        self.region().sleepers(self.base, Awaited::Room).wake_one();
    }

    /// Gives back the quota of an item that has left the backlog.
    pub(crate) fn release_passed_over(&mut self) {
        self.consumer.release_one();
        self.after_take(1);
    }

    /// The slow path of every receive. Returns `None` if nothing comes in time.
    #[inline(never)]
    pub(crate) fn receive_slowly<T: Item>(
        &mut self,
        filter: Filter,
        mut timeout: Timeout,
    ) -> Result<Option<T>, Error> {
        self.region().check_process()?;
        self.unreported.take().map_or(Ok(()), Err)?;
        let goal = SleeperSet { base: self.base, awaited: Awaited::Message, filter };
        let (blocks, began) = (timeout.may_wait(), Epoch::now(&self.memory));
        if self.domain.has_backlog() {
            self.poll_layers(Moment::Receive)?;
        }
        let outcome = self.wait(goal, &mut timeout, |worker, look| {
            match worker.attempt(filter, look, began, &mut RetryBudget::new())? {
                None if look == Look::Quick => Ok(None),
                None if blocks && worker.may_retire(filter) => Err(Error::Stopped),
                None => worker.check_deadlock(filter, blocks).map(|()| None),
                found => Ok(found),
            }
        });
        if let Some(round) = self.counted.take() {
            self.domain.backlog().detector.withdraw(round);
        }
        outcome
    }

    /// Returns whether a receive that finds nothing ends this worker, as its pool has asked.
    fn may_retire(&self, filter: Filter) -> bool {
        filter.awaits_work() && self.is_retiring() && !self.layers.iter().any(|it| it.is_busy(self))
    }

    /// Takes the first item that matches, without waiting. It fails if none can come any more.
    pub(super) fn attempt<T: Item>(
        &mut self,
        filter: Filter,
        look: Look,
        began: Epoch,
        budget: &mut RetryBudget,
    ) -> Result<Option<T>, Error> {
        if self.is_stopped() {
            return Err(Error::Stopped);
        }
        // This is read before the search, so that the search sees all that the sender has sent.
        let region = self.region();
        let is_gone =
            |eid| region.health(eid) != Health::Running || region.has_restarted(eid, began);
        let gone = filter.sender().filter(|&eid| look == Look::Exact && is_gone(eid));

        // After a whole quota of other items, the search has seen all that was there when it began.
        let (mut others_left, mut has_ended) = (region.own().limits.queue_capacity + 1, false);
        while others_left != 0 {
            // 1. Read the head.
            let front = self.consumer.peek(&self.memory, &self.domain.region.layout, look, budget);
            if self.consumer.take_skipped() {
                self.after_take(0);
            }
            let (front, domain) = (front?, &*self.domain);

            // 2. Search the backlog, which has what came before that head.
            let has_backlog = domain.has_backlog();
            let (older, is_holding) = match has_backlog {
                true => domain.take_from_backlog(|backlog| T::take_next(domain, backlog, filter)),
                false => (None, false),
            };

            // 3. Take that item or the head's, or else pass over the head's.
            if older.is_none() && matches!(front, Front::Slot(it) if it.header.has_inline_bytes()) {
                self.reserve_spare()?;
            }
            let found = match (older, front) {
                (Some(item), _) => {
                    self.release_passed_over();
                    Some(item)
                }
                (None, Front::Slot(slot)) if filter.matches(slot.header) && !is_holding => {
                    self.take_slot(slot)?
                }
                (None, Front::Slot(slot)) if self.pass_over(slot)? => {
                    others_left -= 1;
                    continue;
                }
                (None, Front::Slot(_)) => None,
                (None, end) => {
                    if !has_backlog {
                        self.consumer.open_fast_path();
                    }
                    has_ended = matches!(end, Front::End);
                    break;
                }
            };
            match found {
                // Another receiver has moved the head, or the message was void.
                None => budget.spend(1)?,
                Some(item) if item.is_stale() => {
                    self.count_discarded();
                    others_left -= 1;
                }
                Some(item) => {
                    if !has_backlog {
                        self.consumer.open_fast_path();
                    }
                    return Ok(Some(item));
                }
            }
        }
        match gone {
            _ if has_ended => Err(Error::Stopped),
            Some(eid) => Err(Error::PeerGone(eid)),
            None => self.region().check_host().map(|()| None),
        }
    }

    #[inline(always)]
    fn take_slot<T: Item>(&mut self, slot: Slot) -> Result<Option<T>, Error> {
        if !self.consumer.take() {
            return Ok(None);
        }
        self.after_take(1);
        match T::open(
            &self.domain,
            &mut self.layer_state,
            slot,
            self.consumer.inline_at(-1),
            &mut self.spare,
        ) {
            void if is_void(&void) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Moves the slot at the head out of the way. Returns `false` if another receiver was faster.
    fn pass_over(&mut self, slot: Slot) -> Result<bool, Error> {
        if Filter::ANY.matches(slot.header) {
            return self.move_to_backlog::<Message>(slot, |_, _| Ok(()));
        }
        let moved = self.layers.iter().find_map(|layer| layer.pass_over(self, slot));
        moved.unwrap_or_else(|| self.discard_slot(slot))
    }

    /// Moves the slot at the head to the backlog, and gives `discard` any item that this pushes out.
    /// Returns `false` if another receiver was faster.
    pub(crate) fn move_to_backlog<T: Item>(
        &mut self,
        slot: Slot,
        discard: impl FnOnce(&mut Self, T) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        let (domain, capacity) = (&*self.domain, self.region().own().limits.queue_capacity);
        let mut backlog = domain.backlog();
        T::reserve(&mut backlog)?;
        domain.set_has_backlog(true);
        let moved = self.consumer.pass_over();
        let mut stored = Ok(None);
        if moved && backlog.len() >= capacity {
            stored = Err(Invariant::Quota.into());
        } else if moved {
            let item = T::open(
                domain,
                &mut self.layer_state,
                slot,
                self.consumer.inline_at(-1),
                &mut self.spare,
            );
            stored = item.map(|item| item.store(domain, &mut backlog));
            backlog.detector.new_round();
        }
        domain.publish_backlog(&backlog);
        drop(backlog);
        if moved {
            // A sender that woke this worker for the slot has woken no other.
            let sleepers = domain.region.sleepers(self.base, Awaited::Message);
            sleepers.wake(usize::MAX, |filter| filter.matches(slot.header));
        }
        if is_void(&stored) {
            self.release_passed_over();
        } else if let Some(unwanted) = stored? {
            self.release_passed_over();
            discard(self, unwanted)?;
        }
        Ok(moved)
    }

    /// Discards a slot whose layer is not compiled in, and frees its buffer.
    #[cold]
    fn discard_slot(&mut self, Slot { header, word }: Slot) -> Result<bool, Error> {
        if !self.consumer.take() {
            return Ok(false);
        }
        self.after_take(1);
        self.count_discarded();
        let inline = |at| self.memory.load(self.consumer.inline_at(-1) + at, Relaxed);
        let (name, writer) = if header.is(Kind::Frame) || header.is(Kind::Connect) {
            (word, header.sender())
        } else if header.is(Kind::Request) && word % (1 << TAG_BITS) == BUFFER_TAG {
            (inline(0), Eid(inline(1) as u32))
        } else {
            let is_known = header.is(Kind::Request) || header.is(Kind::InlineFrame);
            return is_known.then_some(true).ok_or(Invariant::Header.into());
        };
        let opened = self.domain.pools.open(name, writer);
        if is_void(&opened) {
            return Ok(true);
        }
        opened.map(|_| true)
    }
}
