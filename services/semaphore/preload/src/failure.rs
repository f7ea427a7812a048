//! Why a call failed: its `errno`, and a line on standard error if POSIX has no code for the cause.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastsgx_semaphore::{HostError, Refusal, SemaphoreError, SocketFault, DEFAULT_SOCKET};

use crate::deferral::uninterrupted;
use crate::glibc::errno;

pub(crate) enum Failure {
    /// What POSIX prescribes.
    Errno(c_int),
    Attach(Box<HostError>),
    Server(SemaphoreError),
    Foreign,
}

impl Failure {
    /// What a refusal means in a call that makes a semaphore.
    pub(crate) fn of_creation(self) -> Self {
        match self {
            Failure::Server(SemaphoreError::Refused(Refusal::Overflow)) => {
                Failure::Errno(libc::EINVAL)
            }
            other => other,
        }
    }

    /// glibc's `sem_destroy` does nothing to a named semaphore, or to one that it has destroyed before.
    pub(crate) fn unless_idle(self) -> Result<(), Self> {
        match self {
            Failure::Server(SemaphoreError::Refused(Refusal::Gone | Refusal::Denied)) => Ok(()),
            other => Err(other),
        }
    }

    /// Its `errno`, and what else there is to say.
    fn explain(self) -> (c_int, Option<String>) {
        let loud = |errno, text: &dyn ToString| (errno, Some(text.to_string()));
        match self {
            Failure::Errno(errno) => (errno, None),
            Failure::Foreign => loud(
                libc::EINVAL,
                &"this is no semaphore, or a process without libfastsgx_sem.so made it",
            ),
            Failure::Attach(error) => match &*error {
                HostError::Socket {
                    fault: SocketFault::NotAdmitted | SocketFault::Untrusted { .. },
                    ..
                } => loud(libc::EACCES, &error),
                HostError::Socket { fault: SocketFault::TooManyClients { .. }, .. } => {
                    loud(libc::ENFILE, &error)
                }
                HostError::Socket { fault: SocketFault::Os(cause), .. }
                    if cause.raw_os_error() == Some(libc::EMFILE) =>
                {
                    loud(libc::EMFILE, &error)
                }
                HostError::TooManyWorkers { .. } => {
                    loud(libc::ENFILE, &SemaphoreError::TooManyThreads)
                }
                HostError::Os { .. } => loud(libc::ENOMEM, &error),
                HostError::Socket { path, .. } if path.as_os_str() == DEFAULT_SOCKET => loud(
                    libc::ECONNREFUSED,
                    &format!("{error}; FASTSGX_SEM_SOCKET can name another"),
                ),
                _ => loud(libc::ECONNREFUSED, &error),
            },
            Failure::Server(error) => match error {
                SemaphoreError::Refused(Refusal::NotFound) => (libc::ENOENT, None),
                SemaphoreError::Refused(Refusal::Exists) => (libc::EEXIST, None),
                SemaphoreError::Refused(Refusal::Denied) => (libc::EACCES, None),
                SemaphoreError::Refused(Refusal::BadName) => (libc::EINVAL, None),
                SemaphoreError::Refused(Refusal::NameTooLong) => (libc::ENAMETOOLONG, None),
                SemaphoreError::Refused(Refusal::Overflow) => (libc::EOVERFLOW, None),
                SemaphoreError::Refused(Refusal::Gone) => loud(libc::EINVAL, &error),
                SemaphoreError::Refused(Refusal::Full) => loud(libc::ENOSPC, &error),
                SemaphoreError::Refused(_) => loud(libc::EPROTO, &error),
                SemaphoreError::TooManyThreads => loud(libc::ENFILE, &error),
                _ => loud(libc::ECONNRESET, &error),
            },
        }
    }

    /// Prints the cause, unless it repeats the last line printed, and returns the `errno`.
    #[cold]
    pub(crate) fn print(self, function: &str) -> c_int {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let (errno, text) = self.explain();
        let Some(text) = text else { return errno };
        let mut hasher = DefaultHasher::new();
        (std::process::id(), &text).hash(&mut hasher);
        if LAST.swap(hasher.finish(), Relaxed) != hasher.finish() {
            let line = format!("libfastsgx_sem: {function}: {text}\n");
            // SAFETY: it reads exactly these bytes.
            unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
        }
        errno
    }
}

/// Runs an operation. It sets `errno` if that fails, and else leaves it as it was.
#[inline]
pub(crate) fn report<T>(function: &str, run: impl FnOnce() -> Result<T, Failure>) -> Option<T> {
    let errno = errno();
    let before = errno.get();
    let outcome = run().map_err(|failure| failure.print(function));
    errno.set(*outcome.as_ref().err().unwrap_or(&before));
    outcome.ok()
}

/// Runs an operation that is no cancellation point, and returns what its C function does.
#[inline]
pub(crate) fn status(function: &str, run: impl FnOnce() -> Result<(), Failure> + Copy) -> c_int {
    uninterrupted(move || report(function, run).map_or(-1, |()| 0))
}
