//! The buffers of a domain's pools, from the sender's first write to the receiver's drop.
//!
//! A sender *holds* a buffer while it writes it, and then hands it over to the receiving domain. When
//! a domain goes, the host frees the buffers that were handed over to it. When a client dies, the
//! host also frees those that it held.
//!
//! A client can die after it has published a buffer and before it has handed it over. Its receiver
//! and the host then race for the buffer's owner word. If the host wins, the message is *void* and is
//! dropped. That is allowed, because its send never returned.

use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::sync::atomic::Ordering::{Relaxed, Release};

use crate::allocator::{Owner, Pool, Taken};
use crate::layout::{class_of, REPLY_RESERVE};
use crate::memory::{speculation_barrier, Memory};
use crate::region::Region;
use crate::types::{Eid, Error, Invariant, Offset};
use crate::wake::Awaited;

/// The word by which a slot names a buffer. The length selects the pool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BufferName {
    pub(crate) index: u32,
    pub(crate) len: u32,
}

impl BufferName {
    pub(crate) fn to_word(self) -> u64 {
        u64::from(self.len) << 32 | u64::from(self.index)
    }

    pub(crate) fn from_word(word: u64) -> Self {
        BufferName { index: word as u32, len: (word >> 32) as u32 }
    }
}

/// Returns whether the outcome of opening a slot says that its message is void.
#[inline(always)]
pub(crate) fn is_void<T>(opened: &Result<T, Error>) -> bool {
    matches!(opened, Err(Error::PeerGone(_)))
}

impl Region {
    /// Fails with [`Error::TooLarge`] unless `bytes` fit in a buffer.
    #[inline]
    pub(crate) fn check_len(&self, bytes: &[u8]) -> Result<(), Error> {
        let (len, limit) = (bytes.len(), self.layout.limits.max_buffer_len);
        (len <= limit).then_some(()).ok_or(Error::TooLarge { len, limit })
    }

    /// Returns whether a buffer for `to` is handed over only once it is published. That is so if
    /// either side is a client, and for a reply reserve, which its domain empties at the hand-over.
    #[inline]
    fn hands_over_late(&self, pool: &Pool, to: Eid) -> bool {
        self.eid.is_client() || to.is_client() || pool.class == REPLY_RESERVE
    }

    /// Fills a buffer that `holder` has taken for `to`. The caller then publishes it and calls
    /// `hand_over_buffer`, or else calls `free_unsent_buffer`.
    #[inline]
    pub(crate) fn fill_buffer(
        &self,
        (pool, taken): (&Pool, Taken),
        (holder, to): (Owner, Eid),
        value: u64,
        bytes: &[u8],
    ) -> BufferName {
        pool.fill(&self.memory, &self.layout, taken, value, bytes);
        if !self.hands_over_late(pool, to) {
            // No other thread knows of the buffer yet, so a store will do.
            // Release: a restart that frees the buffer does so after its bytes were written.
            self.memory.store(taken.header, holder.kept().0, Release);
        }
        BufferName { index: taken.index, len: bytes.len() as u32 }
    }

    /// Gives a buffer that `holder` has published to the domain `to`.
    #[inline]
    pub(crate) fn hand_over_buffer(&self, pool: &Pool, index: u32, holder: Owner, to: Eid) {
        if self.hands_over_late(pool, to) {
            let (owners, item) = pool.owners_of(&self.layout, index);
            owners.hand_over(&self.memory, item, holder);
            // Either the eviction of `to` sees the buffer handed over, or this sees the eviction.
            if self.has_left(to) {
                self.free_unsent_buffer(pool, index, holder);
            }
        }
    }

    /// Frees a buffer that `holder` has taken and that nobody will receive, unless the host has.
    #[cold]
    pub(crate) fn free_unsent_buffer(&self, pool: &Pool, index: u32, holder: Owner) {
        let (owners, item) = pool.owners_of(&self.layout, index);
        if [holder, holder.kept()].into_iter().any(|it| owners.take_from(&self.memory, item, it)) {
            pool.withdraw_refusal(&self.memory);
            self.sleepers(pool.base, Awaited::Buffer).wake_all();
        }
    }

