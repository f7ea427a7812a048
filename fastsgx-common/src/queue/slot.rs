//! The words that a queue is made of.

use crate::memory::INLINE_LEN;
use crate::types::{Eid, Mid};

/// Says what a slot holds. The core sends only messages. It knows the other kinds so that the layout
/// does not depend on features, and so that it can discard them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Nothing: its sender stalled, and a receiver closed it.
    Closed = 1,
    /// A message whose second word names a buffer.
    Buffer = 2,
    /// Nothing: it ended a lease, and never counted against the quota.
    Revoked = 3,
    /// A message whose second word is its value.
    Word = 4,
    /// A later message of a batch, and otherwise like `Word`. It is valid only if the batch's first
    /// slot was published, and not closed.
    Follower = 5,
    /// A message with a value and fewer than 64 bytes, which are inline. The last byte there is
    /// their number.
    ShortInline = 6,
    /// A message with a value and exactly 64 bytes, which are inline.
    FullInline = 7,
    /// A request, whose second word ends in a tag: its inline payload's length, or [`BUFFER_TAG`].
    Request = 8,
    /// A frame for the inbox that its mid names. Its second word names a buffer.
    Frame = 12,
    /// A frame for the port that its mid names. Its second word names a buffer.
    Connect = 13,
    /// A frame for an inbox, with its bytes inline. Its second word holds the inbox to reply to
    /// (32 bits) and the number of bytes (32).
    InlineFrame = 14,
}

/// The bits of a request's tag.
pub(crate) const TAG_BITS: u32 = 7;
/// The tag of an inline payload that holds the name of a buffer, and then the eid of its writer.
pub(crate) const BUFFER_TAG: u64 = INLINE_LEN as u64 + 1;

/// A slot's first word: mid (32 bits), sender (28) and kind (4). It is zero until it is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header(pub(crate) u64);

impl Header {
    pub(crate) const EMPTY: Header = Header(0);
    pub(crate) const CLOSED: Header = Header(Kind::Closed as u64);
    pub(crate) const REVOKED: Header = Header(Kind::Revoked as u64);
    pub(crate) const MID_BITS: u64 = !0 << 32;
    pub(crate) const FROM_BITS: u64 = 0xffff_fff0;
    /// The bits of the kind in which `Word` and `Follower` agree.
    pub(crate) const WORD_BITS: u64 = 0xe;
    /// The bit of the kind that no message has.
    pub(crate) const REQUEST_BIT: u64 = Kind::Request as u64;
    /// The bits of the kind that only frames have both of.
    pub(crate) const FRAME_BITS: u64 = Kind::Frame as u64;
    const KIND_BITS: u64 = 0xf;

    #[inline(always)]
    pub(crate) fn new(kind: Kind, from: Eid, mid: Mid) -> Self {
        Header(u64::from(mid.0) << 32 | u64::from(from.0 << 4) | kind as u64)
    }

    #[inline(always)]
    pub(crate) fn is(self, kind: Kind) -> bool {
        self.0 & Self::KIND_BITS == kind as u64
    }

    #[inline(always)]
    pub(crate) fn has_inline_bytes(self) -> bool {
        self.is(Kind::ShortInline) || self.is(Kind::FullInline)
    }

    /// Returns the sender if this is a `Word` or a `Follower`. Any other kind gives 2^28 or more, so one
    /// comparison checks both the kind and the sender.
    #[inline(always)]
    pub(crate) fn word_sender(self) -> Eid {
        Eid(((self.0 as u32 ^ Kind::Word as u32) & !1).rotate_right(4))
    }

    #[inline(always)]
    pub(crate) fn sender(self) -> Eid {
        Eid(self.0 as u32 >> 4)
    }

    #[inline(always)]
    pub(crate) fn mid(self) -> Mid {
        Mid((self.0 >> 32) as u32)
    }
}

/// A private copy of a slot.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) header: Header,
    pub(crate) word: u64,
}

/// What one push carries.
#[derive(Clone, Copy)]
pub(crate) struct Load<'a> {
    pub(crate) first: Slot,
    /// The first slot's inline payload, of up to two cache lines.
    pub(crate) inline: &'a [u8],
    /// The further messages of a batch.
    pub(crate) rest: &'a [(Mid, u64)],
}

impl<'a> Load<'a> {
    #[inline(always)]
    pub(crate) fn messages(first: Slot, rest: &'a [(Mid, u64)]) -> Self {
        Load { first, inline: &[], rest }
    }

    #[inline(always)]
    pub(crate) fn with_inline(first: Slot, inline: &'a [u8]) -> Self {
        Load { first, inline, rest: &[] }
    }
}

impl From<[u64; 2]> for Slot {
    #[inline(always)]
    fn from([header, word]: [u64; 2]) -> Self {
        Slot { header: Header(header), word }
    }
}

/// A queue's head or tail: a count (32 bits, wrapping), a slot among all segments (30), a lease bit that
/// only the tail uses, and a flag.
///
/// The tail counts the slots ever claimed and the head those given back, so their difference is
/// what the domain holds of its quota. The tail's flag marks the end of the queue. The head's flag
/// says that the slot before it was closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cursor(pub(crate) u64);

impl Cursor {
    /// Adding this adds one to the count.
    pub(crate) const COUNT_ONE: u64 = 1 << 32;

    #[inline(always)]
    pub(crate) fn count(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub(crate) fn slot(self) -> u32 {
        self.0 as u32 >> 2
    }

    #[inline(always)]
    pub(crate) fn flag(self) -> bool {
        self.0 & 1 != 0
    }

    #[inline(always)]
    pub(crate) fn with_flag(self, flag: bool) -> Self {
        Cursor(self.0 & !1 | u64::from(flag))
    }

    pub(crate) fn is_leased(self) -> bool {
        self.0 & 2 != 0
    }

    pub(crate) fn with_lease(self, leased: bool) -> Self {
        Cursor(self.0 & !2 | u64::from(leased) << 1)
    }

    pub(crate) fn with_slot(self, slot: u32) -> Self {
        Cursor(self.0 & !0xffff_fffc | u64::from(slot << 2))
    }

    /// Moves `slots` on within the segment, and adds `counted` to the count.
    #[inline(always)]
    pub(crate) fn advance(self, slots: u32, counted: u32) -> Self {
        Cursor(self.0.wrapping_add(u64::from(counted) << 32 | u64::from(slots << 2)))
    }
}
