//! Sending words and bytes.

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::wait::{SleeperSet, Timeout};
use super::Worker;
use crate::allocator::{Owner, Pool};
use crate::domain::BufferName;
use crate::layout::{class_of, Epoch, Health};
use crate::memory::INLINE_LEN;
use crate::queue::{Filter, Header, Kind, Load, Pushed, Slot};
use crate::region::Region;
use crate::tuning::INLINE_MESSAGE_LENS;
use crate::types::{Eid, Error, Mid};
use crate::wake::Awaited;

/// The instance that a domain had when a send to it began.
#[derive(Clone, Copy)]
pub(crate) struct Recipient {
    pub(crate) eid: Eid,
    pub(crate) began: Epoch,
    /// An extra test of whether the domain can take this send. `None` only checks that it has not failed.
    pub(crate) accepts: Option<fn(&Region, Eid) -> bool>,
    /// Whether the send leaves a sleeping receiver asleep, unless it fills the queue.
    pub(crate) is_quiet: bool,
}

impl Recipient {
    /// Returns whether nobody will receive the send. The domain must exist.
    #[inline]
    fn is_gone(self, region: &Region) -> bool {
        let is_down = match self.accepts {
            Some(accepts) => !accepts(region, self.eid),
            None => region.health(self.eid) == Health::Failed,
        };
        // This comes after the health, which a restart changes last.
        is_down || region.has_restarted(self.eid, self.began)
    }

    /// Returns the error of a send whose recipient is gone, or whose queue has ended.
    #[cold]
    fn error(self, region: &Region) -> Error {
        let has_ended = || region.queue(region.base_of(self.eid)).has_ended(&region.memory);
        match region.has_failed(self.eid) {
            true if self.eid == region.eid => Error::Stopped,
            // Workers end after a shutdown, and that is no failure of theirs.
            false if has_ended() || !self.is_gone(region) => Error::Stopped,
            _ => Error::PeerGone(self.eid),
        }
    }
}

