//! Why a call that loads, spawns or joins failed.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use fastsgx_common::internal::MAX_ENCLAVES;

use crate::{BatchError, Eid, Error, SocketFault, WorkerId};

/// Why a host call failed. `?` turns an [`Error`] into one.
#[derive(Debug)]
#[non_exhaustive]
pub enum HostError {
    /// The call itself failed with an error of the runtime.
    Runtime(Error),
    /// The joined worker's start routine returned an error.
    #[non_exhaustive]
    Returned {
        /// The worker.
        worker: WorkerId,
        /// What it returned.
        error: Error,
    },
    /// The worker panicked.
    #[non_exhaustive]
    Panicked {
        /// The worker.
        worker: WorkerId,
        /// The panic's text, unless the enclave keeps it secret or it had none.
        message: Option<String>,
        /// The calls that led to it, one to a line, if a [signed](crate::Enclave::signed) enclave
        /// ran in debug mode.
        backtrace: Option<String>,
    },
    /// A shutdown or a restart gave up on workers that did not return. They were told to stop, and keep the
    /// region mapped until they do.
    #[non_exhaustive]
    Stuck {
        /// The workers.
        workers: Vec<WorkerId>,
    },
    /// The enclave was [adopted](crate::Enclave::adopt), so only the program can create another
    /// instance of it.
    #[non_exhaustive]
    Adopted {
        /// The enclave.
        eid: Eid,
    },
    /// A setting or an argument is out of range.
    #[non_exhaustive]
    Limit {
        /// The method of [`Config`](crate::Config) or [`Enclave`](crate::Enclave), or the argument.
        name: &'static str,
        /// The value that was asked for.
        value: usize,
        /// The nearest value that is allowed.
        limit: usize,
    },
    /// The runtime has as many workers as [`Config::max_workers`](crate::Config::max_workers)
    /// allows.
    #[non_exhaustive]
    TooManyWorkers {
        /// That limit.
        limit: usize,
    },
    /// An enclave did not accept the region, so no worker started.
    #[non_exhaustive]
    Refused {
        /// The enclave.
        eid: Eid,
        /// The cause, and how to fix it.
        reason: String,
    },
    /// A signed enclave could not be loaded.
    #[non_exhaustive]
    Load {
        /// Its image.
        path: PathBuf,
        /// The SDK's `sgx_status_t`, if it got as far as the SDK.
        status: Option<u32>,
        /// The cause, and how to fix it.
        reason: String,
    },
    /// A worker's ECALL into a signed enclave failed, at entry or later.
    #[non_exhaustive]
    Sgx {
        /// The enclave.
        eid: Eid,
        /// The SDK's `sgx_status_t`.
        status: u32,
        /// The cause, and how to fix it.
        reason: String,
    },
    /// A runtime could not listen on a socket, or a process could not attach through it.
    #[non_exhaustive]
    Socket {
        /// The socket's file.
        path: PathBuf,
        /// What went wrong.
        fault: SocketFault,
    },
    /// The folder of [`Enclave::storage`](crate::Enclave::storage) cannot be used.
    #[non_exhaustive]
    Storage {
        /// The folder.
        path: PathBuf,
        /// The cause. Its kind is [`WouldBlock`](io::ErrorKind::WouldBlock) if another enclave has
        /// the folder.
        source: io::Error,
    },
    /// The operating system refused a resource.
    #[non_exhaustive]
    Os {
        /// What the runtime tried to do.
        action: &'static str,
        /// The system's error.
        source: io::Error,
    },
}

impl SocketFault {
    pub(crate) fn at(self, path: &Path) -> HostError {
        HostError::Socket { path: path.into(), fault: self }
    }
}

impl HostError {
    /// Returns [`HostError::Os`], for a library that attaches on its caller's behalf.
    pub fn os(action: &'static str, source: io::Error) -> Self {
        HostError::Os { action, source }
    }
}

impl From<Error> for HostError {
    fn from(error: Error) -> Self {
        HostError::Runtime(error)
    }
}

impl From<BatchError> for HostError {
    fn from(batch: BatchError) -> Self {
        HostError::Runtime(batch.error)
    }
}

impl fmt::Display for HostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HostError::Runtime(error) => error.fmt(f),
            HostError::Returned { worker, error } => write!(f, "{worker} ended: {error}"),
            // Quoted and escaped, since the text may hold what a peer sent.
            HostError::Panicked { worker, message: Some(message), backtrace } => {
                write!(f, "{worker} panicked: {message:?}")?;
                backtrace.iter().try_for_each(|calls| write!(f, "\nstack backtrace:\n{calls}"))
            }
            HostError::Panicked { worker, message: None, .. } => write!(f, "{worker} panicked; only the first panic of a debug enclave has a text (try `cargo fastsgx run --debug`, or Enclave::debug)"),
            HostError::Stuck { workers } => {
                let names: Vec<_> = workers.iter().map(ToString::to_string).collect();
                write!(
                    f,
                    "{} did not return within Config::shutdown_timeout; raise that if it was still draining its queue, or make its start routine return once a call fails with Stopped",
                    names.join(" and ")
                )
            }
            HostError::Adopted { eid } => write!(
                f,
                "cannot restart {eid}, because it was adopted; create a new instance, and a new runtime for it"
            ),
            HostError::Limit { name, value, limit } => {
                let bound = if value > limit { "at most" } else { "at least" };
                write!(f, "{value} is out of range for {name}, which allows {bound} {limit}")?;
                match (*name, *value) {
                    ("max_enclaves", 0..=MAX_ENCLAVES) | ("max_clients", 0) => write!(f, "; raise Config::{name}")?,
                    _ => {}
                }
                Ok(())
            }
            HostError::TooManyWorkers { limit } => {
                write!(f, "all {limit} workers are in use; end one, or raise Config::max_workers")
            }
            HostError::Refused { eid, reason } => {
                write!(f, "{eid} refused to start a worker: {reason}")
            }
            HostError::Load { path, reason, .. } => {
                write!(f, "cannot load the enclave {path:?}: {reason}")
            }
            HostError::Sgx { eid, reason, .. } => {
                write!(f, "cannot run a worker in {eid}: {reason}")
            }
            HostError::Socket { path, fault } => write!(f, "cannot use the socket {path:?}: {fault}"),
            HostError::Storage { path, source } => write!(f, "cannot use the folder {path:?} for storage: {source}"),
            HostError::Os { action, source } => write!(f, "cannot {action}: {source}"),
        }
    }
}

impl std::error::Error for HostError {}
