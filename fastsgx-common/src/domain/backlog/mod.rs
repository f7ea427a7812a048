//! What filters have passed over, in the domain's own memory.
//!
//! The backlog holds messages itself. Each layer above the core adds a [`Store`] for its own kind
//! of entry, which the core never looks into.

mod deadlock;
mod index;
mod lists;

use alloc::{boxed::Box, vec::Vec};
use core::any::Any;

pub(crate) use deadlock::{DeadlockDetector, Round};
pub(crate) use lists::{Entry, Lists};

use super::buffer::Buffer;
use super::message::Message;
use crate::queue::Filter;
use crate::types::{Eid, Mid};

impl Entry for Message {
    fn label(&self) -> (Eid, Mid) {
        (self.from, self.mid)
    }

    fn buffer_class(&self) -> Option<usize> {
        self.buffer.as_ref().and_then(Buffer::class)
    }
}

/// One layer's part of the backlog.
pub(crate) trait Store: Send {
    fn len(&self) -> usize;
    /// Returns whether receives may ignore the store, and so use the fast path.
    fn is_idle(&self) -> bool {
        self.len() == 0
    }
    fn holds_buffer_of(&self, class: usize) -> bool;
    /// Returns whether it has an entry that `filter` matches. That may be a filter of another kind.
    fn has_match(&self, filter: Filter) -> bool;
    fn as_any(&mut self) -> &mut dyn Any;
}

#[derive(Default)]
pub(crate) struct Backlog {
    pub(crate) messages: Lists<Message>,
    pub(crate) stores: Vec<Box<dyn Store>>,
    pub(crate) detector: DeadlockDetector,
}

impl Backlog {
    pub(crate) fn len(&self) -> usize {
        self.messages.len() + self.stores.iter().map(|store| store.len()).sum::<usize>()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.messages.len() == 0 && self.stores.iter().all(|store| store.is_idle())
    }

    pub(super) fn holds_buffer_of(&self, class: usize) -> bool {
        self.messages.holds_buffer_of(class)
            || self.stores.iter().any(|it| it.holds_buffer_of(class))
    }

    pub(crate) fn has_match(&self, filter: Filter) -> bool {
        filter.wants_messages() && self.messages.has_match(filter)
            || self.stores.iter().any(|store| store.has_match(filter))
    }

    /// Returns a layer's store.
    pub(crate) fn store<S: Any>(&mut self) -> &mut S {
        let found = self.stores.iter_mut().find_map(|store| store.as_any().downcast_mut());
        found.expect("the layer is installed")
    }
}
