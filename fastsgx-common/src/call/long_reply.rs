//! Replies of more than 64 bytes, which need a buffer of the caller's domain.
//!
//! A callee never waits for one, since a slow caller would then delay the others. It tries the
//! pool of the reply's size class, then the caller's reply reserve, and otherwise defers the reply.
//! Any worker of the domain delivers deferred replies when it receives or waits.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use super::deferred::DeferredReply;
use super::reply_slot::{Body, ReplySlot};
use super::request::ReplyTo;
use super::reserve::Need;
use super::store::RequestStore;
use crate::allocator::{Pool, Taken};
use crate::domain::Backlog;
use crate::layout::{class_of, REPLY_RESERVE};
use crate::queue::Filter;
use crate::types::{Eid, Error};
use crate::wake::Awaited;
use crate::worker::{Timeout, Worker, LINGER};

impl Worker {
    /// Delivers or defers a long reply. Returns whether the caller still wanted it.
    pub(super) fn send_long_reply(
        &mut self,
        reply_to: &mut ReplyTo,
        slot: ReplySlot,
        bytes: &[u8],
    ) -> Result<bool, Error> {
        if slot.has_ended(&self.memory) {
            return Ok(false);
        }
        let caller = reply_to.caller;
        self.routes.open(&self.domain.region, self.index, caller)?;
        self.region().check_len(bytes)?;
        let last = self.routes.to(caller).last_buffer(self.received.get());
        let Some((pool, taken)) = self.take_reply_buffer(caller, bytes.len(), last)? else {
            return self.defer(reply_to, slot, bytes).map(|()| true);
        };
        self.routes.to(caller).last_buffer = Some(taken);
        Ok(self.deliver(reply_to, slot, (pool, taken), bytes))
    }

    /// Takes a buffer for a reply. If there is none, it asks the caller to free its reserve.
    fn take_reply_buffer(
        &self,
        caller: Eid,
        len: usize,
        last: (Option<Taken>, bool),
    ) -> Result<Option<(Pool, Taken)>, Error> {
        let (region, base) = (self.region(), self.region().base_of(caller));
        region.check_damage(base)?;
        for (class, last) in [(class_of(len), last), (REPLY_RESERVE, (None, false))] {
            let pool = Pool::new(&region.layout, base, class);
            match region
                .note_damage(base, pool.take((&self.memory, &region.layout), last, self.owner()))?
            {
                Ok(taken) => return Ok(Some((pool, taken))),
                Err(none) if class == REPLY_RESERVE && pool.refuse(&self.memory, none) => {
                    self.wake_domain(caller);
                }
                Err(_) => {}
            }
        }
        Ok(None)
    }

    fn wake_domain(&self, eid: Eid) {
        let region = self.region();
        region
            .workers()
            .filter(|&it| region.domain_of(it) == Some(eid))
            .for_each(|it| region.wake(it));
    }

    /// Fills a buffer and answers with it. Returns whether the caller still wanted the reply.
    fn deliver(
        &self,
        to: &ReplyTo,
        slot: ReplySlot,
        (pool, taken): (Pool, Taken),
        bytes: &[u8],
    ) -> bool {
        let (region, owner, is_reserved) =
            (self.region(), self.owner(), pool.class == REPLY_RESERVE);
        let name = region.fill_buffer((&pool, taken), (owner, to.caller), to.word.id().0, bytes);
        let body = if is_reserved { Body::Reserved } else { Body::Buffer };
        if !slot.answer(region, body(name, self.eid)) {
            region.free_unsent_buffer(&pool, name.index, owner);
            return false;
        }
        region.hand_over_buffer(&pool, name.index, owner, to.caller);
        if is_reserved && pool.has_refused(&self.memory) {
            // The caller may have looked while this reply was still on its way.
            self.wake_domain(to.caller);
        }
        true
    }

    fn has_deferred_replies(&self) -> bool {
        // SeqCst: pairs with the store below, which comes before the look for sleepers.
        self.cache().calls().has_deferred_replies.load(SeqCst)
    }

    /// Runs `change` on the calls' part of the backlog, and publishes whether replies are deferred.
    fn change_replies<T>(&self, change: impl FnOnce(&mut RequestStore) -> T) -> T {
        self.domain.take_from_backlog(|backlog: &mut Backlog| {
            let (store, flag) = (backlog.store(), &self.cache().calls().has_deferred_replies);
            let changed = change(store);
            if flag.load(SeqCst) == store.replies.is_empty() {
                flag.store(!store.replies.is_empty(), SeqCst);
            }
            changed
        })
    }

