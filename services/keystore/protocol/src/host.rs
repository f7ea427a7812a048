//! Between the enclave and its host.
//!
//! Before any client is admitted, the host has the enclave load the store's files, and opens a channel.
//! The enclave's log then goes over that channel, so no client can forge or read it.

use core::fmt;

use fastsgx_trusted::seal::SealError;
use fastsgx_trusted::Mid;
use serde::{Deserialize, Serialize};

use crate::{Handle, Refusal, MIDS};

/// The name of a file to load, tokens first. The reply is a `Result<(), Damage>`.
pub const LOAD: Mid = Mid(MIDS + 2);
/// A frame of the handshake, in both directions.
pub const HANDSHAKE: Mid = Mid(MIDS + 3);
/// Ends the start-up. The reply is the key that signs each [`Opening`](crate::Opening).
pub const READY: Mid = Mid(MIDS + 4);
/// The eid of a client that has left.
pub const LEFT: Mid = Mid(MIDS + 5);
/// To the host: a frame with a [`LogRecord`]. It is a notification, since the host must open every
/// frame, and a call that is given up would not reach it.
pub const LOG: Mid = Mid(MIDS + 6);

/// How the names of the store's files begin.
pub const TOKEN_FILE: &str = "token-";
pub const OBJECT_FILE: &str = "object-";

#[derive(Serialize, Deserialize)]
pub enum LogRecord<'a> {
    Audit(Entry<'a>),
    /// A file could not be written or removed, for this reason.
    Failure(&'a str, &'a str),
}

#[derive(Serialize, Deserialize)]
pub struct Entry<'a> {
    pub client: u32,
    pub action: &'a str,
    /// With its label, if it exists.
    pub object: Option<(Handle, &'a [u8])>,
    pub outcome: Result<(), Refusal>,
}

/// Why a file was not loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Damage {
    /// Reading it failed, with this `errno`.
    Unreadable(i32),
    NotAStoreFile,
    LaterFormat,
    SealedNatively,
    SealedByAnEnclave,
    LaterEnclave,
    DoesNotOpen,
    OtherToken,
    SecondToken,
    Full,
}

impl From<SealError> for Damage {
    fn from(error: SealError) -> Self {
        match error {
            SealError::Io(errno) => Damage::Unreadable(errno),
            SealError::NotSealed | SealError::TooLarge => Damage::NotAStoreFile,
            SealError::LaterFormat | SealError::OtherBinding => Damage::LaterFormat,
            SealError::InsecureNative => Damage::SealedNatively,
            SealError::NeedsEnclave => Damage::SealedByAnEnclave,
            SealError::LaterVersion => Damage::LaterEnclave,
            _ => Damage::DoesNotOpen,
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Damage::Unreadable(errno) => return SealError::Io(errno).fmt(f),
            Damage::NotAStoreFile => "it is damaged, or is no file of a key store",
            Damage::LaterFormat => "it is damaged, or a later release wrote it",
            Damage::SealedNatively => "a native server wrote it, so an enclave does not trust it; import its key again",
            Damage::SealedByAnEnclave => "an enclave sealed it; serve it with --enclave",
            Damage::LaterEnclave => "it is damaged, or was sealed at a later security version of the enclave or the processor",
            Damage::DoesNotOpen => "it is damaged or renamed, or was sealed on another processor or under another signer",
            Damage::OtherToken => "its token is missing, or has been initialized again",
            Damage::SecondToken => "it is of a second token, so the files of two stores are mixed; move one's away",
            Damage::Full => "the store has all the 2,048 objects that it can hold",
        })
    }
}
