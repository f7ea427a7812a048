//! Reading a value from bytes that the host may have chosen.

use alloc::vec::Vec;

use serde::Deserialize;

use super::walk::{Budget, Fork, Source, Walk};
use crate::{Buffer, Error, Flaw, Payload};

const LEVELS: u32 = 64;
const STACK: usize = 32 << 10;
/// The heap that a value may be charged, for each byte of the service's `max_len` or of 1 KiB. A list of empty
/// strings is charged twelve.
const GROWTH: usize = 16;

/// The bytes that are still to be read.
struct Rest<'de>(&'de [u8]);

impl<'de> Rest<'de> {
    #[inline(always)]
    fn split(&mut self, len: usize) -> Result<&'de [u8], Flaw> {
        let first = self.0.get(..len).ok_or(Flaw::Malformed)?;
        self.0 = &self.0[len..];
        Ok(first)
    }
}

impl<'de> Source<'de> for Rest<'de> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Flaw> {
        self.split(N)?.try_into().map_err(|_| Flaw::Malformed)
    }

    #[inline]
    fn take_string(&mut self) -> Result<&'de [u8], Flaw> {
        let len = self.choose(Fork::Length)?;
        self.split(len as usize)
    }

    #[inline(always)]
    fn choose(&mut self, fork: Fork) -> Result<u32, Flaw> {
        match fork {
            Fork::Flag => self.take().map(|[flag]| flag.into()),
            Fork::Length | Fork::Variant(_) => self.take().map(u32::from_le_bytes),
        }
    }
}

/// Gives `read` the bytes of a payload in this domain's own memory, where they cannot change, or
/// why there are none. A buffer is freed first.
#[inline(always)]
pub(super) fn with_private<T>(
    payload: &mut Payload,
    max_len: usize,
    blame: fn(Flaw) -> Error,
    read: impl FnOnce(Result<&[u8], Error>) -> T,
) -> T {
    let heap;
    read(match payload.take_buffer() {
        None => payload
            .short()
            .ok()
            .filter(|bytes| bytes.len() <= max_len)
            .ok_or_else(|| blame(Flaw::Oversized)),
        Some(buffer) if buffer.len() > max_len => Err(blame(Flaw::Oversized)),
        Some(buffer) => {
            heap = copy(buffer);
            heap.as_deref().map_err(|&error| error)
        }
    })
}

#[inline(never)]
fn copy(buffer: Buffer) -> Result<Vec<u8>, Error> {
    let mut heap = Vec::new();
    heap.try_reserve_exact(buffer.len()).map_err(|_| Error::OutOfMemory)?;
    heap.resize(buffer.len(), 0);
    buffer.copy_to(&mut heap).map(|_| heap)
}

/// Reads one value, which must use all of `bytes`.
#[inline(always)]
pub(super) fn decode<'de, T: Deserialize<'de>>(
    bytes: &'de [u8],
    max_len: usize,
) -> Result<T, Flaw> {
    let mut walk = Walk::new(
        Rest(bytes),
        Budget { levels: LEVELS, heap: max_len.max(1024).saturating_mul(GROWTH), stack: STACK },
    );
    let value = T::deserialize(&mut walk)?;
    walk.source.0.is_empty().then_some(value).ok_or(Flaw::Malformed)
}