    #[cold]
    fn defer(
        &mut self,
        reply_to: &mut ReplyTo,
        slot: ReplySlot,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let mut copy = Vec::new();
        copy.try_reserve_exact(bytes.len()).map_err(|_| Error::ReplyLost)?;
        copy.extend_from_slice(bytes);
        let reply = DeferredReply { reply_to: reply_to.take(), slot, bytes: copy };
        if let Err(reply) = self.change_replies(|store| store.replies.push(reply)) {
            *reply_to = reply.reply_to;
            return Err(Error::ReplyLost);
        }
        self.consumer.close_fast_path();
        // This worker may be busy for long, so the idle ones must watch for a buffer too.
        self.region().sleepers(self.base, Awaited::Message).wake_all();
        Ok(())
    }

    /// Delivers the deferred replies that find a buffer, and drops those that nobody awaits.
    #[inline(always)]
    pub(super) fn deliver_deferred_replies(&mut self) {
        if self.has_deferred_replies() && self.region().is_current() {
            // The bound keeps a stream of other workers' replies from holding this worker.
            (0..=self.region().own().limits.queue_capacity).find(|_| !self.deliver_one());
        }
    }

    /// Returns whether it has ended one of the deferred replies.
    #[cold]
    fn deliver_one(&mut self) -> bool {
        let is_shut = self.region().queue(self.base).has_ended(&self.memory);
        let find_buffer = |DeferredReply { reply_to, bytes, .. }: &DeferredReply| {
            if !reply_to.is_awaited() {
                return Some(Err(Error::Unanswered));
            }
            let buffer = self.take_reply_buffer(reply_to.caller, bytes.len(), (None, false));
            buffer.transpose().or(is_shut.then_some(Err(Error::Stopped)))
        };
        let taken = self.change_replies(|store| {
            let (reply, buffer) = store.replies.take(find_buffer)?;
            Some((store.releases_requests_of(reply.reply_to.caller), reply, buffer))
        });
        let Some((releases_requests, mut reply, buffer)) = taken else { return false };
        match buffer {
            Ok(buffer) => _ = self.deliver(&reply.reply_to, reply.slot, buffer, &reply.bytes),
            // After a shutdown the caller finds out by itself that nothing will come.
            Err(Error::Stopped) => {}
            Err(error) => _ = reply.reply_to.fail(error),
        }
        if releases_requests {
            self.region().sleepers(self.base, Awaited::Message).wake_all();
        }
        reply.reply_to.release(self.cache_mut());
        true
    }

    /// Has this worker woken when a domain that deferred replies wait for frees a buffer. That
    /// wake-up also takes the worker out of the set again.
    pub(super) fn watch_slow_callers(&self) {
        if !self.has_deferred_replies() {
            return;
        }
        for caller in self.domain.backlog().store::<RequestStore>().replies.callers() {
            let sleepers = self.region().sleepers(self.region().base_of(caller), Awaited::Buffer);
            if !sleepers.has(self.index) {
                sleepers.enrol(self.index, Filter::ANY);
            }
        }
    }

    /// Keeps a domain's last worker until the deferred replies are delivered, or stop moving. The
    /// callers of those that remain get [`Error::ReplyLost`], since no other worker may ever come.
    pub(super) fn finish_deferred_replies(&mut self) {
        let mut timeout = Timeout::from(LINGER);
        // SeqCst: pairs with the start of another worker, which then delivers them.
        while self.has_deferred_replies() && self.domain.workers.load(SeqCst) == 0 {
            self.region().arm(self.index);
            self.watch_slow_callers();
            let _ = self.cache().calls().make_room(Need::Low);
            self.deliver_deferred_replies();
            let left = self.has_deferred_replies().then(|| timeout.time_left(self.region()));
            match left {
                Some(Some(Duration::ZERO)) => {
                    let is_alone = |_: &_| (self.domain.workers.load(SeqCst) == 0).then_some(());
                    let lost = self.change_replies(|store| store.replies.take(is_alone));
                    lost.into_iter()
                        .for_each(|(mut it, ())| _ = it.reply_to.fail(Error::ReplyLost));
                }
                Some(left) if self.sleep(left) => timeout = LINGER.into(),
                _ => {}
            }
        }
    }
}
