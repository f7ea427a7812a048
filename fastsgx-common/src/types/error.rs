//! Why a call failed.

use core::fmt;

use super::{fault::Fault, flaw::Flaw, ids::Eid};

/// Why a call on a [`Worker`](crate::Worker) or a [`Buffer`](crate::Buffer) failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// With a narrower tag, the compiler moves the first word of a `Result<Message, Error>` in pieces, and
// reading it back whole stalls each receive.
#[repr(u64)]
#[non_exhaustive]
pub enum Error {
    /// The runtime has no such domain.
    NoSuchEnclave(Eid),
    /// The destination's quota of messages or of buffers is used up.
    Full,
    /// The timeout passed.
    TimedOut,
    /// The worker was stopped, or the runtime is shutting down.
    Stopped,
    /// That enclave has failed or been restarted, or its last worker ended with an error. For a call, also: no worker
    /// takes requests there any more, and one has failed, or has ended from serving without being stopped.
    /// That client has left. To a client, [`Eid::HOST`] says that the server has died.
    PeerGone(Eid),
    /// The bytes exceed `Config::max_buffer_len`, or the slice given to
    /// [`copy_to`](crate::Buffer::copy_to).
    #[non_exhaustive]
    TooLarge {
        /// The number of bytes.
        len: usize,
        /// The most that fit.
        limit: usize,
    },
    /// Messages that no receive matches have used up the domain's quota of messages, or a size
    /// class of buffers that a sender needs. Nothing was dropped: a wider receive recovers.
    #[non_exhaustive]
    Backlog {
        /// The number of messages that were passed over.
        passed_over: usize,
    },
    /// The region holds something that no honest domain writes.
    #[non_exhaustive]
    Corrupt {
        /// What was wrong.
        invariant: Invariant,
    },
    /// An error of your own, for a start routine to return.
    App(u32),
    /// The handle was inherited over `fork`, and belongs to the parent.
    Forked,
    /// The domain's heap has no room for a new worker, for the bytes of a typed call or of a reply,
    /// for a message's bytes if they are 64 or fewer, or to keep a message that the filter passed
    /// over. Such a message stays in the queue.
    OutOfMemory,
    /// The callee dropped the request without a reply.
    Unanswered,
    /// The call was served, but the caller's domain had no buffer for its reply, and the callee could
    /// not keep the reply until it had one: its heap was full, or its last worker has ended.
    ReplyLost,
    /// The domain has no reply slot for another call, until a call is collected or dropped.
    #[non_exhaustive]
    TooManyCalls {
        /// The reply slots that it has. Each of its workers may keep 64 of them for its own calls.
        limit: usize,
    },
    /// A call, a request or a channel was given to a worker of another domain, or of another runtime.
    OtherDomain,
    /// The request of a typed call was refused, so its method did not run.
    #[non_exhaustive]
    BadRequest {
        /// What was wrong with it.
        flaw: Flaw,
    },
    /// The reply to a typed call could not be written or read.
    #[non_exhaustive]
    BadReply {
        /// What was wrong with it.
        flaw: Flaw,
    },
    /// A channel failed, or could not do what was asked.
    #[non_exhaustive]
    Channel {
        /// What went wrong.
        fault: Fault,
    },
}

/// The rule that a corrupt region broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Invariant {
    /// The limits at the start of the region are in range, and match its size.
    Layout,
    /// A queue names only segments of its own.
    Segment,
    /// A message, a request or a reply has a known kind and sender.
    Header,
    /// A buffer lies in its pool and is within the length limit.
    Buffer,
    /// A domain holds no more messages than its quota.
    Quota,
    /// An operation ends after a bounded number of steps.
    Progress,
}

impl From<Invariant> for Error {
    fn from(invariant: Invariant) -> Self {
        Error::Corrupt { invariant }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Error::Channel { fault }
    }
}

impl Error {
    #[doc(hidden)]
    pub fn too_large(len: usize, limit: usize) -> Self {
        Error::TooLarge { len, limit }
    }

    /// Encodes the error as words, to cross an enclave's boundary. The first is never zero.
    #[doc(hidden)]
    pub fn to_words(self) -> [u64; 3] {
        match self {
            Error::NoSuchEnclave(eid) => [1, eid.0.into(), 0],
            Error::Full => [2, 0, 0],
            Error::TimedOut => [3, 0, 0],
            Error::Stopped => [4, 0, 0],
            Error::PeerGone(eid) => [5, eid.0.into(), 0],
            Error::TooLarge { len, limit } => [6, len as u64, limit as u64],
            Error::Backlog { passed_over } => [7, passed_over as u64, 0],
            Error::Corrupt { invariant } => [8, invariant as u64, 0],
            Error::App(code) => [9, code.into(), 0],
            Error::Forked => [10, 0, 0],
            Error::OutOfMemory => [11, 0, 0],
            Error::Unanswered => [12, 0, 0],
            Error::TooManyCalls { limit } => [13, limit as u64, 0],
            Error::OtherDomain => [14, 0, 0],
            Error::BadRequest { flaw } => [15, flaw as u64, 0],
            Error::BadReply { flaw } => [16, flaw as u64, 0],
            Error::ReplyLost => [17, 0, 0],
            Error::Channel { fault } => [18, fault.code().into(), 0],
        }
    }

