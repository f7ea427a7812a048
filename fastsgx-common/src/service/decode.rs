//! Reading a value from bytes that the host may have chosen.

use alloc::vec::Vec;

use postcard::de_flavors::Slice;
use serde::Deserialize;

use super::walk::{Guide, Walk};
use crate::{Error, Flaw, Payload};

/// The memory that a value's collections may take, for each byte of the service's `max_len`. The
/// smallest `u64` grows by this much.
const GROWTH: usize = 8;

struct Unguided;

impl Guide for Unguided {}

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
    let mut walk = Walk::new(Slice::new(bytes), Unguided, max_len.saturating_mul(GROWTH));
    match (T::deserialize(&mut walk), walk.limit) {
        (_, Some(limit)) => Err(limit),
        (Ok(value), _) if walk.bytes.finalize().is_ok_and(<[u8]>::is_empty) => Ok(value),
        (Err(postcard::Error::WontImplement), _) => Err(Flaw::Unsupported),
        _ => Err(Flaw::Malformed),
    }
}
