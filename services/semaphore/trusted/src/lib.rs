//! Semaphores for enclaves, which the enclave of `fastsgx-semd` holds and the host cannot touch.
//!
//! ```
//! use fastsgx_semaphore_trusted::{Binding, Semaphores, SemaphoreError};
//! use fastsgx_trusted::channel::Policy;
//! use fastsgx_trusted::Worker;
//!
//! # const SERVER: [u8; 32] = [0; 32];
//! fn update_the_tree(worker: &mut Worker) -> Result<(), SemaphoreError> {
//!     let mut server = Semaphores::connect(worker, &Policy::new().enclave(SERVER))?;
//!     let lock = server.open_or_create(worker, Binding::Enclave, b"tree", 1)?;
//!     server.wait(worker, lock)?;
//!     // No other instance of this enclave is here now.
//!     server.post(worker, lock)?;
//!     server.disconnect(worker)
//! }
//! ```

#![no_std]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod client;
mod error;
mod types;
#[doc(hidden)]
pub mod wire;

pub use client::Semaphores;
pub use error::{Refusal, SemaphoreError};
pub use types::{Binding, Handle, Statistics, MAX_NAME_LEN, MAX_SEMAPHORES, MAX_VALUE};
