//! Between the enclave and its host.
//!
//! Before any client is admitted, the host opens a channel to the enclave. Its notices and the audit
//! log go over that channel, so no client can forge or read them.

use fastsgx_trusted::Mid;
use serde::{Deserialize, Serialize};

use crate::{Handle, OwnerSecret, Refusal, MIDS};

/// A frame of the handshake, in both directions.
pub const HANDSHAKE: Mid = Mid(MIDS + 2);
/// To the enclave: a frame with a [`Notice`].
pub const NOTICE: Mid = Mid(MIDS + 3);
/// To the host: a frame with an [`Entry`]. It is a notification, since the host must open every
/// frame, and a call that is given up would not reach it.
pub const AUDIT: Mid = Mid(MIDS + 4);

#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// Loads the store. The reply is a [`Started`].
    Start(OwnerSecret),
    Attached {
        client: u32,
        process: Process,
    },
    Left {
        client: u32,
    },
}

/// The Ed25519 key that signs each [`Opening`](crate::Opening), or why the store cannot be served.
pub type Started = Result<[u8; 32], String>;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub uid: u32,
}

/// A line of the audit log.
#[derive(Serialize, Deserialize)]
pub struct Entry<'a> {
    pub process: Process,
    pub action: &'a str,
    /// With its label, if it exists.
    pub object: Option<(Handle, &'a [u8])>,
    /// The object that it is a copy of.
    pub original: Option<Handle>,
    pub refusal: Option<Refusal>,
}
