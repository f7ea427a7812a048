//! The calls' part of the backlog: requests that were passed over or held back, and deferred replies.
//!
//! While a reply to a domain is deferred, that domain's further requests are *held back*. So a slow
//! caller costs its callee only the replies that were under way.

use alloc::vec::Vec;
use core::any::Any;

use super::deferred::DeferredReplies;
use super::reply_slot::Body;
use super::request::Request;
use super::reserve::heap_has;
use crate::domain::{Backlog, Buffer, Domain, Entry, Lists, Store, WorkerState};
use crate::layout::Health;
use crate::queue::{Filter, Header, Slot};
use crate::region::Region;
use crate::tuning::DEFERRED_BYTES;
use crate::types::{Eid, Error, Mid, Offset};
use crate::wake::Awaited;
use crate::worker::Item;

impl Filter {
    /// The filter of all requests.
    pub(crate) const REQUESTS: Filter = Filter(Header::REQUEST_BIT);

    /// Turns a filter of messages into the same filter of requests.
    #[inline(always)]
    pub(crate) fn of_requests(self) -> Self {
        Filter(self.0 | Header::REQUEST_BIT)
    }

    /// Turns a filter of requests into the same filter of messages, by which the lists know it.
    fn label(self) -> Self {
        Filter(self.0 & !Header::REQUEST_BIT)
    }
}

#[derive(Default)]
pub(crate) struct RequestStore {
    requests: Lists<Request>,
    /// The senders of those requests, in order, and perhaps of some that have been taken.
    callers: Vec<Eid>,
    pub(super) replies: DeferredReplies,
}

impl RequestStore {
    /// Removes the oldest request that matches from one of the callers that `is_free` accepts.
    fn take_from(
        &mut self,
        filter: Filter,
        is_free: impl Fn(&Self, Eid) -> bool,
    ) -> Option<Request> {
        let of = |caller| Filter::new(Some(caller), None);
        self.callers.retain(|&caller| self.requests.has_match(of(caller)));
        let is_named = |caller| filter.sender().map_or(true, |named| named == caller);
        let free = self.callers.iter().filter(|&&caller| is_named(caller) && is_free(self, caller));
        let mut labels = free.map(|&caller| Filter(filter.label().0 | of(caller).0));
        let label = labels.find(|&label| self.requests.has_match(label))?;
        self.requests.take(label)
    }

    /// Returns whether requests of `caller` wait, and are no longer held back.
    pub(super) fn releases_requests_of(&self, caller: Eid) -> bool {
        !self.replies.has(caller) && self.requests.has_match(Filter::new(Some(caller), None))
    }

    /// Returns whether a sender that is not held back sleeps until this domain has room.
    fn starves_others(&self, region: &Region) -> bool {
        let sets = [Awaited::Room, Awaited::Buffer].map(|it| region.sleepers(region.base, it));
        let mut asleep = region.workers().filter(|&worker| sets.iter().any(|set| set.has(worker)));
        asleep.any(|worker| region.domain_of(worker).is_some_and(|eid| !self.replies.has(eid)))
    }
}

impl Store for RequestStore {
    fn len(&self) -> usize {
        self.requests.len()
    }

    fn is_idle(&self) -> bool {
        self.requests.len() == 0 && self.replies.is_empty()
    }

    fn holds_buffer_of(&self, class: usize) -> bool {
        self.requests.holds_buffer_of(class)
    }

    fn has_match(&self, filter: Filter) -> bool {
        filter.wants_requests() && self.requests.has_match(filter.label())
    }

    fn as_any(&mut self) -> &mut dyn Any {
        self
    }
}

impl Entry for Request {
    fn label(&self) -> (Eid, Mid) {
        (self.from, self.mid)
    }

    fn buffer_class(&self) -> Option<usize> {
        self.payload.inline().err().and_then(Buffer::class)
    }
}

impl Item for Request {
    fn open(
        _: &Domain,
        state: &mut WorkerState,
        slot: Slot,
        inline: Offset,
        _: &mut Vec<u8>,
    ) -> Result<Self, Error> {
        Request::open(&mut state.calls, slot, inline)
    }

    fn reserve(backlog: &mut Backlog) -> Result<(), Error> {
        let RequestStore { requests, callers, .. } = backlog.store();
        if requests.len() == 0 {
            callers.clear();
        }
        callers.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
        requests.reserve()
    }

    fn store(self, _: &Domain, backlog: &mut Backlog) -> Option<Self> {
        let RequestStore { requests, callers, .. } = backlog.store();
        if let Err(at) = callers.binary_search(&self.from) {
            callers.insert(at, self.from);
        }
        requests.push(self);
        None
    }

    fn take(backlog: &mut Backlog, filter: Filter) -> Option<Self> {
        backlog.store::<RequestStore>().requests.take(filter.label())
    }

    fn take_next(domain: &Domain, backlog: &mut Backlog, filter: Filter) -> (Option<Self>, bool) {
        let region = &*domain.region;
        let has_ended = || region.queue(region.base).has_ended(&region.memory);
        if backlog.store::<RequestStore>().replies.is_empty() || has_ended() {
            return (Self::take(backlog, filter), false);
        }
        let (is_clogged, store) = (domain.is_clogged(backlog), backlog.store::<RequestStore>());
        let is_free = |store: &RequestStore, eid| {
            !store.replies.has(eid) || region.health(eid) != Health::Running
        };
        if let free @ Some(_) = store.take_from(filter, is_free) {
            return (free, true);
        } else if !is_clogged {
            return (None, true);
        }
        // The held requests keep senders out. Serve them while the heap can spare their replies, each
        // of which may take several copies of the longest buffer.
        if store.replies.bytes() < DEFERRED_BYTES
            && heap_has([region.layout.limits.max_buffer_len; 4])
        {
            return (store.requests.take(filter.label()), true);
        }
        // After that, refuse their calls while another domain waits. The receive discards those.
        let held =
            store.starves_others(region).then(|| store.requests.take(filter.label())).flatten();
        if let Some(slot) = held.as_ref().and_then(|request| request.reply_to.slot()) {
            slot.answer(region, Body::Error(Error::Full));
        }
        (held, true)
    }

    fn is_stale(&self) -> bool {
        self.reply_to.has_ended()
    }
}
