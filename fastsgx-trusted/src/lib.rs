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

mod instance;

pub use fastsgx_common::{
    BatchError, Buffer, Counters, Eid, Error, Invariant, Message, Mid, Worker,
};

/// What `fastsgx-untrusted` and the macros build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::instance::{Entry, Instance, Refusal};
}

/// Names an enclave's start routine, a `fn(&mut Worker) -> Result<(), Error>`.
///
/// Outside an enclave build it only checks the type and exports nothing, so a host can link the
/// same crate and pass the function to `Enclave::native`.
#[macro_export]
macro_rules! enclave_main {
    ($start_routine:path) => {
        const _: fn(&mut $crate::Worker) -> ::core::result::Result<(), $crate::Error> =
            $start_routine;
    };
}
