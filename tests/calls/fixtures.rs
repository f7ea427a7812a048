//! Fixtures that the modules of this test share.

use std::fmt::Debug;
use std::time::Duration;

pub use fastsgx_untrusted::{Call, Flaw, Payload, Request};
pub use test_enclave::requests::{body, reversed, route};
pub use test_enclave::services::*;
pub use test_support::*;

/// Long enough for something that must not happen to show.
pub const A_WHILE: Duration = Duration::from_millis(30);

/// A length that travels inline, and one that needs a buffer.
pub const LENS: [usize; 2] = [8, PAGE];

/// Starts an enclave that serves the services.
pub fn services() -> Rig {
    running::<1>(config(), Op::Dispatch).0
}

pub fn bytes(reply: Result<Payload, Error>) -> Result<Vec<u8>, Error> {
    reply.map(|payload| payload.to_vec())
}

#[track_caller]
pub fn request_flaw(result: Result<impl Debug, Error>) -> Flaw {
    match result {
        Err(Error::BadRequest { flaw, .. }) => flaw,
        other => panic!("the request was not refused: {other:?}"),
    }
}

#[track_caller]
pub fn reply_flaw(result: Result<impl Debug, Error>) -> Flaw {
    match result {
        Err(Error::BadReply { flaw, .. }) => flaw,
        other => panic!("the reply was not refused: {other:?}"),
    }
}
