//! Why an operation failed.

use core::fmt;

use fastsgx_trusted::Error;

/// Why the server refused an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// No semaphore has that name.
    NotFound,
    /// A semaphore has that name already.
    Exists,
    /// The semaphore's mode, owner or binding does not permit it.
    Denied,
    /// The name is empty, or has a slash or a zero byte after its leading slashes.
    BadName,
    /// The name is longer than [`MAX_NAME_LEN`](crate::MAX_NAME_LEN).
    NameTooLong,
    /// The value would exceed [`MAX_VALUE`](crate::MAX_VALUE).
    Overflow,
    /// The handle's semaphore has been closed or destroyed, or was of an earlier server.
    Gone,
    /// The server has as many semaphores, open handles or channels as it can hold.
    Full,
    /// The request or its reply was malformed, or is of another release.
    Malformed,
}

impl Refusal {
    /// Its status word, which no [`Status`](crate::wire::Status) has.
    pub(crate) fn code(self) -> u64 {
        16 + self as u64
    }

    pub(crate) fn from_code(code: u64) -> Self {
        use Refusal::*;
        let all = [NotFound, Exists, Denied, BadName, NameTooLong, Overflow, Gone, Full];
        all.into_iter().find(|&refusal| refusal.code() == code).unwrap_or(Malformed)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Refusal::NotFound => "no semaphore has that name",
            Refusal::Exists => "a semaphore has that name already",
            Refusal::Denied => "the semaphore's mode, owner or binding does not permit that",
            Refusal::BadName => "a name must not be empty, and may have slashes only at its start",
            Refusal::NameTooLong => "a name may have 251 bytes at most",
            Refusal::Overflow => "a semaphore's value may be 2147483647 at most",
            Refusal::Gone => "that semaphore has been closed or destroyed, or the server has restarted",
            Refusal::Full => "the server is at its limit of semaphores, open handles or channels, or this process at its limit of unnamed semaphores; close, unlink or destroy some",
            Refusal::Malformed => "a request or its reply is malformed; build the client and fastsgx-semd from one release",
        })
    }
}

/// Why an operation on a semaphore failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SemaphoreError {
    /// The server refused it, and nothing has changed.
    Refused(Refusal),
    /// The server could not be reached, or the channel to it has failed. The operation may have
    /// taken place.
    Runtime(Error),
    /// The server and its clients have as many threads in operations as it allows.
    TooManyThreads,
}

impl From<Refusal> for SemaphoreError {
    fn from(refusal: Refusal) -> Self {
        SemaphoreError::Refused(refusal)
    }
}

impl From<Error> for SemaphoreError {
    fn from(error: Error) -> Self {
        // The server drops the requests of its waiters only when it ends.
        SemaphoreError::Runtime(if error == Error::Unanswered { Error::Stopped } else { error })
    }
}

impl fmt::Display for SemaphoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SemaphoreError::Refused(refusal) => refusal.fmt(f),
            SemaphoreError::Runtime(Error::PeerGone(_)) => {
                f.write_str("the semaphore server has died")
            }
            SemaphoreError::Runtime(Error::Stopped) => {
                f.write_str("the semaphore server, or this worker, has been stopped")
            }
            SemaphoreError::Runtime(error) => error.fmt(f),
            SemaphoreError::TooManyThreads => f.write_str(
                "too many threads use the semaphore server at once; raise its --max-threads",
            ),
        }
    }
}

#[cfg(feature = "std")]
impl std::error::Error for SemaphoreError {}
