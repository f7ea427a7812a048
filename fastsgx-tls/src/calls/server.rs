//! Serving typed calls.

use fastsgx_trusted::service::__private::{DeferredCall, SealedCall, SealedRequest};
use fastsgx_trusted::service::Dispatcher;
use fastsgx_trusted::{Eid, Error, Mid, Worker};

use super::frame::{reply, Frame, MAX_OPEN_CALLS, PROTOCOL};
use crate::count::{Count, Counted};
use crate::server::{Connection, Protocol, Sender, Server};

impl Server {
    /// Serves the typed calls of [`Client`](crate::Client)s and [`EnclaveClient`](crate::EnclaveClient)s,
    /// and fails as [`serve`](Self::serve) does.
    ///
    /// A connection's calls run in order, and a `Responder` may answer one later, from any worker.
    /// `Context::caller_identity` is the client's if the server
    /// [requires attestation](Self::require_attestation), and else anyone can call.
    pub fn serve_calls(self, worker: &mut Worker, services: impl Dispatcher) -> Result<(), Error> {
        self.alpn(&[PROTOCOL]).serve(worker, Calls(services))
    }
}

struct Calls<D>(D);

impl<D: Dispatcher> Protocol for Calls<D> {
    /// The calls that wait for their `Responder`.
    type State = Count;

    fn receive(
        &mut self,
        worker: &mut Worker,
        connection: &mut Connection<'_>,
        open: &mut Count,
        input: &[u8],
    ) -> usize {
        let frame = match Frame::read(input) {
            Ok(None) => return 0,
            Ok(Some(frame)) if open.get() < MAX_OPEN_CALLS => frame,
            _ => {
                connection.close();
                return 0;
            }
        };
        let identity = connection.client().map(|client| client.identity);
        let mut call = Running { connection, open, number: Some(frame.number) };
        let request = SealedRequest {
            from: Eid::HOST,
            identity: identity.as_ref(),
            mid: Mid(frame.label),
            bytes: frame.bytes,
            call: &mut call,
        };
        let outcome = self.0.__dispatch_sealed(worker, request);
        call.reply(Err(outcome.err().unwrap_or(Error::Unanswered)));
        frame.encoded_len()
    }
}

/// A call whose method runs.
struct Running<'a, 'b> {
    connection: &'a mut Connection<'b>,
    open: &'a Count,
    /// `None` once it has been answered or deferred.
    number: Option<u32>,
}

impl Running<'_, '_> {
    fn reply(&mut self, outcome: Result<&[u8], Error>) {
        if let Some(number) = self.number.take() {
            self.connection.send(&reply(number, outcome));
        }
    }
}

impl SealedCall for Running<'_, '_> {
    fn answer(&mut self, _: &mut Worker, result: &[u8]) {
        self.reply(Ok(result));
    }

    fn defer(&mut self) -> Box<dyn DeferredCall> {
        let call = self.number.take().map(|number| (number, self.open.add()));
        Box::new(Deferred { sender: self.connection.sender(), call })
    }
}

struct Deferred {
    sender: Sender,
    /// `None` once it has been answered.
    call: Option<(u32, Counted)>,
}

impl Deferred {
    fn reply(&mut self, worker: Option<&mut Worker>, outcome: Result<&[u8], Error>) -> bool {
        // The call stops counting as open before its client can make the next.
        let number = self.call.take().map(|(number, _)| number);
        number.is_some_and(|number| self.sender.queue(worker, reply(number, outcome)))
    }
}

impl DeferredCall for Deferred {
    fn answer(mut self: Box<Self>, worker: &mut Worker, outcome: Result<&[u8], Error>) -> bool {
        self.reply(Some(worker), outcome) && outcome.is_ok()
    }

    fn is_awaited(&self) -> bool {
        self.sender.is_open()
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        self.reply(None, Err(Error::Unanswered));
    }
}
