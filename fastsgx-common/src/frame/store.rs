//! The frames' part of the backlog, and the filters of frames.

use alloc::vec::Vec;
use core::any::Any;

use super::format::{connect_request_limit, Endpoint, Frame, MAX_CONNECT_REQUEST_LEN};
use crate::domain::{Backlog, Buffer, Domain, Entry, Lists, Store, WorkerState};
use crate::queue::{Filter, Header, Slot};
use crate::types::{Eid, Error, Mid, Offset};
use crate::worker::Item;

impl Filter {
    /// Returns the filter of an inbox's frames, from any sender.
    #[inline(always)]
    pub(crate) fn of_inbox(inbox: u32) -> Self {
        Filter(u64::from(inbox) << 32 | Header::FRAME_BITS)
    }

    /// Makes a receive of the same frames fail if `peer`, which must name a domain, is gone.
    #[inline(always)]
    pub(super) fn watching(self, peer: Eid) -> Self {
        Filter(self.0 | Filter::new(Some(peer), None).0)
    }

    /// Adds the connect requests to a port.
    #[inline(always)]
    pub(super) fn or_port(self, port: u16) -> Self {
        Filter(self.0 | u64::from(port) << 4 | Filter::OR_PORT)
    }
}

/// The lists know a frame by its endpoint. One of these takes the place of its sender.
const PORTS: Eid = Eid(1);
const INBOXES: Eid = Eid(0);

/// Returns what to look for in the lists, for a filter of frames.
fn labels(filter: Filter) -> impl Iterator<Item = Filter> {
    let port = filter.port().map(|port| Filter::new(Some(PORTS), Some(Mid(port.into()))));
    [Filter::new(Some(INBOXES), Some(Header(filter.0).mid()))].into_iter().chain(port)
}

#[derive(Default)]
pub(crate) struct FrameStore {
    frames: Lists<Frame>,
    /// How many of the frames are connect requests.
    connect_requests: usize,
    /// The numbers of the open inboxes, in order.
    inboxes: Vec<u32>,
}

impl FrameStore {
    fn take(&mut self, label: Filter) -> Option<Frame> {
        let frame = self.frames.take(label)?;
        self.connect_requests -= usize::from(frame.label().0 == PORTS);
        Some(frame)
    }

    /// Opens the inbox `wish`, or the next that is free, and returns its number.
    pub(super) fn open_inbox(&mut self, wish: u32) -> Result<u32, Error> {
        self.inboxes.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
        let free = |number| Some((number, self.inboxes.binary_search(&number).err()?));
        let mut numbers = (wish.max(1)..=u32::MAX).chain(1..wish);
        let (number, at) = numbers.find_map(free).ok_or(Error::OutOfMemory)?;
        self.inboxes.insert(at, number);
        Ok(number)
    }

    pub(super) fn close_inbox(&mut self, number: u32) {
        if let Ok(at) = self.inboxes.binary_search(&number) {
            self.inboxes.remove(at);
        }
    }
}

impl Store for FrameStore {
    fn len(&self) -> usize {
        self.frames.len()
    }

    fn holds_buffer_of(&self, class: usize) -> bool {
        self.frames.holds_buffer_of(class)
    }

    fn has_match(&self, filter: Filter) -> bool {
        filter.wants_frames() && labels(filter).any(|label| self.frames.has_match(label))
    }

    fn as_any(&mut self) -> &mut dyn Any {
        self
    }
}

impl Entry for Frame {
    fn label(&self) -> (Eid, Mid) {
        (
            if let Endpoint::Port(_) = self.endpoint { PORTS } else { INBOXES },
            self.endpoint.label().1,
        )
    }

    fn buffer_class(&self) -> Option<usize> {
        self.buffer.as_ref().and_then(Buffer::class)
    }
}

impl Item for Frame {
    fn open(
        domain: &Domain,
        _: &mut WorkerState,
        slot: Slot,
        inline: Offset,
        _: &mut Vec<u8>,
    ) -> Result<Self, Error> {
        Frame::open(domain, slot, inline)
    }

    fn reserve(backlog: &mut Backlog) -> Result<(), Error> {
        backlog.store::<FrameStore>().frames.reserve()
    }

    fn store(self, domain: &Domain, backlog: &mut Backlog) -> Option<Self> {
        let store = backlog.store::<FrameStore>();
        match self.endpoint {
            Endpoint::Inbox(inbox) if store.inboxes.binary_search(&inbox).is_ok() => {}
            Endpoint::Port(_) if self.len() <= MAX_CONNECT_REQUEST_LEN => {
                store.connect_requests += 1
            }
            _ => return Some(self),
        }
        store.frames.push(self);
        let is_crowded =
            store.connect_requests > connect_request_limit(&domain.region.own().limits);
        is_crowded.then(|| store.take(Filter::new(Some(PORTS), None))).flatten()
    }

    fn take(backlog: &mut Backlog, filter: Filter) -> Option<Self> {
        let store = backlog.store::<FrameStore>();
        labels(filter).find_map(|label| store.take(label))
    }
}
