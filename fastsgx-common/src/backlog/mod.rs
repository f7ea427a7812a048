//! The messages that filters have passed over, in the domain's own memory.
//!
//! Four filters match a message: any, its sender, its mid, and both. It sits in a circular list
//! for each, oldest first, and an index leads from a filter to its list. So taking a message costs
//! the same however many there are.

mod index;
mod standstill;

use alloc::vec::Vec;

use index::Index;
pub(crate) use standstill::{Round, Standstill};

use crate::filter::Filter;
use crate::layout::MAX_CLASSES;
use crate::{Error, Message};

/// An empty backlog gives its memory back if it had grown past this many messages.
const KEPT_NODES: usize = 1024;

#[derive(Clone, Copy, Debug, Default)]
struct Link {
    previous: u32,
    next: u32,
}

#[derive(Debug)]
enum Node {
    Used(Message),
    /// The next free node.
    Free(Option<u32>),
}

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// Each with its place in the list of each shape of filter.
    nodes: Vec<(Node, [Link; 4])>,
    first_free: Option<u32>,
    index: Index,
    len: usize,
    /// How many of its messages hold a buffer of each size class.
    buffers: [u32; MAX_CLASSES],
    pub(crate) standstill: Standstill,
}

impl Backlog {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn holds_buffer_of(&self, class: usize) -> bool {
        self.buffers[class] != 0
    }

    pub(crate) fn has_match(&self, filter: Filter) -> bool {
        self.index.get(filter).is_some()
    }

    /// Makes sure that the next `push` needs no memory.
    pub(crate) fn reserve(&mut self) -> Result<(), Error> {
        if self.first_free.is_none() {
            self.nodes.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
        }
        self.index.reserve(4)
    }

    fn link(&mut self, node: u32, filter: Filter) -> &mut Link {
        &mut self.nodes[node as usize].1[filter.shape()]
    }

    /// Adds a message, after `reserve`.
    pub(crate) fn push(&mut self, message: Message) {
        let filters = Filter::all_matching(message.from, message.mid);
        if let Some(buffer) = &message.buffer {
            self.buffers[buffer.class()] += 1;
        }
        let node = self.first_free.unwrap_or_else(|| {
            self.nodes.push((Node::Free(None), Default::default()));
            self.nodes.len() as u32 - 1
        });
        if let Node::Free(next) =
            core::mem::replace(&mut self.nodes[node as usize].0, Node::Used(message))
        {
            self.first_free = next;
        }
        for filter in filters {
            let next = self.index.get_or_insert(filter, node);
            let previous = if next == node { node } else { self.link(next, filter).previous };
            *self.link(node, filter) = Link { previous, next };
            self.link(previous, filter).next = node;
            self.link(next, filter).previous = node;
        }
        self.len += 1;
        self.standstill.new_round();
    }

    /// Removes the oldest message that `filter` matches.
    pub(crate) fn take(&mut self, filter: Filter) -> Option<Message> {
        let node = self.index.get(filter)?;
        let freed = Node::Free(self.first_free.replace(node));
        let Node::Used(message) = core::mem::replace(&mut self.nodes[node as usize].0, freed)
        else {
            unreachable!("the index names only nodes in use");
        };
        for filter in Filter::all_matching(message.from, message.mid) {
            let Link { previous, next } = *self.link(node, filter);
            if next == node {
                self.index.remove(filter);
            } else {
                self.link(previous, filter).next = next;
                self.link(next, filter).previous = previous;
                self.index.replace(filter, node, next);
            }
        }
        if let Some(buffer) = &message.buffer {
            self.buffers[buffer.class()] -= 1;
        }
        self.len -= 1;
        if self.len == 0 && self.nodes.len() > KEPT_NODES {
            (self.nodes, self.first_free, self.index) = Default::default();
        }
        Some(message)
    }
}
