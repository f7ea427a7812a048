//! The lock-free allocator, whose state lies wholly in the region.
//!
//! Each domain has its own pools, so a flood of one cannot starve another. A buffer has one owner
//! at a time and goes straight back to its free list. A segment is shared, so it waits in the
//! purgatory until no hazard names it.

mod buffers;
mod free_list;
mod segments;

pub(crate) use buffers::{Pool, Stored};
use free_list::FreeList;
pub(crate) use segments::{Hazard, Role, Segments};
