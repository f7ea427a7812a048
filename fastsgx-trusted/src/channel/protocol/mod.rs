//! The channel protocol as a state machine. It does no I/O, never blocks and knows no `Worker`.

mod attest;
mod close;
mod handshake;
pub(crate) mod noise;
pub(crate) mod record;
mod session;
mod table;
pub(super) mod wire;

pub(super) use session::Input;
pub use session::{Opened, Session};
pub use table::{SessionId, SessionTable};
