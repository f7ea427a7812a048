//! Typed calls over TLS.

mod caller;
mod client;
mod frame;
mod server;

pub use caller::Call;
pub use client::{Client, EnclaveClient};
