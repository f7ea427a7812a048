//! The host's side, which no enclave contains. The relay's layers are `socket`, `connection`, `link`,
//! `event_loop` and `relay`, lowest first.

mod connection;
mod dialer;
mod event_loop;
mod link;
mod relay;
mod socket;

pub use dialer::Dialer;
pub use relay::{Relay, RelayHandle};