    /// Encodes the error as a reply holds it: those words in little-endian order.
    #[doc(hidden)]
    pub fn to_bytes(self) -> [u8; 24] {
        let words = self.to_words().map(u64::to_le_bytes);
        core::array::from_fn(|at| words[at / 8][at % 8])
    }

    /// Returns the error to give a caller whose callee has met this one. Two errors are about the
    /// callee's own worker, and the caller would take them to be about itself.
    #[doc(hidden)]
    pub fn for_caller(self) -> Self {
        match self {
            Error::Stopped | Error::OtherDomain => Error::Unanswered,
            other => other,
        }
    }

    /// Decodes the result of [`to_words`](Self::to_words).
    #[doc(hidden)]
    pub fn from_words([kind, first, second]: [u64; 3]) -> Option<Self> {
        use Invariant::*;
        let invariants = [Layout, Segment, Header, Buffer, Quota, Progress];
        Some(match kind {
            1 => Error::NoSuchEnclave(Eid(first as u32)),
            2 => Error::Full,
            3 => Error::TimedOut,
            4 => Error::Stopped,
            5 => Error::PeerGone(Eid(first as u32)),
            6 => Error::TooLarge { len: first as usize, limit: second as usize },
            7 => Error::Backlog { passed_over: first as usize },
            8 => invariants.into_iter().find(|&invariant| invariant as u64 == first)?.into(),
            9 => Error::App(first as u32),
            10 => Error::Forked,
            11 => Error::OutOfMemory,
            12 => Error::Unanswered,
            13 => Error::TooManyCalls { limit: first as usize },
            14 => Error::OtherDomain,
            15 => Error::BadRequest { flaw: Flaw::from_word(first)? },
            16 => Error::BadReply { flaw: Flaw::from_word(first)? },
            17 => Error::ReplyLost,
            18 => Fault::from_code(first.try_into().ok()?)?.into(),
            _ => return None,
        })
    }
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Invariant::Layout => "its limits are out of range or do not match its size",
            Invariant::Segment => "a queue names a segment that is not its own",
            Invariant::Header => "a message has an unknown kind or sender",
            Invariant::Buffer => "a buffer is too long or outside its pool",
            Invariant::Quota => "a queue holds more than its quota",
            Invariant::Progress => "an operation did not end within its bound",
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::NoSuchEnclave(Eid::HOST) => f.write_str("eid 0 is the host, whose workers come from Runtime::host_worker or Runtime::spawn_host_worker"),
            Error::NoSuchEnclave(Eid(eid)) => {
                write!(f, "no enclave has eid {eid}; eids count from 1, in the order given to initialize")
            }
            Error::Full => f.write_str(
                "the destination is full; let it receive, or raise Config::queue_capacity or Config::buffer_quota",
            ),
            Error::TimedOut => f.write_str("the timeout passed"),
            Error::Stopped => f.write_str("the worker was stopped, or the runtime is shutting down"),
            Error::PeerGone(Eid::HOST) => f.write_str("the host has died, or no longer takes requests"),
            Error::PeerGone(eid) if eid.is_client() => write!(f, "{eid} has left, or no longer takes requests"),
            Error::PeerGone(eid) => write!(f, "{eid} is gone; join its workers to learn why"),
            Error::TooLarge { len, limit } => write!(
                f,
                "{len} bytes exceed the limit of {limit}; raise Config::max_buffer_len to send them, or give copy_to a longer slice"
            ),
            Error::Backlog { passed_over } => write!(
                f,
                "messages that no receive matches ({passed_over} now) use up Config::queue_capacity or Config::buffer_quota; receive with a wider filter"
            ),
            Error::Corrupt { invariant } => write!(f, "the shared region is corrupt: {invariant}"),
            Error::App(code) => write!(f, "application error {code}"),
            Error::Forked => f.write_str("this handle belongs to the parent process; call initialize or attach again after fork"),
            Error::OutOfMemory => f.write_str(
                "the heap is used up; enlarge it, collect long replies sooner, or receive with a wider filter so that fewer messages are passed over",
            ),
            Error::Unanswered => f.write_str("the callee dropped the request without a reply"),
            Error::ReplyLost => f.write_str(
                "the call was served, but its reply found no buffer, and the callee's heap was full or its last worker has ended; collect and drop replies sooner",
            ),
            Error::TooManyCalls { limit } => write!(
                f,
                "all {limit} reply slots are in use; collect or drop some calls, or raise Config::queue_capacity"
            ),
            Error::OtherDomain => f.write_str(
                "this call, request or channel belongs to another domain or runtime; use a worker of its own",
            ),
            Error::BadRequest { flaw } => write!(f, "the request was refused: {flaw}"),
            Error::BadReply { flaw } => write!(f, "the reply was refused: {flaw}"),
            Error::Channel { fault } => write!(f, "the channel failed: {fault}"),
        }
    }
}

/// A batch that was sent only in part. `?` turns it into its [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchError {
    /// How many messages, from the start of the batch, were sent.
    pub sent: usize,
    /// Why the next one was not.
    pub error: Error,
}

impl From<BatchError> for Error {
    fn from(batch: BatchError) -> Self {
        batch.error
    }
}

impl fmt::Display for BatchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the batch ended after {} messages: {}", self.sent, self.error)
    }
}

#[cfg(feature = "std")]
impl std::error::Error for Error {}
#[cfg(feature = "std")]
impl std::error::Error for BatchError {}
