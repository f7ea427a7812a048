//! Items in the order of their arrival, for every filter at once.
//!
//! Four filters match an item: any, its sender, its mid, and both. It sits in a circular list for
//! each, oldest first, and an index leads from a filter to its list. So taking an item costs the
//! same however many there are.

use alloc::vec::Vec;

use super::index::Index;
use super::Item;
use crate::filter::Filter;
use crate::Error;

/// Empty lists give their memory back if they had grown past this many items.
const KEPT_NODES: usize = 1024;

#[derive(Clone, Copy, Debug, Default)]
struct Link {
    previous: u32,
    next: u32,
}

#[derive(Debug)]
enum Node<T> {
    Used(T),
    /// The next free node.
    Free(Option<u32>),
}

#[derive(Debug)]
pub(crate) struct Lists<T> {
    /// Each with its place in the list of each shape of filter.
    nodes: Vec<(Node<T>, [Link; 4])>,
    first_free: Option<u32>,
    index: Index,
    len: usize,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Lists { nodes: Vec::new(), first_free: None, index: Index::default(), len: 0 }
    }
}

impl<T: Item> Lists<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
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

    /// Adds an item, after `reserve`.
    pub(crate) fn push(&mut self, item: T) {
        let filters = Filter::all_matching(item.label());
        let node = self.first_free.unwrap_or_else(|| {
            self.nodes.push((Node::Free(None), Default::default()));
            self.nodes.len() as u32 - 1
        });
        if let Node::Free(next) =
            core::mem::replace(&mut self.nodes[node as usize].0, Node::Used(item))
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
    }

    /// Removes the oldest item that `filter` matches.
    pub(crate) fn take(&mut self, filter: Filter) -> Option<T> {
        let node = self.index.get(filter)?;
        let freed = Node::Free(self.first_free.replace(node));
        let Node::Used(item) = core::mem::replace(&mut self.nodes[node as usize].0, freed) else {
            unreachable!("the index names only nodes in use");
        };
        for filter in Filter::all_matching(item.label()) {
            let Link { previous, next } = *self.link(node, filter);
            if next == node {
                self.index.remove(filter);
            } else {
                self.link(previous, filter).next = next;
                self.link(next, filter).previous = previous;
                self.index.replace(filter, node, next);
            }
        }
        self.len -= 1;
        if self.len == 0 && self.nodes.len() > KEPT_NODES {
            *self = Lists::default();
        }
        Some(item)
    }
}
