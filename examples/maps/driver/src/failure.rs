//! Why a run failed.

use std::fmt;

use fastsgx_untrusted::{Error, HostError, Mid};
use maps_enclave::maps::Key;

/// A wrong answer from a map, or an error from the runtime.
#[derive(Debug)]
pub enum Failure {
    /// A get of this key disagreed with the plain map.
    WrongAnswer(Key),
    /// The map applied more or fewer puts than it was sent.
    PutCount {
        /// The host's count.
        sent: u64,
        /// The enclave's count.
        applied: u64,
    },
    /// The map refused a request.
    Refused,
    /// An answer with this mid was malformed, or fitted no request.
    Unexpected(Mid),
    /// The runtime gave an error.
    Runtime(HostError),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrongAnswer(key) => {
                write!(f, "the get of key {key:#x} disagrees with the plain map")
            }
            Self::PutCount { sent, applied } => {
                write!(f, "{sent} puts were sent, but {applied} were applied")
            }
            Self::Refused => f.write_str("the map is full, or found a request malformed"),
            Self::Unexpected(mid) => write!(f, "an answer with mid {} fits no request", mid.0),
            Self::Runtime(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Failure {}

impl From<HostError> for Failure {
    fn from(error: HostError) -> Self {
        Self::Runtime(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Runtime(error.into())
    }
}
