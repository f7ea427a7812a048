//! The enclave's side of a TLS server. The layers are `stream`, `sender`, `protocol`, `sessions` and
//! `serve`, lowest first.

mod protocol;
mod sender;
mod serve;
mod sessions;
mod stream;

#[cfg(feature = "host")]
pub(crate) use protocol::Proxy;
pub use protocol::{Connection, Protocol};
pub use sender::Sender;
pub use serve::Server;
#[cfg(feature = "host")]
pub(crate) use sessions::Sessions;
