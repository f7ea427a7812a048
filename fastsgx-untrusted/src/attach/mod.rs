//! Other processes as domains: the server's socket, and the clients that attach through it.

mod acceptor;
mod client;
mod connection;
mod handshake;
mod indices;
mod listener;
mod liveness;
mod socket;
mod sys;

pub(crate) use acceptor::Acceptor;
pub use client::{attach, attach_enclave, AttachedEnclave, Attachment, Inheritance};
pub use listener::{ClientEvent, Credentials, Listener};
