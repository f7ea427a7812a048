//! POSIX semaphores that an SGX enclave holds: a [`Client`] for processes, and the server.
//!
//! ```
//! use fastsgx_semaphore::{Client, Server};
//!
//! # let folder = tempfile::tempdir()?;
//! # let socket = folder.path().join("socket");
//! let server = Server::native(&socket).start()?;   // usually the program fastsgx-semd
//!
//! let client = Client::connect(&socket)?;
//! let printers = client.open_or_create(b"/printers", 2, 0o600)?;
//! client.wait(printers)?;
//! assert_eq!(client.value(printers)?, 1);
//! client.post(printers)?;
//! client.close(printers)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! An enclave uses the crate `fastsgx-semaphore-trusted` instead, and an unmodified program
//! `libfastsgx_sem.so`.

mod client;
mod futex;
mod hints;
#[cfg(feature = "server")]
mod lineage;
mod pool;
#[cfg(feature = "server")]
mod server;
mod sys;
mod waits;

pub use client::Client;
pub use fastsgx_semaphore_trusted::{
    Handle, Refusal, SemaphoreError, Statistics, MAX_NAME_LEN, MAX_SEMAPHORES, MAX_VALUE,
};
pub use fastsgx_untrusted::{ClientEvent, Credentials, Enclave, Error, HostError, SocketFault};
#[cfg(feature = "server")]
pub use server::{Server, Serving};

/// What `libfastsgx_sem.so` builds on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::futex::{Sleep, Slept};
    pub use crate::sys::{disable_cancellation, restore_cancellation, Undisturbed};
    pub use crate::waits::{Attempt, GRACE};
    pub use fastsgx_untrusted::Inheritance;
}

/// Where `libfastsgx_sem.so` looks for the server, unless `FASTSGX_SEM_SOCKET` names another socket.
pub const DEFAULT_SOCKET: &str = "/run/fastsgx/semaphores";

/// The most groups of a process that count, beside its effective one.
const MAX_GROUPS: usize = 1024;