    /// Claims a buffer that `writer` has sent here, or fails with `PeerGone` if its message is void.
    #[inline]
    pub(crate) fn accept_buffer(&self, pool: &Pool, index: u32, writer: Eid) -> Result<(), Error> {
        let is_ours = || {
            let (memory, (owners, item)) = (&self.memory, pool.owners_of(&self.layout, index));
            let owner = owners.of(memory, item);
            owner.eid() == writer
                && (owner.is_kept()
                    || owners.hand_over(memory, item, owner)
                    || owners.of(memory, item) == owner.kept())
        };
        (!writer.is_client() || is_ours()).then_some(()).ok_or(Error::PeerGone(writer))
    }

    /// Frees a buffer that this domain has received, and wakes the senders that wait for one.
    pub(crate) fn free_buffer(&self, pool: &Pool, index: u32) {
        pool.withdraw_refusal(&self.memory);
        let (owners, item) = pool.owners_of(&self.layout, index);
        owners.free(&self.memory, item);
        self.sleepers(pool.base, Awaited::Buffer).wake_all();
    }
}

/// One size class. Each of its buffers that was received holds a reference, so the references count them.
struct Source {
    region: Arc<Region>,
    pool: Pool,
}

/// A domain's own pools of buffers, one for each size class.
pub(crate) struct Pools {
    pub(crate) region: Arc<Region>,
    classes: Box<[Arc<Source>]>,
}

impl Pools {
    pub(crate) fn new(region: &Arc<Region>) -> Self {
        let source = |class| {
            let pool = Pool::new(&region.layout, region.base, class);
            Arc::new(Source { region: Arc::clone(region), pool })
        };
        let classes = (0..=class_of(region.layout.limits.max_buffer_len)).map(source).collect();
        Pools { region: Arc::clone(region), classes }
    }

    /// Checks the name of a buffer that `writer` has sent here. Returns its message's value, and the
    /// buffer.
    pub(crate) fn open(&self, name: u64, writer: Eid) -> Result<(u64, Pooled), Error> {
        let (region, name) = (&*self.region, BufferName::from_word(name));
        if name.len as usize > region.layout.limits.max_buffer_len {
            return Err(Invariant::Buffer.into());
        }
        speculation_barrier();
        let source = &self.classes[class_of(name.len as usize)];
        if !source.pool.has(&region.layout, name.index) {
            return Err(Invariant::Buffer.into());
        }
        region.accept_buffer(&source.pool, name.index, writer)?;
        let value = source.pool.open(&region.memory, &region.layout, name.index, name.len as usize);
        Ok((value, Pooled { source: Arc::clone(source), name }))
    }

    /// Returns whether a sender was refused by one of the pools that `select` picks, while this domain
    /// has received all the buffers that were in use.
    pub(super) fn any_used_up(&self, select: impl Fn(usize) -> bool) -> bool {
        let is_used_up = |source: &Arc<Source>| {
            let in_use = source.pool.refused_with(&self.region.memory);
            in_use != 0 && Arc::strong_count(source) as u64 > in_use
        };
        self.classes.iter().any(|source| select(source.pool.class) && is_used_up(source))
    }
}

/// A buffer that this domain has received. It counts against the domain's quota until it is dropped.
pub(crate) struct Pooled {
    source: Arc<Source>,
    name: BufferName,
}

impl Pooled {
    pub(super) fn len(&self) -> usize {
        self.name.len as usize
    }

    /// Returns the memory that holds the bytes, unless they are no longer this domain's.
    pub(super) fn memory(&self) -> Result<&Memory, Error> {
        let region = &self.source.region;
        region.check_process()?;
        (!region.is_detached.load(Relaxed)).then_some(&region.memory).ok_or(Error::Stopped)
    }

    pub(super) fn to_vec(&self) -> Vec<u8> {
        let region = &self.source.region;
        match region.is_forked_host() || region.is_detached.load(Relaxed) {
            true => Vec::new(),
            false => region.memory.read_vec(self.start(), self.len()),
        }
    }

    pub(super) fn start(&self) -> Offset {
        self.source.pool.bytes_at(&self.source.region.layout, self.name.index)
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if self.source.region.is_current() {
            self.source.region.free_buffer(&self.source.pool, self.name.index);
        }
    }
}
