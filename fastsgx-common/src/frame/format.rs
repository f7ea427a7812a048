//! A frame and its address.

use alloc::vec::Vec;
use core::fmt;

use crate::domain::{Buffer, Domain};
use crate::layout::Limits;
use crate::memory::{read_inline, Inline, INLINE_LEN};
use crate::queue::{Header, Kind, Slot};
use crate::types::{Eid, Error, Invariant, Mid, Offset};

/// The longest connect request that is kept.
pub const MAX_CONNECT_REQUEST_LEN: usize = 512;
/// The longest frame that needs no buffer.
pub(super) const INLINE_FRAME_LEN: usize = 2 * INLINE_LEN;

/// Where in a domain a frame goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// To whoever accepts channels at this port.
    Port(u16),
    /// To the owner of this inbox.
    Inbox(u32),
}

impl Endpoint {
    /// Returns where a frame with this header goes.
    #[inline(always)]
    pub(super) fn of(header: Header) -> Option<Self> {
        if header.is(Kind::InlineFrame) || header.is(Kind::Frame) {
            return Some(Endpoint::Inbox(header.mid().0));
        }
        header.mid().0.try_into().ok().filter(|_| header.is(Kind::Connect)).map(Endpoint::Port)
    }

    #[inline(always)]
    pub(super) fn label(self) -> (Kind, Mid) {
        match self {
            Endpoint::Port(port) => (Kind::Connect, Mid(port.into())),
            Endpoint::Inbox(inbox) => (Kind::Frame, Mid(inbox)),
        }
    }
}

/// Where a frame goes, and where its answer should.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The domain.
    pub to: Eid,
    /// The port or the inbox there.
    pub endpoint: Endpoint,
    /// The sender's inbox, or zero.
    pub reply_to: u32,
}

/// A received frame. The host can forge every field.
pub struct Frame {
    /// The sender's domain.
    pub from: Eid,
    /// Where it arrived.
    pub endpoint: Endpoint,
    /// The sender's inbox, or zero.
    pub reply_to: u32,
    /// Only the first `len` bytes count.
    inline_bytes: [Inline; 2],
    len: usize,
    pub(super) buffer: Option<Buffer>,
}

impl Frame {
    /// Checks a slot that this domain has taken from its queue.
    #[inline(always)]
    pub(super) fn open(
        domain: &Domain,
        Slot { header, word }: Slot,
        inline: Offset,
    ) -> Result<Self, Error> {
        let (region, from) = (&*domain.region, header.sender());
        let endpoint =
            Endpoint::of(header).filter(|_| region.block(from).is_ok()).ok_or(Invariant::Header)?;
        if !header.is(Kind::InlineFrame) {
            let (value, buffer) = domain.pools.open(word, from)?;
            let buffer = Buffer::pooled(buffer);
            let (inline_bytes, len) =
                ([Inline([0; INLINE_LEN]), Inline([0; INLINE_LEN])], buffer.len());
            return Ok(Frame {
                from,
                endpoint,
                reply_to: value as u32,
                inline_bytes,
                len,
                buffer: Some(buffer),
            });
        }
        let len @ 0..=INLINE_FRAME_LEN = word as u32 as usize else {
            return Err(Invariant::Header.into());
        };
        let read = |inline| read_inline(region.memory.inline_payload(inline), INLINE_LEN);
        let second = if len > INLINE_LEN {
            read(inline + region.own().to_second_line())
        } else {
            Inline([0; INLINE_LEN])
        };
        Ok(Frame {
            from,
            endpoint,
            reply_to: (word >> 32) as u32,
            inline_bytes: [read(inline), second],
            len,
            buffer: None,
        })
    }

    /// Returns the number of bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Replaces `bytes` with a copy in this domain's own memory, which cannot change.
    #[inline(always)]
    pub fn copy_to(&self, bytes: &mut Vec<u8>) -> Result<(), Error> {
        bytes.clear();
        if let Some(buffer) = &self.buffer {
            return buffer.append_to(bytes);
        }
        bytes.try_reserve_exact(INLINE_FRAME_LEN).map_err(|_| Error::OutOfMemory)?;
        self.inline_bytes.iter().for_each(|half| bytes.extend_from_slice(&half.0));
        bytes.truncate(self.len);
        Ok(())
    }

    /// Returns where to send the bounce of this frame, unless it is one itself or names no inbox.
    pub fn bounce(&self) -> Option<Envelope> {
        let reply_to = if let Endpoint::Inbox(inbox) = self.endpoint { inbox } else { 0 };
        let envelope =
            Envelope { to: self.from, endpoint: Endpoint::Inbox(self.reply_to), reply_to };
        (self.reply_to != 0 && !self.is_empty()).then_some(envelope)
    }
}

/// Leaves out the bytes.
impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame")
            .field("endpoint", &self.endpoint)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}

/// Returns how many handshakes may be under way at a domain. A connect occupies its worker, so every worker
/// of the runtime can connect at once.
pub(super) fn handshake_limit(limits: &Limits) -> usize {
    limits.max_workers.max(128)
}

/// Returns how many connect requests a domain keeps. Beyond the first, they take no more than a
/// quarter of a quota.
pub(super) fn connect_request_limit(limits: &Limits) -> usize {
    let quota = limits.queue_capacity.min(limits.buffer_quota / MAX_CONNECT_REQUEST_LEN);
    (quota / 4).clamp(1, handshake_limit(limits))
}
