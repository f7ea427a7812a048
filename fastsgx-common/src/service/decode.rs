//! Reading a value from bytes that the host may have chosen.

use alloc::vec::Vec;

use serde::Deserialize;

use super::walk::{Fork, Source, Walk};
use crate::{Error, Flaw, Payload};

/// The memory that a value's collections may take, for each byte of the service's `max_len`. An
/// empty string grows by six.
const GROWTH: usize = 8;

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

/// The bytes of a payload in this domain's own memory, where they cannot change. A long one is
/// copied to `heap`, and its buffer is then no longer needed.
#[inline(always)]
pub(super) fn private<'a>(
    payload: &'a mut Payload,
    heap: &'a mut Vec<u8>,
    max_len: usize,
    blame: fn(Flaw) -> Error,
) -> Result<&'a [u8], Error> {
    if payload.len() > max_len {
        return Err(blame(Flaw::Oversized));
    }
    if payload.short().is_ok() {
        return Ok(payload.short().unwrap_or_default());
    }
    copy(&core::mem::replace(payload, Payload::EMPTY), heap)?;
    Ok(heap)
}

fn copy(payload: &Payload, heap: &mut Vec<u8>) -> Result<(), Error> {
    heap.try_reserve_exact(payload.len()).map_err(|_| Error::OutOfMemory)?;
    heap.resize(payload.len(), 0);
    payload.copy_to(heap).map(drop)
}

/// Reads one value, which must use all of `bytes`.
#[inline(always)]
pub(super) fn decode<'de, T: Deserialize<'de>>(
    bytes: &'de [u8],
    max_len: usize,
) -> Result<T, Flaw> {
    let mut walk = Walk::new(Rest(bytes), max_len.saturating_mul(GROWTH));
    let value = T::deserialize(&mut walk)?;
    walk.source.0.is_empty().then_some(value).ok_or(Flaw::Malformed)
}
