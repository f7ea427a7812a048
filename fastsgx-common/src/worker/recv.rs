//! Receiving, with filters.
//!
//! A message that a filter passes over moves from the queue to the backlog. Two rules keep the
//! order: a message is flagged as entering the backlog before the head moves past it, and a
//! receiver reads the head before it searches the backlog. If its compare-and-swap on that head
//! then succeeds, no earlier message that it matches can be waiting.

use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use super::wait::{Goal, Patience};
use super::Worker;
use crate::backlog::Finding;
use crate::filter::Filter;
use crate::fuel::Fuel;
use crate::queue::{Front, Header, Look, Slot};
use crate::region::{is_alive, Health};
use crate::sleep::{self, Awaited};
use crate::{Eid, Error, Invariant, Message, Mid};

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
        self.receive(filter, Patience::Endless)
    }

    /// Like [`recv`](Self::recv), but gives `None` instead of waiting.
    #[inline(always)]
    pub fn try_recv(
        &mut self,
        from: impl Into<Option<Eid>>,
        mid: impl Into<Option<Mid>>,
    ) -> Result<Option<Message>, Error> {
        let filter = self.filter(from.into(), mid.into())?;
        match self.receive(filter, Patience::None) {
            Err(Error::Full) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Like [`recv`](Self::recv), but gives [`Error::TimedOut`] after `timeout`.
    #[inline(always)]
    pub fn recv_timeout(
        &mut self,
        from: impl Into<Option<Eid>>,
        mid: impl Into<Option<Mid>>,
        timeout: Duration,
    ) -> Result<Message, Error> {
        let filter = self.filter(from.into(), mid.into())?;
        self.receive(filter, Patience::For(timeout))
    }

    #[inline(always)]
    pub(super) fn filter(&self, from: Option<Eid>, mid: Option<Mid>) -> Result<Filter, Error> {
        match from {
            Some(eid) if eid.0 as usize >= self.producers.len() => Err(Error::NoSuchEnclave(eid)),
            _ => Ok(Filter::new(from, mid)),
        }
    }

    /// With no patience, [`Error::Full`] stands for "nothing".
    #[inline(always)]
    pub(super) fn receive(&mut self, filter: Filter, patience: Patience) -> Result<Message, Error> {
        if self.may_take() && self.consumer.reach() != 0 {
            let mut slot = self.consumer.ready(&self.memory);
            if slot.header == Header::EMPTY && patience.may_wait() {
                slot = self.await_slot();
            }
            if self.is_wanted_word(slot, filter) && !self.is_stopped() && self.consumer.take(&self.memory, 1) {
                self.after_take(1);
                return Ok(word_message(slot));
            }
        }
        // Field by field, so that the caller can keep the message of either path in registers.
        let Message { from, mid, value, buffer } = self.receive_slowly(filter, patience)?;
        Ok(Message { from, mid, value, buffer })
    }

    /// Spins briefly on an empty slot, and copies it. In steady traffic every wait ends here.
    #[inline(never)]
    fn await_slot(&mut self) -> Slot {
        self.pace.give_lead();
        if self.pace.spin_until(|| self.consumer.has_news(&self.memory)) {
            if let (true, Some(producer)) = (self.pace.will_answer(), self.producers.get(self.last_to.0 as usize)) {
                // The answer's cache line can travel while this worker takes the message.
                self.memory.prefetch_for_write(producer.next_slot());
            }
            self.pace.spinning_paid_off();
        }
        self.consumer.ready(&self.memory)
    }

    /// Whether it may take from the head as it last saw it, with no look at the backlog.
    #[inline(always)]
    pub(super) fn may_take(&self) -> bool {
        is_alive(&self.memory) && !self.domain.has_backlog()
    }

    #[inline(always)]
    pub(super) fn is_wanted_word(&self, slot: Slot, filter: Filter) -> bool {
        slot.header.carries_word()
            && filter.matches(slot.header)
            && (slot.header.sender().0 as usize) < self.producers.len()
    }

    #[inline(always)]
    pub(super) fn after_take(&mut self, messages: usize) {
        self.received.add(&self.memory, messages);
        self.pace.received(messages);
        self.wake_sender();
    }

    #[inline(always)]
    fn wake_sender(&self) {
        if sleep::count(&self.memory, self.base, Awaited::Room) != 0 {
            self.wake_one(Awaited::Room);
        }
    }

    #[cold]
    fn wake_one(&self, awaited: Awaited) {
        self.domain.region.sleepers(self.base, awaited).wake_one();
    }

    #[inline(never)]
    fn receive_slowly(&mut self, filter: Filter, mut patience: Patience) -> Result<Message, Error> {
        self.domain.region.check_process()?;
        let goal = Goal { base: self.base, awaited: Awaited::Message, filter };
        let outcome = self.wait(goal, &mut patience, |worker, look| worker.attempt(filter, look));
        if let Some(round) = self.counted.take() {
            self.domain.backlog().standstill.withdraw(round);
        }
        outcome
    }

    /// Takes the first message that matches, or says why none can come.
    pub(super) fn attempt(&mut self, filter: Filter, look: Look) -> Result<Option<Message>, Error> {
        if self.is_stopped() {
            return Err(Error::Stopped);
        }
        // Read before the search, so that the search sees all that the enclave sent.
        let region = &*self.domain.region;
        let is_gone = |&eid: &Eid| {
            look == Look::Exact
                && region.block(eid).is_ok_and(|base| region.health(base) != Health::Running)
        };
        let gone = filter.sender().filter(is_gone);

        let mut fuel = Fuel::new();
        // Once it has passed over a whole quota, it has seen all that was there when it began.
        let mut to_pass_over = region.layout.limits.queue_capacity + 1;
        let mut ended = false;
        while to_pass_over != 0 {
            let front =
                self.consumer.peek(&self.memory, &self.domain.region.layout, look, &mut fuel);
            if self.consumer.take_skipped() {
                self.wake_sender();
            }
            let front = front?;
            if let Some(message) = self.take_passed_over(filter) {
                return Ok(Some(message));
            }
            let Front::Slot(slot) = front else {
                ended = matches!(front, Front::End);
                break;
            };
            if filter.matches(slot.header) {
                if self.consumer.take(&self.memory, 1) {
                    self.after_take(1);
                    return self.domain.open(slot).map(Some);
                }
            } else if self.pass_over(slot)? {
                to_pass_over -= 1;
                continue;
            }
            fuel.burn(1)?;
        }
        match gone {
            _ if ended => Err(Error::Stopped),
            Some(eid) => Err(Error::PeerGone(eid)),
            None if look == Look::Exact => self.check_standstill(filter).map(|()| None),
            None => Ok(None),
        }
    }

    fn take_passed_over(&mut self, filter: Filter) -> Option<Message> {
        if !self.domain.has_backlog() {
            return None;
        }
        let mut backlog = self.domain.backlog();
        let message = backlog.take(filter)?;
        self.domain.set_has_backlog(backlog.len() != 0);
        drop(backlog);
        self.consumer.release_one(&self.memory);
        self.after_take(1);
        Some(message)
    }

    /// Moves the first message to the backlog, unless another receiver has moved the head.
    fn pass_over(&mut self, slot: Slot) -> Result<bool, Error> {
        let domain = &*self.domain;
        let mut backlog = domain.backlog();
        backlog.reserve()?;
        domain.set_has_backlog(true);
        let moved = self.consumer.pass_over(&self.memory);
        let mut outcome = Ok(moved);
        if moved && backlog.len() >= domain.region.layout.limits.queue_capacity {
            outcome = Err(Invariant::Quota.into());
        } else if moved {
            outcome = domain.open(slot).map(|message| backlog.push(message)).and(outcome);
        }
        domain.set_has_backlog(backlog.len() != 0);
        drop(backlog);
        if moved && sleep::count(&self.memory, self.base, Awaited::Message) != 0 {
            let sleepers = domain.region.sleepers(self.base, Awaited::Message);
            sleepers.wake(usize::MAX, |filter| filter.matches(slot.header));
        }
        outcome
    }

    /// Gives [`Error::Backlog`] if no worker of the domain can receive any more.
    fn check_standstill(&mut self, filter: Filter) -> Result<(), Error> {
        let domain = &*self.domain;
        if self.counted.is_none() && !domain.has_backlog() {
            return Ok(());
        }
        let mut backlog = domain.backlog();
        if domain.is_clogged(&backlog)
            && !backlog.has_match(filter)
            && backlog.standstill.verdict(self.counted).is_none()
        {
            // SeqCst: pairs with a worker's drop, which then wakes the sleepers.
            let (workers, passed_over) = (domain.workers.load(SeqCst), backlog.len());
            if backlog.standstill.report(&mut self.counted, workers, passed_over)
                != Finding::Undecided
            {
                drop(backlog);
                domain.region.sleepers(self.base, Awaited::Message).wake_all();
                backlog = domain.backlog();
            }
        }
        backlog
            .standstill
            .verdict(self.counted)
            .map_or(Ok(()), |passed_over| Err(Error::Backlog { passed_over }))
    }
}

#[inline(always)]
pub(super) fn word_message(slot: Slot) -> Message {
    Message { from: slot.header.sender(), mid: slot.header.mid(), value: slot.word, buffer: None }
}
