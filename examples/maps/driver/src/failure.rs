//! Why a run failed.

use fastsgx_untrusted::{Error, HostError, Mid};
use maps_enclave::maps::Key;

/// A wrong answer from a map, or an error from the runtime.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// A get of this key disagreed with the plain map.
    #[error("the get of key {0:#x} disagrees with the plain map")]
    WrongAnswer(Key),
    /// The map applied more or fewer puts than it was sent.
    #[error("{sent} puts were sent, but {applied} were applied")]
    PutCount {
        /// The host's count.
        sent: u64,
        /// The enclave's count.
        applied: u64,
    },
    /// The map refused a request.
    #[error("the map is full, or found a request malformed")]
    Refused,
    /// An answer with this mid was malformed, or fitted no request.
    #[error("an answer with mid {} fits no request", .0.0)]
    Unexpected(Mid),
    /// The runtime gave an error.
    #[error(transparent)]
    Runtime(#[from] HostError),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Runtime(error.into())
    }
}
