//! What a server does with the plaintext.

use std::fmt;
use std::sync::Arc;

use fastsgx_attest::Verified;
use fastsgx_trusted::Worker;

use super::sender::{Outbox, Sender};
use super::stream::{Output, Stream};
use crate::batch::{Batch, Kind};

/// An application protocol, for [`Server::serve`](crate::Server::serve).
///
/// One worker serves all connections, so a method that blocks delays them all. Hand long work to
/// another worker, with a [`Sender`].
pub trait Protocol {
    /// What it keeps for each connection.
    type State: Default;

    /// Handles the first request in `bytes`, and returns its length. It returns 0 if the request is not
    /// yet whole, and then gets those bytes again when more have come.
    ///
    /// Take one request at a time. The server can then let other connections go first, and wait for a
    /// client that does not read its answers.
    fn receive(
        &mut self,
        worker: &mut Worker,
        connection: &mut Connection<'_>,
        state: &mut Self::State,
        bytes: &[u8],
    ) -> usize;

    /// Is called once if the client has stopped sending, after its last whole request. By default it
    /// closes the connection. The host can cause this at any time, so it does not show that the client
    /// has sent all that it meant to.
    fn finish(&mut self, connection: &mut Connection<'_>, _state: &mut Self::State) {
        connection.close();
    }
}

/// A connection whose handshake is done.
pub struct Connection<'a> {
    pub(super) stream: &'a mut Stream,
    pub(super) out: &'a mut Batch,
    pub(super) client: Option<&'a Verified>,
    pub(super) outbox: &'a Arc<Outbox>,
    pub(super) life: &'a Arc<()>,
}

impl Connection<'_> {
    /// Returns the client's enclave, if the server [requires](crate::Server::require_attestation) one.
    pub fn client(&self) -> Option<&Verified> {
        self.client
    }

    /// Encrypts `bytes` for the client. It never waits.
    pub fn send(&mut self, bytes: &[u8]) {
        self.stream.advance(self.out, Output::Bytes(bytes));
    }

    /// Ends the connection after what has been sent.
    pub fn close(&mut self) {
        self.stream.advance(self.out, Output::CloseNotify);
        self.stream.is_finished = true;
    }

    /// Returns a handle through which any worker can send later.
    pub fn sender(&self) -> Sender {
        Sender::new(self.stream.id, self.outbox, self.life)
    }
}

impl fmt::Debug for Connection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("client", &self.client).finish_non_exhaustive()
    }
}

/// Hands the plaintext to the relay, for its backend.
pub(crate) struct Proxy;

impl Protocol for Proxy {
    type State = ();

    fn receive(
        &mut self,
        _: &mut Worker,
        it: &mut Connection<'_>,
        _: &mut (),
        bytes: &[u8],
    ) -> usize {
        it.out.push(it.stream.id, Kind::Backend, bytes);
        bytes.len()
    }

    fn finish(&mut self, it: &mut Connection<'_>, _: &mut ()) {
        it.out.push(it.stream.id, Kind::BackendEnd, &[]);
    }
}
