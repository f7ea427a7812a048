//! The messages and requests that filters have passed over, in the domain's own memory.

mod index;
mod lists;
mod standstill;

use lists::Lists;
pub(crate) use standstill::{Round, Standstill};

use crate::call::Desk;
use crate::filter::Filter;
use crate::layout::MAX_CLASSES;
use crate::queue::Slot;
use crate::{Buffer, Eid, Error, Message, Mid, Request};

/// What a receive gives: a message or a request.
pub(crate) trait Item: Sized {
    /// Checks a slot that this domain has taken from its queue.
    fn open(desk: &mut Desk, slot: Slot, annex: usize) -> Result<Self, Error>;
    fn label(&self) -> (Eid, Mid);
    fn buffer(&self) -> Option<&Buffer>;
    fn lists(backlog: &mut Backlog) -> &mut Lists<Self>;
}

impl Item for Message {
    fn open(desk: &mut Desk, slot: Slot, _: usize) -> Result<Self, Error> {
        desk.stock().open(slot)
    }

    fn label(&self) -> (Eid, Mid) {
        (self.from, self.mid)
    }

    fn buffer(&self) -> Option<&Buffer> {
        self.buffer.as_ref()
    }

    fn lists(backlog: &mut Backlog) -> &mut Lists<Self> {
        &mut backlog.messages
    }
}

impl Item for Request {
    fn open(desk: &mut Desk, slot: Slot, annex: usize) -> Result<Self, Error> {
        Request::open(desk, slot, annex)
    }

    fn label(&self) -> (Eid, Mid) {
        (self.from, self.mid)
    }

    fn buffer(&self) -> Option<&Buffer> {
        self.payload.short().err()
    }

    fn lists(backlog: &mut Backlog) -> &mut Lists<Self> {
        &mut backlog.requests
    }
}

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    messages: Lists<Message>,
    requests: Lists<Request>,
    /// How many of its items hold a buffer of each size class.
    buffers: [u32; MAX_CLASSES],
    pub(crate) standstill: Standstill,
}

impl Backlog {
    pub(crate) fn len(&self) -> usize {
        self.messages.len() + self.requests.len()
    }

    pub(crate) fn holds_buffer_of(&self, class: usize) -> bool {
        self.buffers[class] != 0
    }

    pub(crate) fn has_match(&self, filter: Filter) -> bool {
        if filter.wants_requests() {
            self.requests.has_match(filter.label())
        } else {
            self.messages.has_match(filter)
        }
    }

    /// Makes sure that the next `push` of a `T` needs no memory.
    pub(crate) fn reserve<T: Item>(&mut self) -> Result<(), Error> {
        T::lists(self).reserve()
    }

    /// Adds an item, after `reserve`.
    pub(crate) fn push<T: Item>(&mut self, item: T) {
        if let Some(buffer) = item.buffer() {
            self.buffers[buffer.class()] += 1;
        }
        T::lists(self).push(item);
        self.standstill.new_round();
    }

    /// Removes the oldest `T` that `filter` matches.
    pub(crate) fn take<T: Item>(&mut self, filter: Filter) -> Option<T> {
        let item = T::lists(self).take(filter.label())?;
        if let Some(buffer) = item.buffer() {
            self.buffers[buffer.class()] -= 1;
        }
        Some(item)
    }
}
