//! Writing a value in postcard's format, on the stack if it is small.

use alloc::vec::Vec;

use postcard::ser_flavors::Size;
use serde::{Serialize, Serializer};

use crate::{Error, Flaw};

/// Room for the bytes of one request or reply.
pub(super) struct Scratch {
    stack: [u8; 128],
    heap: Vec<u8>,
}

impl Scratch {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Scratch { stack: [0; 128], heap: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn encode(
        &mut self,
        value: &impl Serialize,
        max_len: usize,
        blame: fn(Flaw) -> Error,
    ) -> Result<&[u8], Error> {
        match postcard::to_slice(value, &mut self.stack) {
            Ok(bytes) if bytes.len() <= max_len => Ok(bytes),
            _ => encode_long(value, &mut self.heap, max_len, blame),
        }
    }
}

#[inline(never)]
fn encode_long<'a>(
    value: &impl Serialize,
    heap: &'a mut Vec<u8>,
    max_len: usize,
    blame: fn(Flaw) -> Error,
) -> Result<&'a [u8], Error> {
    let unsupported = |_| blame(Flaw::Unsupported);
    let len = postcard::serialize_with_flavor(value, Size::default()).map_err(unsupported)?;
    if len > max_len {
        return Err(blame(Flaw::Oversized));
    }
    heap.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
    heap.resize(len, 0);
    Ok(postcard::to_slice(value, heap).map_err(unsupported)?)
}

/// An argument that serde would otherwise write byte by byte.
#[derive(Clone, Copy, Debug)]
pub struct Bytes<'a>(pub &'a [u8]);

impl Serialize for Bytes<'_> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}
