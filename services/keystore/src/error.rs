//! Why a request got no answer.

use std::path::PathBuf;
use std::{fmt, io};

use fastsgx_keystore_protocol::Refusal;
use fastsgx_untrusted::{Error, HostError, SocketFault};

#[derive(Debug)]
pub enum ClientError {
    Refused(Refusal),
    Attach(HostError),
    /// A file beside the socket cannot be read.
    File(PathBuf, io::Error),
    /// Whoever answered does not have the key that the server has published.
    Impostor,
    /// The connection has failed. If the request `was_sent`, it may have been served.
    Lost {
        cause: Error,
        was_sent: bool,
    },
}

impl From<Refusal> for ClientError {
    fn from(refusal: Refusal) -> Self {
        ClientError::Refused(refusal)
    }
}

impl From<HostError> for ClientError {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Runtime(cause) => cause.into(),
            other => ClientError::Attach(other),
        }
    }
}

impl From<Error> for ClientError {
    fn from(cause: Error) -> Self {
        ClientError::Lost { cause, was_sent: false }
    }
}

impl fmt::Display for ClientError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ClientError::Refused(Refusal::Storage(errno)) => {
                write!(f, "the server cannot write to its store: {}", io::Error::from_raw_os_error(*errno))
            }
            ClientError::Refused(refusal) => refusal.fmt(f),
            ClientError::Attach(error @ HostError::Socket { fault: SocketFault::NotAdmitted, .. }) => {
                write!(f, "{error}; start fastsgx-keyd with --admit-user {}", rustix::process::geteuid().as_raw())
            }
            ClientError::Attach(error) => error.fmt(f),
            ClientError::File(path, error) => write!(f, "cannot read {path:?}, which fastsgx-keyd keeps beside its socket: {error}"),
            ClientError::Impostor => f.write_str("the answer is not signed with the key beside the socket, so it is not the server's"),
            ClientError::Lost { cause: Error::PeerGone(_) | Error::Stopped, .. } => f.write_str("the key server has stopped or died"),
            ClientError::Lost { cause: Error::Unanswered, .. } => {
                f.write_str("the key server has dropped the request; it is stopping, is at its limit of threads, or is of another release")
            }
            ClientError::Lost { cause, .. } => write!(f, "the connection to the key server has failed: {cause}"),
        }
    }
}

impl std::error::Error for ClientError {}
