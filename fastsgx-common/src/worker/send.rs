//! Sending words and bytes.

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::wait::{Goal, Patience};
use super::Worker;
use crate::buffer::Pool;
use crate::filter::Filter;
use crate::layout::{block, class_of};
use crate::queue::{Header, Kind, Pushed, Queue, Slot};
use crate::region::{is_alive, Health};
use crate::sleep::{self, Awaited};
use crate::{Eid, Error, Mid};

impl Worker {
    /// Sends one word to a domain, and waits if that domain is full.
    ///
    /// Two domains that only send to each other, and never receive, can both wait for ever. Keep
    /// fewer messages in flight than a queue holds, or use [`try_send`](Self::try_send) and
    /// receive whenever it gives [`Error::Full`].
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchEnclave`]; [`Error::PeerGone`] if the destination has failed;
    /// [`Error::Stopped`] after shutdown, or if this worker was stopped and would have to wait.
    /// After an error, the message was not sent.
    #[inline]
    pub fn send(&mut self, to: Eid, mid: Mid, value: u64) -> Result<(), Error> {
        self.send_word(to, mid, value, Patience::Endless)
    }

    /// Like [`send`](Self::send), but gives [`Error::Full`] instead of waiting.
    #[inline]
    pub fn try_send(&mut self, to: Eid, mid: Mid, value: u64) -> Result<(), Error> {
        self.send_word(to, mid, value, Patience::None)
    }

    /// Like [`send`](Self::send), but gives [`Error::TimedOut`] after `timeout`.
    #[inline]
    pub fn send_timeout(
        &mut self,
        to: Eid,
        mid: Mid,
        value: u64,
        timeout: Duration,
    ) -> Result<(), Error> {
        self.send_word(to, mid, value, Patience::For(timeout))
    }

    /// Sends a word and a copy of `bytes`, which arrive as a [`Buffer`](crate::Buffer). It waits
    /// if the destination has no room for the message or for the bytes.
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send), and [`Error::TooLarge`] past `Config::max_buffer_len`.
    pub fn send_bytes(&mut self, to: Eid, mid: Mid, value: u64, bytes: &[u8]) -> Result<(), Error> {
        self.send_buffer(to, mid, value, bytes, Patience::Endless)
    }

    /// Like [`send_bytes`](Self::send_bytes), but gives [`Error::Full`] instead of waiting.
    pub fn try_send_bytes(
        &mut self,
        to: Eid,
        mid: Mid,
        value: u64,
        bytes: &[u8],
    ) -> Result<(), Error> {
        self.send_buffer(to, mid, value, bytes, Patience::None)
    }

    /// Like [`send_bytes`](Self::send_bytes), but gives [`Error::TimedOut`] after `timeout`.
    pub fn send_bytes_timeout(
        &mut self,
        to: Eid,
        mid: Mid,
        value: u64,
        bytes: &[u8],
        timeout: Duration,
    ) -> Result<(), Error> {
        self.send_buffer(to, mid, value, bytes, Patience::For(timeout))
    }

    #[inline(always)]
    fn send_word(
        &mut self,
        to: Eid,
        mid: Mid,
        word: u64,
        mut patience: Patience,
    ) -> Result<(), Error> {
        let slot = Slot { header: Header::new(Kind::Word, self.eid, mid), word };
        if self.push_leased(to, slot) {
            return Ok(());
        }
        self.push(to, slot, &[], &mut patience).map(drop)
    }

    fn send_buffer(
        &mut self,
        to: Eid,
        mid: Mid,
        value: u64,
        bytes: &[u8],
        mut patience: Patience,
    ) -> Result<(), Error> {
        let region = &*self.domain.region;
        region.check_process()?;
        let base = region.block(to)?;
        let limit = region.layout.limits.max_buffer_len;
        if bytes.len() > limit {
            return Err(Error::TooLarge { len: bytes.len(), limit });
        }
        let pool = Pool::new(region, base, class_of(bytes.len()));
        let goal = Goal { base, awaited: Awaited::Buffer, filter: Filter::ANY };
        let name = self.wait(goal, &mut patience, |worker, _| {
            let region = &*worker.domain.region;
            match pool.store(region, value, bytes)? {
                None if Queue::new(&region.layout, base).has_ended(&region.memory) => {
                    Err(worker.why_ended(to, base))
                }
                stored => Ok(stored),
            }
        })?;

        let slot = Slot { header: Header::new(Kind::Buffer, self.eid, mid), word: name.to_word() };
        if !self.push_leased(to, slot) {
            if let Err(error) = self.push(to, slot, &[], &mut patience) {
                pool.free(&self.domain.region, name.index);
                return Err(error);
            }
        }
        let region = &*self.domain.region;
        if sleep::count(&self.memory, base, Awaited::Message) != 0 && pool.is_used_up(region) {
            // If no receive wants these buffers, one must find that out and give `Backlog`.
            region.sleepers(base, Awaited::Message).wake_one();
        }
        Ok(())
    }

    /// The common case: one compare-and-swap on the queue, and a look for sleepers.
    #[inline(always)]
    fn push_leased(&mut self, to: Eid, slot: Slot) -> bool {
        let Some(producer) = self.producers.get_mut(to.0 as usize) else {
            return false;
        };
        if !is_alive(&self.memory) || !producer.push_leased(&self.memory, slot) {
            return false;
        }
        let base = producer.base();
        self.last_to = to;
        self.after_push(base, slot.header, &[]);
        true
    }

    /// Pushes `first` and some of `rest`, and gives their number.
    #[inline(never)]
    pub(super) fn push(
        &mut self,
        to: Eid,
        first: Slot,
        rest: &[(Mid, u64)],
        patience: &mut Patience,
    ) -> Result<usize, Error> {
        self.domain.region.check_process()?;
        let base = self.domain.region.block(to)?;
        let goal = Goal { base, awaited: Awaited::Room, filter: Filter::ANY };
        let pushed = self.wait(goal, patience, |worker, _| {
            let producer = &mut worker.producers[to.0 as usize];
            match producer.push(&worker.memory, &worker.domain.region.layout, first, rest)? {
                Pushed::Some(pushed) => Ok(Some(pushed)),
                Pushed::Full => Ok(None),
                Pushed::Ended => Err(worker.why_ended(to, base)),
            }
        })?;
        self.last_to = to;
        self.after_push(base, first.header, &rest[..pushed - 1]);
        Ok(pushed)
    }

    #[inline(always)]
    fn after_push(&mut self, base: usize, first: Header, rest: &[(Mid, u64)]) {
        self.sent.add(&self.memory, 1 + rest.len());
        if sleep::count(&self.memory, base, Awaited::Message) != 0 {
            self.wake_receiver(base, first, rest);
        }
        self.pace.sent();
    }

    #[cold]
    fn wake_receiver(&self, base: usize, first: Header, rest: &[(Mid, u64)]) {
        let (region, memory) = (&*self.domain.region, &self.memory);
        let queue = Queue::new(&region.layout, base);
        let sleepers = region.sleepers(base, Awaited::Message);
        let concerns = |filter: Filter| {
            filter.matches(first) || rest.iter().any(|&(mid, _)| filter.accepts(self.eid, mid))
        };
        if !sleepers.any(concerns) {
            if queue.is_full(memory) {
                // If no receive wants these messages, one must find that out and give `Backlog`.
                sleepers.wake_one();
            }
            return;
        }
        // In a conversation, a worker that is awake usually takes the message at once. Waiting to
        // see that is cheaper than a wake-up, and lets spare workers stay asleep.
        let some_awake = memory.load(base + block::LIVE_WORKERS, Relaxed)
            > sleep::count(memory, base, Awaited::Message);
        if !(some_awake
            && self.pace.is_conversing()
            && self.pace.spin_until(|| queue.is_drained(memory)))
        {
            sleepers.wake(1, concerns);
        }
    }

    /// The error for a send to a queue whose end is marked.
    #[cold]
    fn why_ended(&self, to: Eid, base: usize) -> Error {
        match self.domain.region.health(base) {
            Health::Failed if to != self.eid => Error::PeerGone(to),
            _ => Error::Stopped,
        }
    }
}