impl Worker {
    /// Sends one word to a domain, and waits if that domain is full.
    ///
    /// Two domains that only send to each other, and never receive, can both wait for ever. Keep
    /// fewer messages in flight than a queue holds, and fewer buffers than a size class has, or use
    /// [`try_send`](Self::try_send) and receive whenever it fails with [`Error::Full`].
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchEnclave`]; [`Error::PeerGone`] if the destination has failed;
    /// [`Error::Stopped`] after shutdown, or if this worker was stopped and would have to wait.
    /// [`Error::OutOfMemory`] if it has to wait while uncollected replies fill this domain's heap.
    /// After an error, the message was not sent.
    #[inline]
    pub fn send(&mut self, to: Eid, mid: Mid, value: u64) -> Result<(), Error> {
        self.send_word(to, mid, value, Timeout::Never)
    }

    /// Like [`send`](Self::send), but fails with [`Error::Full`] instead of waiting.
    #[inline]
    pub fn try_send(&mut self, to: Eid, mid: Mid, value: u64) -> Result<(), Error> {
        self.send_word(to, mid, value, Timeout::NoWait)
    }

    /// Like [`send`](Self::send), but fails with [`Error::TimedOut`] after `timeout`.
    #[inline]
    pub fn send_timeout(
        &mut self,
        to: Eid,
        mid: Mid,
        value: u64,
        timeout: Duration,
    ) -> Result<(), Error> {
        self.send_word(to, mid, value, timeout.into())
    }

    /// Sends a word and a copy of `bytes`, which arrive as a [`Buffer`](crate::Buffer). It waits
    /// if the destination has no room for the message, or if more than 64 bytes find no free buffer.
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send), and [`Error::TooLarge`] past `Config::max_buffer_len`.
    #[inline]
    pub fn send_bytes(&mut self, to: Eid, mid: Mid, value: u64, bytes: &[u8]) -> Result<(), Error> {
        self.send_with_bytes(to, mid, value, bytes, Timeout::Never)
    }

    /// Like [`send_bytes`](Self::send_bytes), but fails with [`Error::Full`] instead of waiting.
    #[inline]
    pub fn try_send_bytes(
        &mut self,
        to: Eid,
        mid: Mid,
        value: u64,
        bytes: &[u8],
    ) -> Result<(), Error> {
        self.send_with_bytes(to, mid, value, bytes, Timeout::NoWait)
    }

    /// Like [`send_bytes`](Self::send_bytes), but fails with [`Error::TimedOut`] after `timeout`.
    #[inline]
    pub fn send_bytes_timeout(
        &mut self,
        to: Eid,
        mid: Mid,
        value: u64,
        bytes: &[u8],
        timeout: Duration,
    ) -> Result<(), Error> {
        self.send_with_bytes(to, mid, value, bytes, timeout.into())
    }

    /// Returns the recipient of an ordinary send that begins now.
    #[inline(always)]
    pub(crate) fn recipient(&self, eid: Eid) -> Recipient {
        Recipient { eid, began: Epoch::now(&self.memory), accepts: None, is_quiet: false }
    }

    /// Returns the owner of the segments and buffers that this worker holds.
    #[inline(always)]
    pub(crate) fn owner(&self) -> Owner {
        Owner::new(self.eid, self.index)
    }

    #[inline(always)]
    fn send_word(&mut self, to: Eid, mid: Mid, word: u64, timeout: Timeout) -> Result<(), Error> {
        let slot = Slot { header: Header::new(Kind::Word, self.eid, mid), word };
        if self.push_leased(to, Load::messages(slot, &[]), false) {
            return Ok(());
        }
        self.push_word(to, slot, timeout)
    }

    #[inline(never)]
    fn push_word(&mut self, to: Eid, slot: Slot, mut timeout: Timeout) -> Result<(), Error> {
        self.push(self.recipient(to), Load::messages(slot, &[]), &mut timeout).map(drop)
    }

    #[inline(always)]
    fn send_with_bytes(
        &mut self,
        to: Eid,
        mid: Mid,
        word: u64,
        bytes: &[u8],
        mut timeout: Timeout,
    ) -> Result<(), Error> {
        if !INLINE_MESSAGE_LENS.contains(&bytes.len()) || self.region().check_len(bytes).is_err() {
            return self.send_buffer(to, (Kind::Buffer, mid), word, bytes, timeout);
        }
        // If there are 64 bytes, they overwrite their number.
        let mut inline = [0; INLINE_LEN];
        inline[INLINE_LEN - 1] = bytes.len() as u8;
        inline[..bytes.len()].copy_from_slice(bytes);
        let kind = if bytes.len() == INLINE_LEN { Kind::FullInline } else { Kind::ShortInline };
        let load =
            Load::with_inline(Slot { header: Header::new(kind, self.eid, mid), word }, &inline);
        if self.push_leased(to, load, false) {
            return Ok(());
        }
        self.push(self.recipient(to), load, &mut timeout).map(drop)
    }

    /// The fast path of a send: one compare-and-swap on the queue, and a look for sleepers. Returns
    /// `false` if this worker has no lease there.
    #[inline(always)]
    pub(crate) fn push_leased(&mut self, to: Eid, load: Load<'_>, is_quiet: bool) -> bool {
        let Some(route) = self.routes.get(to) else { return false };
        self.last_to = to;
        if self.alive.load(Relaxed) == 0 || !route.producer.push_leased(&self.memory, load) {
            return false;
        }
        self.sent.add(1);
        if route.sleeping_receivers.get() != 0 {
            self.wake_receiver(to, load.first.header, &[], is_quiet);
        }
        true
    }

    /// The slow path of a send. It waits for room, pushes the first slot and some of the rest, and
    /// returns their number.
    #[inline(never)]
    pub(crate) fn push(
        &mut self,
        to: Recipient,
        load: Load<'_>,
        timeout: &mut Timeout,
    ) -> Result<usize, Error> {
        self.region().check_process()?;
        let goal = SleeperSet::new(self.region().block(to.eid)?, Awaited::Room);
        let pushed = self.wait(goal, timeout, |worker, _| {
            let region = &*worker.domain.region;
            // While this worker waits, a layer may send elsewhere, and so close the route.
            worker.routes.open(region, worker.index, to.eid)?;
            region.check_host()?;
            let producer = &mut worker.routes.to(to.eid).producer;
            match producer.push(&worker.memory, &region.layout, load, || to.is_gone(region))? {
                Pushed::Some(pushed) => Ok(Some(pushed)),
                Pushed::Full => Ok(None),
                Pushed::Ended => Err(to.error(region)),
            }
        })?;
        let pushed = pushed.ok_or_else(|| timeout.send_error())?;
        self.sent.add(pushed);
        if self.routes.to(to.eid).sleeping_receivers.get() != 0 {
            self.wake_receiver(to.eid, load.first.header, &load.rest[..pushed - 1], to.is_quiet);
        }
        Ok(pushed)
    }

    /// Wakes a sleeping receiver that wants what was just pushed, if that is necessary.
    #[cold]
    fn wake_receiver(&mut self, to: Eid, first: Header, rest: &[(Mid, u64)], is_quiet: bool) {
        let is_conversing = self.pace.is_conversing(self.received.get());
        let (region, memory) = (&*self.domain.region, &self.memory);
        let (base, asleep) = (region.base_of(to), self.routes.to(to).sleeping_receivers.get());
        let some_awake = self.is_any_awake(base, asleep);
        if some_awake && self.standby_filter(base).is_some_and(|filter| filter.matches(first)) {
            return;
        }
        let (queue, sleepers) = (region.queue(base), region.sleepers(base, Awaited::Message));
        let rest = || rest.iter().map(|&(mid, _)| Header::new(Kind::Word, self.eid, mid));
        let concerns =
            |filter: Filter| filter.matches(first) || rest().any(|it| filter.matches(it));
        if is_quiet || !sleepers.any(concerns) {
            if queue.is_full(memory) {
                // If no receive wants these messages, one must find that out.
                sleepers.wake_one();
            }
            return;
        }
        // In a conversation, a worker that is awake usually takes the message at once. Waiting to
        // see that is cheaper than a wake-up, and lets spare workers stay asleep.
        if !(some_awake && is_conversing && self.pace.spin_until(|| queue.is_drained(memory))) {
            sleepers.wake(1, concerns);
        }
    }

    /// Sends a slot whose second word names a buffer with `value` and `bytes`.
    pub(crate) fn send_buffer(
        &mut self,
        to: Eid,
        (kind, mid): (Kind, Mid),
        value: u64,
        bytes: &[u8],
        mut timeout: Timeout,
    ) -> Result<(), Error> {
        let to = self.recipient(to);
        let (pool, name) = self.store_buffer(to, value, bytes, &mut timeout)?;
        let slot = Slot { header: Header::new(kind, self.eid, mid), word: name.to_word() };
        self.push_buffer(to, Load::messages(slot, &[]), (pool, name), &mut timeout)
    }

    /// Waits for a buffer of the recipient's, and copies `value` and `bytes` to it.
    #[inline]
    pub(crate) fn store_buffer(
        &mut self,
        to: Recipient,
        value: u64,
        bytes: &[u8],
        timeout: &mut Timeout,
    ) -> Result<(Pool, BufferName), Error> {
        let region = &*self.domain.region;
        let base = self.routes.open(region, self.index, to.eid)?;
        region.check_len(bytes)?;
        let (pool, owner) = (Pool::new(&region.layout, base, class_of(bytes.len())), self.owner());
        let mut last = self.routes.to(to.eid).last_buffer(self.received.get());
        let mut was_refused = false;
        let taken = self.wait(SleeperSet::new(base, Awaited::Buffer), timeout, |worker, _| {
            let region @ Region { memory, layout, .. } = worker.region();
            match pool.take((memory, layout), last, owner)? {
                Ok(taken) => Ok(Some(taken)),
                Err(_) if region.queue(base).has_ended(memory) || to.is_gone(region) => {
                    Err(to.error(region))
                }
                Err(exhausted) => {
                    region.check_host()?;
                    (last.1, was_refused) = (false, true);
                    if pool.refuse(memory, exhausted) {
                        // If no receive wants the buffers in use, one must find that out.
                        region.sleepers(base, Awaited::Message).wake_one();
                    }
                    Ok(None)
                }
            }
        })?;
        let taken = taken.ok_or_else(|| timeout.send_error())?;

        let name = self.region().fill_buffer((&pool, taken), (owner, to.eid), value, bytes);
        self.routes.to(to.eid).last_buffer = Some(taken);
        // This send's refusal may have come just after the free that it then profited from.
        if was_refused && pool.withdraw_refusal(&self.memory) {
            self.region().sleepers(base, Awaited::Buffer).wake_all();
        }
        Ok((pool, name))
    }

    /// Pushes a slot that names a buffer, and frees the buffer if that fails.
    #[inline]
    pub(crate) fn push_buffer(
        &mut self,
        to: Recipient,
        load: Load<'_>,
        (pool, name): (Pool, BufferName),
        timeout: &mut Timeout,
    ) -> Result<(), Error> {
        // A restart frees the buffer, and while this send waited its worker may have got a new lease.
        let is_unchanged = to.accepts.is_none() && Epoch::now(&self.memory) == to.began;
        let may_use_lease = is_unchanged || !to.is_gone(self.region());
        if !(may_use_lease && self.push_leased(to.eid, load, to.is_quiet)) {
            if let Err(error) = self.push(to, load, timeout) {
                self.region().free_unsent_buffer(&pool, name.index, self.owner());
                return Err(error);
            }
        }
        self.region().hand_over_buffer(&pool, name.index, self.owner(), to.eid);
        if self.routes.to(to.eid).sleeping_receivers.get() != 0 && pool.has_refused(&self.memory) {
            // The receive that a refusal woke may have looked while this buffer was on its way.
            self.region().sleepers(pool.base, Awaited::Message).wake_one();
        }
        Ok(())
    }
}
