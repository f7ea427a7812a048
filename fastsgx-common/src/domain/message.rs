//! A received message.

use alloc::vec::Vec;
use core::fmt;

use super::buffer::Buffer;
use super::pools::Pools;
use crate::memory::{read_inline, INLINE_LEN};
use crate::queue::{Kind, Slot};
use crate::types::{Eid, Error, Invariant, Mid, Offset};

/// A received message. The host can read and forge every field, `from` included.
#[non_exhaustive]
pub struct Message {
    /// The sender's domain.
    pub from: Eid,
    /// The identifier that the sender gave.
    pub mid: Mid,
    /// The word that the sender gave.
    pub value: u64,
    /// The bytes of a message sent with [`send_bytes`](crate::Worker::send_bytes).
    pub buffer: Option<Buffer>,
}

impl Message {
    /// Checks a slot that this domain has taken from its queue, and returns its message. Bytes in its
    /// payload at `inline` go into `spare`, which the caller has given room for them.
    #[inline(always)]
    pub(crate) fn open(
        pools: &Pools,
        Slot { header, word }: Slot,
        inline: Offset,
        spare: &mut Vec<u8>,
    ) -> Result<Self, Error> {
        let (region, from, mid) = (&*pools.region, header.sender(), header.mid());
        region.block(from).map_err(|_| Invariant::Header)?;
        let (value, buffer) = if header.word_sender() == from {
            (word, None)
        } else if header.has_inline_bytes() {
            let bytes = read_inline(region.memory.inline_payload(inline), INLINE_LEN).0;
            let is_full = header.is(Kind::FullInline);
            let len = if is_full { INLINE_LEN } else { bytes[INLINE_LEN - 1].into() };
            if len > INLINE_LEN.min(region.layout.limits.max_buffer_len) {
                return Err(Invariant::Buffer.into());
            }
            let mut private = core::mem::take(spare);
            private.extend_from_slice(&bytes);
            private.truncate(len);
            (word, Some(Buffer::private(private)))
        } else if header.is(Kind::Buffer) {
            let (value, pooled) = pools.open(word, from)?;
            (value, Some(Buffer::pooled(pooled)))
        } else {
            return Err(Invariant::Header.into());
        };
        Ok(Message { from, mid, value, buffer })
    }
}

/// Leaves out the value, which is payload.
impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("from", &self.from)
            .field("mid", &self.mid)
            .field("buffer", &self.buffer)
            .finish_non_exhaustive()
    }
}
