//! The bytes of a request or of a reply.

use alloc::vec::Vec;
use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use super::cache::Calls;
use super::reply_slot::{reserved_len, CallId, ERROR_TAG};
use crate::domain::Buffer;
use crate::memory::{read_inline, AtomicU64, Inline, INLINE_LEN};
use crate::queue::BUFFER_TAG;
use crate::types::{Eid, Error, Invariant};

/// The bytes of a request or of a reply. The host can read and forge them.
///
/// Up to 64 are held in place. More usually stay in shared memory, as in a [`Buffer`]: two copies may then
/// differ, and they count against their domain's quota until this is dropped.
pub struct Payload {
    /// Only the first `len` count.
    inline: Inline,
    len: usize,
    buffer: Option<Buffer>,
}

impl Payload {
    /// Checks and reads the reply that has ended the call `id`.
    pub(super) fn read_reply(calls: &Calls, id: CallId) -> Result<Self, Error> {
        let (tag, words) = calls.slot(id).reply(&calls.region.memory);
        if tag == ERROR_TAG {
            let error = Error::from_words(core::array::from_fn(|at| words[at].load(Relaxed)));
            // Only a channel can vouch for its faults.
            let error = error.filter(|error| !matches!(error, Error::Channel { .. }));
            return Err(error.unwrap_or(Invariant::Header.into()));
        }
        if let Some(len) = reserved_len((tag, words)) {
            let writer = Eid(words[1].load(Relaxed) as u32);
            return calls.take_reserved(id, len, writer).map(Payload::long);
        }
        Payload::read(calls, tag, words)
    }

    fn long(buffer: Buffer) -> Self {
        Payload { inline: Inline([0; INLINE_LEN]), len: 0, buffer: Some(buffer) }
    }

    /// Checks and reads the inline bytes that go with a tag, or the buffer that they name.
    pub(super) fn read(calls: &Calls, tag: u64, words: &[AtomicU64]) -> Result<Self, Error> {
        match tag as usize {
            len @ 0..=INLINE_LEN => Ok(Payload::new(read_inline(words, len), len)),
            _ if tag == BUFFER_TAG => {
                let writer = Eid(words[1].load(Relaxed) as u32);
                let (_, buffer) = calls.pools.open(words[0].load(Relaxed), writer)?;
                Ok(Payload::long(Buffer::pooled(buffer)))
            }
            _ => Err(Invariant::Header.into()),
        }
    }

    #[inline(always)]
    pub(crate) fn new(inline: Inline, len: usize) -> Self {
        Payload { inline, len, buffer: None }
    }

    /// Returns the bytes if they are held in place, or else their buffer.
    #[inline(always)]
    pub(crate) fn inline(&self) -> Result<&[u8], &Buffer> {
        self.buffer.as_ref().map_or(Ok(&self.inline.0[..self.len.min(INLINE_LEN)]), Err)
    }

    /// Takes its buffer, if it has one, and leaves it empty.
    #[cfg(feature = "service")]
    #[inline(always)]
    pub(crate) fn take_buffer(&mut self) -> Option<Buffer> {
        self.buffer.take()
    }

    /// Returns the number of bytes, which is at most 64 or `Config::max_buffer_len`.
    #[inline]
    pub fn len(&self) -> usize {
        self.inline().map_or_else(Buffer::len, <[u8]>::len)
    }

    /// Returns whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Copies the bytes to the start of `destination`, and returns their number.
    ///
    /// # Errors
    ///
    /// Those of [`Buffer::copy_to`].
    #[inline]
    pub fn copy_to(&self, destination: &mut [u8]) -> Result<usize, Error> {
        let (len, limit) = (self.len(), destination.len());
        let destination = destination.get_mut(..len).ok_or(Error::TooLarge { len, limit })?;
        match self.inline() {
            Ok(bytes) => destination.copy_from_slice(bytes),
            Err(buffer) => return buffer.copy_to(destination),
        }
        Ok(len)
    }

    /// Copies the bytes to the heap, as [`Buffer::to_vec`] does.
    pub fn to_vec(&self) -> Vec<u8> {
        self.inline().map_or_else(Buffer::to_vec, <[u8]>::to_vec)
    }
}

/// Leaves out the bytes.
impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payload").field("len", &self.len()).finish_non_exhaustive()
    }
}
