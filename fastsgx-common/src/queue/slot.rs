//! The words that a queue is made of.

use crate::{Eid, Mid};

/// What a slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Its sender stalled, and a receiver gave up on it.
    Closed = 1,
    /// A message whose second word names a buffer.
    Buffer = 2,
    /// It ended a lease, and never counted against the quota.
    Revoked = 3,
    /// A message whose second word is its value.
    Word = 4,
    /// Like `Word`, but published by the first slot of its batch, and void if that was closed.
    Follower = 5,
    /// A request, whose second word is a ticket and whose body is in the slot's annex.
    Request = 8,
    /// A frame for the inbox that its mid names. Its second word names a buffer.
    Frame = 12,
    /// Like `Frame`, for the port that its mid names.
    Knock = 13,
    /// Like `Frame`, with its bytes in the slot's two annexes. Its second word holds the inbox to
    /// reply to (32 bits) and their number (32).
    ShortFrame = 14,
}

/// A slot's first word: mid (32 bits), sender (28) and kind (4). Zero until it is published.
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

    /// The sender, if this is a `Word` or a `Follower`. Any other kind gives 2^28 or more, so one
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

/// What one push carries: a message, a request, a frame, or the messages of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Load<'a> {
    pub(crate) first: Slot,
    /// The bytes for the first slot's annexes.
    pub(crate) annex: &'a [u8],
    pub(crate) rest: &'a [(Mid, u64)],
}

impl<'a> Load<'a> {
    #[inline(always)]
    pub(crate) fn messages(first: Slot, rest: &'a [(Mid, u64)]) -> Self {
        Load { first, annex: &[], rest }
    }

    #[inline(always)]
    pub(crate) fn request(first: Slot, annex: &'a [u8]) -> Self {
        Load { first, annex, rest: &[] }
    }
}

impl From<[u64; 2]> for Slot {
    #[inline(always)]
    fn from([header, word]: [u64; 2]) -> Self {
        Slot { header: Header(header), word }
    }
}

/// A queue's head or tail: a count (32 bits, wrapping), a slot of the pool (30), a lease bit that
/// only the tail uses, and a flag.
///
/// The tail counts the slots ever claimed and the head those given back, so their difference is
/// what the domain holds of its quota. The tail's flag marks the end of the queue. The head's says
/// that the slot before it was closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cursor(pub(crate) u64);

impl Cursor {
    /// What adds one to the count.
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
