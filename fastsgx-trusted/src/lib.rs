//! The enclave side of FastSGX.
//!
//! An enclave is one function, its *start routine*. Each worker that the host creates runs it
//! with a [`Worker`] of its own, and stays inside until it returns.
//!
//! ```
//! use fastsgx_trusted::{Eid, Error, Mid, Worker};
//!
//! const PONG: Mid = Mid(1);
//!
//! pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
//!     loop {
//!         let ping = worker.recv(None, None)?;
//!         worker.send(Eid::HOST, PONG, ping.value.wrapping_add(1))?;
//!     }
//! }
//! fastsgx_trusted::enclave_main!(start_routine);
//! ```
//!
//! Messages travel through memory that the host can read and rewrite, so treat every field of one
//! as hostile input.

#![no_std]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod abi;
#[cfg(feature = "channel")]
pub mod channel;
mod instance;
mod macros;
mod mutex;
#[cfg(feature = "report")]
pub mod report;
#[cfg(feature = "seal")]
pub mod seal;
#[cfg(any(feature = "channel", feature = "seal"))]
mod secret;
mod sgx;

#[cfg(feature = "service")]
pub use fastsgx_common::service;
pub use fastsgx_common::{
    BatchError, Buffer, Counters, Eid, Error, Fault, Flaw, Invariant, Message, Mid, Objection,
    Worker,
};
#[cfg(feature = "call")]
pub use fastsgx_common::{Call, Payload, Request};
#[cfg(any(feature = "report", feature = "service"))]
pub use fastsgx_common::{Identity, SgxIdentity};
#[cfg(feature = "service")]
pub use fastsgx_macros::trusted_service as service;
pub use mutex::Mutex;

/// Fills `bytes` with secret random bytes: the processor's in an SGX enclave, and else the kernel's.
///
/// # Errors
///
/// [`Fault::Unavailable`].
pub fn fill_random(worker: &Worker, bytes: &mut [u8]) -> Result<(), Error> {
    worker.platform().fill_random(bytes).then_some(()).ok_or(Fault::Unavailable.into())
}

/// The time since some fixed moment, as the host tells it. Each reading leaves the enclave.
pub fn host_time(worker: &Worker) -> core::time::Duration {
    worker.now()
}

/// What `fastsgx-untrusted` and the macros build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::abi::storage;
    pub use crate::abi::{Ecall, Ocall, Outcome, Words, ENDED_WELL, STANDALONE_SYMBOL};
    pub use crate::abi::{LogBuffer, TextKind};
    pub use crate::instance::{Entry, Instance, Refusal};
    #[cfg(feature = "report")]
    pub use crate::report::fields::has_usual_attributes;
    #[cfg(target_arch = "x86_64")]
    pub use crate::sgx::cpuid;
    #[cfg(feature = "log")]
    pub use crate::sgx::output;
    pub use crate::sgx::{bare, edl, serve, standalone, Edge, Main};

    /// The primitives that the published test vectors are run through.
    #[cfg(feature = "channel")]
    pub mod channel {
        pub use noise_protocol::{U8Array, DH};

        pub use crate::channel::protocol::noise::{start, Key, Noise, X25519};
        pub use crate::channel::protocol::record::Direction;
    }
}
