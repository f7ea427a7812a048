//! The host side of FastSGX: it creates the shared region, loads enclaves and runs their workers.
//!
//! ```
//! use fastsgx_untrusted::{initialize, Eid, Enclave, Error, HostError, Mid, Worker};
//!
//! const PING: Mid = Mid(0);
//! const PONG: Mid = Mid(1);
//!
//! fn start_routine(worker: &mut Worker) -> Result<(), Error> {
//!     loop {
//!         let ping = worker.recv(None, PING)?;
//!         worker.send(Eid::HOST, PONG, ping.value.wrapping_add(1))?;
//!     }
//! }
//!
//! let (runtime, mut main) = initialize([Enclave::native(start_routine)])?;
//! runtime.new_worker(Eid(1))?;
//! main.send(Eid(1), PING, 41)?;
//! assert_eq!(main.recv(Eid(1), PONG)?.value, 42);
//! runtime.shutdown()?;
//! # Ok::<(), HostError>(())
//! ```

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
compile_error!("FastSGX needs 64-bit little-endian Linux");

mod asynchronous;
mod attach;
mod config;
mod enclave;
mod error;
mod handle;
mod interruptible;
mod managed;
mod platform;
mod pool;
mod registry;
mod runtime;
mod sgx;
mod socket_fault;
mod storage;
mod sys;
mod visitor;
mod worker_exit;
mod worker_id;

pub use asynchronous::AsyncWorker;
pub use attach::{
    attach, attach_enclave, AttachedEnclave, Attachment, ClientEvent, Credentials, Inheritance,
    Listener,
};
pub use config::{Config, Idle};
pub use enclave::Enclave;
pub use error::HostError;
#[cfg(feature = "service")]
pub use fastsgx_common::service;
pub use fastsgx_common::{
    BatchError, Buffer, Call, Counters, Eid, Error, Fault, Flaw, Identity, Invariant, Message, Mid,
    Objection, Payload, Request, SgxIdentity, Worker,
};
#[cfg(feature = "service")]
pub use fastsgx_macros::untrusted_service as service;
pub use handle::WorkerHandle;
pub use interruptible::{Interruptible, Waited};
pub use pool::WorkerPool;
pub use runtime::{Report, Runtime};
pub use sgx::Mode;
pub use socket_fault::SocketFault;
pub use visitor::Visitor;
pub use worker_id::WorkerId;

/// What `cargo-fastsgx`, the switchless libraries and the tests build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::sgx::{check_runtime, find_device, Image, Sdk, SimulatorGuard, DEBUG_BUILDS};
    pub use crate::sys::map_region;
}

/// Starts a runtime with the default [`Config`], and returns it with a [`Worker`] for this thread.
///
/// The enclaves get the eids 1, 2 and so on. None runs until [`Runtime::new_worker`].
///
/// # Errors
///
/// Those of [`Config::initialize`].
pub fn initialize(
    enclaves: impl IntoIterator<Item = Enclave>,
) -> Result<(Runtime, Worker), HostError> {
    Config::default().initialize(enclaves)
}
