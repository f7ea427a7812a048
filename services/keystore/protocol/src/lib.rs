//! What the key store's clients, its enclave and its host say to each other. It may change in any release.
//!
//! A client's requests are `postcard` in the frames of a channel, and each frame travels as a call.

#![doc(hidden)]
#![allow(missing_docs, missing_debug_implementations)]

pub mod attribute;
pub mod host;
mod key;
mod refusal;
mod request;

pub use attribute::Attributes;
use fastsgx_trusted::{Eid, Mid};
pub use key::{Hash, KeyType, Padding, Secret, Signing, Source, MIN_STORED_RSA_BITS, RSA_BITS};
pub use refusal::Refusal;
pub use request::{
    Answer, Context, Handle, LoginId, OwnerSecret, Request, Role, Sender, TokenInfo, MAX_RANDOM,
    PIN_LEN,
};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

/// The server's enclave.
pub const SERVER: Eid = Eid(1);

/// The mids hold "KEY" and the version of this format.
const MIDS: u32 = 0x4b45_5920;
/// A channel's first frame. The reply is an [`Opening`].
pub const HELLO: Mid = Mid(MIDS);
/// A channel's number and a frame. The reply is a frame.
pub const FRAME: Mid = Mid(MIDS + 1);

/// What the channels are for.
pub const CONTEXT: &[u8] = b"FastSGX key store 1";

/// The longest request and reply, with its frame.
pub const MAX_LEN: usize = 256 << 10;
/// The longest message that Ed25519 signs.
pub const MAX_MESSAGE: usize = 250 << 10;

/// The answer to a channel's first frame.
///
/// A process can verify no report, so the enclave signs both frames with a key that its host has
/// published beside the socket. Another client can then not pass for the server.
#[derive(Serialize, Deserialize)]
pub struct Opening<'a> {
    pub channel: u64,
    pub frame: &'a [u8],
    pub signature: &'a [u8],
}

/// It measures first, so that no copy of a secret is left behind in a buffer that has grown.
pub fn encode(value: &impl Serialize) -> Secret {
    let len = postcard::serialize_with_flavor(value, postcard::ser_flavors::Size::default());
    let mut bytes = Zeroizing::new(vec![0; len.expect("these types have an encoding")]);
    postcard::to_slice(value, &mut bytes).expect("it was measured");
    bytes
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Refusal> {
    postcard::from_bytes(bytes).map_err(|_| Refusal::Malformed)
}
