//! The requests and replies in a connection's plaintext.
//!
//! A frame is three little-endian numbers of 4 bytes, and then its bytes: their length, the call's
//! number, and a request's service or a reply's status.

use fastsgx_trusted::Error;

/// The name of this format in ALPN.
pub(super) const PROTOCOL: &str = "fastsgx-calls/1";
/// The most bytes in a request or a reply.
const MAX_LEN: usize = 4 << 20;
/// The most calls of one connection that have no reply yet.
pub(super) const MAX_OPEN_CALLS: usize = 256;

const HEADER_LEN: usize = 12;
/// The status of a reply that holds the method's result. Any other holds an [`Error`].
const RESULT: u32 = 0;
const FAILURE: u32 = 1;

pub(super) struct Frame<'a> {
    pub(super) number: u32,
    /// A request's service, or a reply's status.
    pub(super) label: u32,
    pub(super) bytes: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Reads the first frame of `input`, if that is whole. It fails as soon as the header is there.
    pub(super) fn read(input: &'a [u8]) -> Result<Option<Self>, Error> {
        let ([len, number, label, ..], _) = input.as_chunks() else { return Ok(None) };
        let [len, number, label] = [*len, *number, *label].map(u32::from_le_bytes);
        let bytes = input[HEADER_LEN..].get(..check_len(len as usize)?);
        Ok(bytes.map(|bytes| Frame { number, label, bytes }))
    }

    pub(super) fn encoded_len(&self) -> usize {
        HEADER_LEN + self.bytes.len()
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>, Error> {
        let header = [check_len(self.bytes.len())? as u32, self.number, self.label];
        Ok([header.map(u32::to_le_bytes).as_flattened(), self.bytes].concat())
    }

    /// Returns the result or the error that a reply holds.
    pub(super) fn outcome(&self) -> Result<Vec<u8>, Error> {
        match (self.label, self.bytes.as_chunks()) {
            (RESULT, _) => Ok(self.bytes.into()),
            (_, (&[a, b, c], [])) => {
                Err(Error::from_words([a, b, c].map(u64::from_le_bytes))
                    .unwrap_or(Error::Unanswered))
            }
            _ => Err(Error::Unanswered),
        }
    }
}

/// Encodes a reply. A result that is too long becomes an error.
pub(super) fn reply(number: u32, outcome: Result<&[u8], Error>) -> Vec<u8> {
    outcome.and_then(|bytes| Frame { number, label: RESULT, bytes }.encode()).unwrap_or_else(
        |error| {
            let failure = Frame { number, label: FAILURE, bytes: &error.for_caller().to_bytes() };
            failure.encode().expect("an error is short")
        },
    )
}

fn check_len(len: usize) -> Result<usize, Error> {
    (len <= MAX_LEN).then_some(len).ok_or(Error::too_large(len, MAX_LEN))
}
