//! Reading a value from bytes that the host may have chosen.

use alloc::vec::Vec;

use serde::de::{self, Deserialize, Expected, Unexpected};
use serde::Serialize;

use super::codec::{Codec, Format};
use super::compact;
use super::probe::{Probe, Prober};
use crate::{Buffer, Error, Flaw, Payload};

/// Copies a payload to this domain's own memory, where the host cannot change it, and calls `read` with
/// the copy or with an error. A buffer is freed first.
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
            .inline()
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
    buffer.append_to(&mut heap).map(|()| heap)
}

pub(super) fn probe<T: Serialize>(value: &T, probe: Probe<'_>) -> Result<(), Flaw> {
    match probe {
        Probe::Names(names) => compact::collect_names(value, names),
        #[cfg(feature = "cbor")]
        Probe::Tally(tally) => super::cbor::count(value, tally),
    }
}

/// Reads one value, which must use all of `bytes` and agree with the sender's check word.
#[inline(always)]
pub(super) fn decode<'de, T: Deserialize<'de>>(
    bytes: &'de [u8],
    check: u32,
    codec: Codec,
    prober: Prober<T>,
) -> Result<T, Flaw> {
    match codec.format {
        Format::Compact => compact::read(bytes, check, codec.max_len, prober),
        #[cfg(feature = "cbor")]
        Format::Cbor => super::cbor::read(bytes, check, codec.max_len, prober),
    }
}

impl de::Error for Flaw {
    fn custom<T>(_: T) -> Self {
        Flaw::Malformed
    }

    fn invalid_type(_: Unexpected<'_>, _: &dyn Expected) -> Self {
        Flaw::TypeMismatch
    }

    fn invalid_length(_: usize, _: &dyn Expected) -> Self {
        Flaw::TypeMismatch
    }

    fn unknown_variant(_: &str, _: &[&str]) -> Self {
        Flaw::TypeMismatch
    }

    fn unknown_field(_: &str, _: &[&str]) -> Self {
        Flaw::TypeMismatch
    }

    fn missing_field(_: &str) -> Self {
        Flaw::TypeMismatch
    }
}

impl de::StdError for Flaw {}
