//! Channels between enclaves that the host can neither read nor forge.
//!
//! Each side shows the other an SGX report that is bound to a Noise handshake, and checks the
//! other's against a [`Policy`]. Messages then travel under AES-256-GCM, in strict order.
//!
//! ```
//! use fastsgx_trusted::channel::{Channel, Policy, Port};
//! use fastsgx_trusted::{Eid, Error, Worker};
//!
//! const ECHO: Port = Port(7);
//!
//! fn policy() -> Policy {
//!     // Product 1 of whoever signed this enclave, from version 2 on.
//!     Policy::new().own_signer(1, 2)
//! #   .allow_insecure_native()
//! }
//!
//! fn listener(worker: &mut Worker) -> Result<(), Error> {
//!     let mut channel = Channel::accept(worker, ECHO, &policy())?;
//!     let message = channel.recv(worker)?.to_vec();
//!     channel.send(worker, &message)
//! }
//!
//! fn caller(worker: &mut Worker) -> Result<(), Error> {
//!     let mut channel = Channel::connect(worker, Eid(1), ECHO, &policy())?;
//!     channel.send(worker, b"for your eyes only")?;
//!     assert_eq!(channel.recv(worker)?, b"for your eyes only");
//!     Ok(())
//! }
//! # use fastsgx_untrusted::{initialize, Enclave};
//! # let (runtime, _) = initialize([Enclave::native(listener), Enclave::native(caller)])?;
//! # runtime.new_worker(Eid(1))?;
//! # runtime.new_worker(Eid(2))?.join()?;
//! # Ok::<(), fastsgx_untrusted::HostError>(())
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | exchange messages with one enclave | [`Channel`] |
//! | send more than fits the heap | [`Channel::send_stream`] |
//! | make typed calls, with the feature `service` | `Channel::call` and `Server` |
//! | send to many at once | [`Group`] and [`Member`] |
//! | carry a channel over something else than the queues | [`Transport`], or [`Session`] and [`SessionTable`] for an event loop |

// The layers, lowest first: `protocol`, `transport`, `link` and `calls`.
#[cfg(feature = "service")]
mod calls;
mod link;
pub(crate) mod protocol;
mod transport;

#[cfg(feature = "service")]
pub use calls::server::Server;
pub use link::group::{Departure, Group, Member, MemberId};
pub use link::stream::{StreamReader, StreamWriter};
pub use link::Channel;
pub use protocol::{Opened, Session, SessionId, SessionTable};
pub use transport::queues::Port;
pub use transport::Transport;

pub use crate::report::{own_identity, Policy};
