//! Why a call failed.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fastsgx_untrusted::{Fault, HostError};

use crate::Body;

/// Why a call failed. Only [`Method`](Self::Method) is known to come from the peer's enclave:
/// whoever controls the bus can cause the others.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The peer answered the call with an error. The channel goes on.
    #[non_exhaustive]
    Method {
        /// The error's name.
        name: String,
        /// Its arguments, of which the first is usually a text.
        body: Body,
    },
    /// The bus cannot be reached.
    #[non_exhaustive]
    NoBus {
        /// The address that was given, or `None` for the session bus.
        address: Option<String>,
        /// What went wrong.
        source: zbus::Error,
    },
    /// The connection to the bus has ended.
    Disconnected,
    /// The bus refused a request to itself.
    #[non_exhaustive]
    Denied {
        /// The name of its error.
        name: String,
        /// Its text.
        text: String,
    },
    /// A name or a body is invalid, or a body is of another type.
    Zbus(zbus::Error),
    /// Another connection owns this name.
    NameTaken(String),
    /// No connection owns this name.
    NoSuchPeer(String),
    /// The owner of a name has no channels, or did not answer the handshake in time.
    #[non_exhaustive]
    NotAPeer {
        /// The name.
        name: String,
        /// What it answered, if anything.
        answer: Option<String>,
    },
    /// The connection of this unique name has left the bus, which ended the channel.
    PeerLeft(String),
    /// The handshake failed or the channel has ended, except that it outlives [`Fault::Reset`].
    Channel(Fault),
    /// The bus or the peer's host did not pass a message on, which ended the channel. It gave this reason.
    Aborted(String),
    /// No answer came within this time. The channel goes on.
    TimedOut(Duration),
    /// The peer's host dropped the call without a reply. The channel goes on.
    Unanswered,
    /// The gate of this connection's own enclave stopped the message, or its reply.
    Withheld,
    /// The call can no longer be answered: its channel was reset, or has had 4,096 more unanswered calls.
    NotAwaited,
    /// A body is longer than [`Builder::max_body_len`](crate::Builder::max_body_len).
    #[non_exhaustive]
    TooLarge {
        /// Its length.
        len: usize,
        /// That limit.
        limit: usize,
    },
    /// A message came while [`Builder::max_unreceived`](crate::Builder::max_unreceived) bytes waited,
    /// which ended its channel.
    Overrun,
    /// A body holds a file descriptor.
    FileDescriptor,
    /// The enclave has this many channels, and allows no more.
    TooManyChannels(u64),
    /// The enclave could not be loaded or has failed, which ends the connection. If only its heap
    /// is too small for a message, that ends the message's channel.
    Enclave(Arc<HostError>),
    /// The enclave does not run this release's `fastsgx_dbus_enclave::serve`.
    NoEndpoint,
}

impl From<zbus::Error> for Error {
    fn from(error: zbus::Error) -> Self {
        Error::Zbus(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Error::Channel(fault)
    }
}

impl From<HostError> for Error {
    fn from(error: HostError) -> Self {
        Error::Enclave(Arc::new(error))
    }
}

impl From<fastsgx_untrusted::Error> for Error {
    fn from(error: fastsgx_untrusted::Error) -> Self {
        HostError::Runtime(error).into()
    }
}

// Text from a peer is quoted and escaped.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Method { name, body } => {
                write!(f, "the peer answered with {}", name.escape_debug())?;
                body.first_text().map_or(Ok(()), |text| write!(f, ": {text:?}"))
            }
            Error::NoBus { address: Some(address), source } => write!(f, "cannot reach the bus at {address:?}: {source}"),
            Error::NoBus { address: None, source } => write!(
                f,
                "there is no session bus ({source}); set DBUS_SESSION_BUS_ADDRESS, or put `dbus-run-session --` before the command"
            ),
            Error::Disconnected => f.write_str("the connection to the bus has ended; connect again"),
            Error::Denied { name, text } => write!(f, "the bus answered with {name}: {text:?}"),
            Error::Zbus(error) => error.fmt(f),
            Error::NameTaken(name) => write!(f, "another connection owns the name {name}"),
            Error::NoSuchPeer(name) => write!(f, "nobody on this bus owns the name {name}; start that service first"),
            Error::NotAPeer { name, answer: Some(answer) } => {
                write!(f, "{name} does not speak FastSGX's channel protocol: it answered {answer:?}")
            }
            Error::NotAPeer { name, answer: None } => write!(
                f,
                "{name} did not answer the handshake in time: it is stuck, or does not speak FastSGX's channel protocol"
            ),
            Error::PeerLeft(name) => write!(f, "the peer {name} has left the bus; if it restarts, open a new channel"),
            Error::Channel(fault) => fastsgx_untrusted::Error::from(*fault).fmt(f),
            Error::Aborted(reason) => write!(f, "the channel was aborted: {reason:?}; open a new one"),
            Error::TimedOut(timeout) => write!(f, "no answer within {timeout:?}; if the peer is only slow, raise Builder::timeout"),
            Error::Unanswered => f.write_str("the peer dropped the call without a reply"),
            Error::NotAwaited => f.write_str("the call can no longer be answered: its channel was reset, or has had 4,096 more unanswered calls since"),
            Error::Withheld => f.write_str("the gate of this connection's enclave did not let the message pass"),
            Error::TooLarge { len, limit } => {
                write!(f, "a body of {len} bytes is over the limit of {limit}; raise Builder::max_body_len on both sides")
            }
            Error::Overrun => f.write_str(
                "too many messages waited for Connection::receive; receive them sooner, or raise Builder::max_unreceived",
            ),
            Error::FileDescriptor => f.write_str("a file descriptor cannot be encrypted, so no channel carries one; send the data itself"),
            Error::TooManyChannels(limit) => {
                write!(f, "the enclave's {limit} channels are all in use; close one, or raise Endpoint::max_channels")
            }
            Error::Enclave(error) => write!(f, "the connection's enclave failed: {error}"),
            Error::NoEndpoint => f.write_str(
                "the enclave has no D-Bus endpoint; have its start routine call fastsgx_dbus_enclave::serve, of the host's release",
            ),
        }
    }
}

impl std::error::Error for Error {}
