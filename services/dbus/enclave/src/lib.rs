//! The enclave side of attested, encrypted channels over D-Bus. It holds every session and key;
//! the crate `fastsgx-dbus` carries its frames.
//!
//! ```
//! use fastsgx_dbus_enclave::{serve, Endpoint, TrustHost};
//! use fastsgx_trusted::channel::Policy;
//! use fastsgx_trusted::{Error, Worker};
//!
//! pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
//!     serve(worker, || Endpoint::new(Policy::new().own_signer(7, 1), TrustHost))
//! }
//! fastsgx_trusted::enclave_main!(start_routine);
//! ```
//!
//! With [`TrustHost`], the host reads and writes every message in this enclave's name. To keep
//! plaintext inside, implement [`Gate`].

#![no_std]

extern crate alloc;

mod endpoint;
mod gate;
mod link;
#[doc(hidden)]
pub mod wire;

pub use endpoint::{serve, Endpoint};
pub use gate::{Body, Gate, Inbound, Kind, Message, Outbound, TrustHost};
