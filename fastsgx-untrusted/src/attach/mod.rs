//! Other processes as domains: the server's socket, and the clients that attach through it.

mod client;
mod doorman;
mod fault;
mod listener;
mod places;
mod presence;
mod socket;
mod sys;
mod welcome;

pub use client::{attach, attach_enclave, AttachedEnclave, Attachment};
pub(crate) use doorman::Doorman;
pub use fault::SocketFault;
pub use listener::{ClientEvent, Credentials, Listener};
