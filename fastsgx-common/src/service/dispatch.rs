//! The callee's side of a typed call.

use core::fmt;

use serde::{Deserialize, Serialize};

use super::codec::{Codec, PREFIX};
use super::decode::{decode, probe, with_private};
use super::encode::{encode, Message};
use super::invocation::bad_request;
use super::responder::{answer, ReplyPath, Responder};
use super::sealed::SealedRequest;
use crate::call::ReplyTo;
use crate::queue::Filter;
use crate::worker::Timeout;
use crate::{Eid, Error, Flaw, Identity, Mid, Request, Worker};

/// Turns requests into calls of a service's methods. The attribute `service` writes one for its
/// trait, and a pair `(a, b)` of them serves both; pairs nest.
pub trait Dispatcher {
    /// Whether `mid` identifies one of its services.
    fn serves(&self, mid: Mid) -> bool;

    /// Serves one request.
    ///
    /// # Errors
    ///
    /// Why the request was refused, or why its result could not be sent. The caller has been told
    /// the same, so this is only for a log: go on serving.
    fn dispatch(&mut self, worker: &mut Worker, request: Request) -> Result<(), Error>;

    /// Serves requests until the worker is stopped.
    ///
    /// It takes every request of the domain, and refuses those for other services. To divide the
    /// services among workers, use [`serve_only`](Self::serve_only) on every one of them.
    ///
    /// # Errors
    ///
    /// The errors of [`Worker::recv_request`]. No request ends it.
    fn serve(&mut self, worker: &mut Worker) -> Result<(), Error> {
        loop {
            match self.serve_one(worker) {
                // This worker has received a message before, but from now on it only serves.
                Err(Error::Backlog { .. }) if worker.stop_reading() => {}
                served => served?,
            }
        }
    }

    /// Like [`serve`](Self::serve) and with the same errors, for the service whose client has this
    /// `MID`. It leaves other requests to the domain's other workers.
    fn serve_only(&mut self, worker: &mut Worker, service: Mid) -> Result<(), Error> {
        loop {
            let request = worker.recv_request(None, service)?;
            // The caller has been told of any error.
            let _ = self.dispatch(worker, request);
        }
    }

    /// Like [`serve`](Self::serve) and with the same errors, for the next request only.
    #[inline(always)]
    fn serve_one(&mut self, worker: &mut Worker) -> Result<(), Error> {
        let serve = |worker: &mut Worker, request| _ = self.dispatch(worker, request);
        worker.take_request(Filter::REQUESTS, Timeout::Never, serve).map(drop)
    }

    /// Like `dispatch`, for a call that came over a channel. The channel sends an error on.
    #[doc(hidden)]
    fn __dispatch_sealed(
        &mut self,
        worker: &mut Worker,
        _: SealedRequest<'_>,
    ) -> Result<(), Error> {
        Err(refuse(worker, None, bad_request(Flaw::UnknownService)))
    }
}

impl<A: Dispatcher, B: Dispatcher> Dispatcher for (A, B) {
    fn serves(&self, mid: Mid) -> bool {
        self.0.serves(mid) || self.1.serves(mid)
    }

    fn dispatch(&mut self, worker: &mut Worker, mut request: Request) -> Result<(), Error> {
        match [self.0.serves(request.mid), self.1.serves(request.mid)] {
            [true, true] => Err(refuse(
                worker,
                Some(&mut request.reply_to),
                bad_request(Flaw::AmbiguousService),
            )),
            [true, false] => self.0.dispatch(worker, request),
            [false, _] => self.1.dispatch(worker, request),
        }
    }

    fn __dispatch_sealed(
        &mut self,
        worker: &mut Worker,
        request: SealedRequest<'_>,
    ) -> Result<(), Error> {
        match [self.0.serves(request.mid), self.1.serves(request.mid)] {
            [true, true] => Err(refuse(worker, None, bad_request(Flaw::AmbiguousService))),
            [true, false] => self.0.__dispatch_sealed(worker, request),
            [false, _] => self.1.__dispatch_sealed(worker, request),
        }
    }
}

/// Where a method runs, and for whom.
#[derive(Debug)]
pub struct Context<'a> {
    worker: &'a mut Worker,
    caller: Eid,
    identity: Option<&'a Identity>,
}

impl Context<'_> {
    /// The worker that runs the method, for calls and messages of its own.
    pub fn worker(&mut self) -> &mut Worker {
        self.worker
    }

    /// The caller's domain, also if another has forwarded the call. The host can forge it.
    pub fn caller_eid(&self) -> Eid {
        self.caller
    }

    /// The caller's verified identity if the call came over a channel, or over TLS from a client that
    /// has attested itself. It is `None` for every other call.
    pub fn caller_identity(&self) -> Option<&Identity> {
        self.identity
    }
}

/// Refuses a request whose method has not run. Every refusal comes through here.
///
/// A request that came over a channel has no `reply_to`: its channel sends the returned error on.
#[cold]
fn refuse(worker: &mut Worker, reply_to: Option<&mut ReplyTo>, error: Error) -> Error {
    worker.count_discarded();
    reply_to.map_or(error, |reply_to| reply_to.fail(error))
}

/// Where a request came from, and where its reply goes.
enum Origin<'a> {
    Plain(&'a mut ReplyTo),
    Sealed(SealedRequest<'a>),
}

impl<'a> Origin<'a> {
    #[inline(always)]
    fn refuse(&mut self, worker: &mut Worker, flaw: Flaw) -> Error {
        let reply_to = match self {
            Origin::Plain(reply_to) => Some(&mut **reply_to),
            Origin::Sealed(_) => None,
        };
        refuse(worker, reply_to, bad_request(flaw))
    }

    #[inline(always)]
    fn context<'b>(&'b self, worker: &'b mut Worker) -> Context<'b> {
        match self {
            Origin::Plain(reply_to) => Context { worker, caller: reply_to.caller, identity: None },
            Origin::Sealed(request) => {
                Context { worker, caller: request.from, identity: request.identity }
            }
        }
    }
}

/// A request for this service, whose method has yet to be found.
pub struct Incoming<'a> {
    worker: &'a mut Worker,
    origin: Origin<'a>,
    codec: Codec,
    prefix: u64,
    arguments: &'a [u8],
}

/// Checks a request's service and length, and gives it to `route`.
#[inline(always)]
pub fn dispatch(
    worker: &mut Worker,
    mut request: Request,
    service: Mid,
    codec: Codec,
    route: impl FnOnce(Incoming<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let reply_to = &mut request.reply_to;
    if request.mid != service {
        return Err(refuse(worker, Some(reply_to), bad_request(Flaw::UnknownService)));
    }
    let outcome = with_private(
        &mut request.payload,
        codec.max_len.saturating_add(PREFIX),
        bad_request,
        #[inline(always)]
        |bytes| {
            let bytes = bytes.map_err(|error| refuse(worker, Some(reply_to), error))?;
            route(Incoming::new(worker, Origin::Plain(reply_to), codec, bytes)?)
        },
    );
    if request.reply_to.is_done() && request.payload.inline().is_ok() {
        // The request owns nothing now, and forgetting it saves a call of its destructor.
        core::mem::forget(request);
    }
    outcome
}

/// Like [`dispatch`], for a call that came over a channel.
#[inline(always)]
pub fn dispatch_sealed(
    worker: &mut Worker,
    SealedRequest { from, identity, mid, bytes, call }: SealedRequest<'_>,
    service: Mid,
    codec: Codec,
    route: impl FnOnce(Incoming<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    if mid != service {
        return Err(refuse(worker, None, bad_request(Flaw::UnknownService)));
    } else if bytes.len() > codec.max_len.saturating_add(PREFIX) {
        return Err(refuse(worker, None, bad_request(Flaw::Oversized)));
    }
    // Rebuilt to shorten its lifetime to that of `worker`.
    let request = SealedRequest { from, identity, mid, bytes, call };
    route(Incoming::new(worker, Origin::Sealed(request), codec, bytes)?)
}

impl<'a> Incoming<'a> {
    #[inline(always)]
    fn new(
        worker: &'a mut Worker,
        mut origin: Origin<'a>,
        codec: Codec,
        bytes: &'a [u8],
    ) -> Result<Self, Error> {
        let Some(prefix) = bytes.get(..PREFIX).and_then(|prefix| prefix.try_into().ok()) else {
            return Err(origin.refuse(worker, Flaw::Malformed));
        };
        let (prefix, arguments) = (u64::from_le_bytes(prefix), &bytes[PREFIX..]);
        Ok(Incoming { worker, origin, codec, prefix, arguments })
    }

    /// The hash of the method's name.
    #[inline(always)]
    pub fn method(&self) -> u32 {
        self.prefix as u32
    }

    /// Tells the caller that there is no such method.
    #[inline]
    pub fn refuse_method(mut self) -> Result<(), Error> {
        Err(self.origin.refuse(self.worker, Flaw::UnknownMethod))
    }

    /// Runs a method that returns its result.
    #[inline(always)]
    pub fn answer<A: Deserialize<'a> + Serialize, R: Serialize>(
        mut self,
        run: impl FnOnce(&mut Context<'_>, A) -> R,
    ) -> Result<(), Error> {
        let arguments = self.decode()?;
        let result = run(&mut self.origin.context(self.worker), arguments);
        match self.origin {
            Origin::Plain(reply_to) => {
                answer(self.worker, reply_to, &result, self.codec, false).map(drop)
            }
            Origin::Sealed(request) => encode(Message::Reply, &result, self.codec, |bytes| {
                bytes.map(|bytes| request.call.answer(self.worker, bytes))
            }),
        }
    }

    /// Runs a method that takes a responder.
    #[inline]
    pub fn hand_over<A: Deserialize<'a> + Serialize, R>(
        mut self,
        run: impl FnOnce(&mut Context<'_>, A, Responder<R>),
    ) -> Result<(), Error> {
        let arguments = self.decode()?;
        let path = match &mut self.origin {
            Origin::Plain(reply_to) => ReplyPath::Plain(reply_to.take()),
            Origin::Sealed(request) => ReplyPath::Sealed(request.call.defer()),
        };
        run(&mut self.origin.context(self.worker), arguments, Responder::new(path, self.codec));
        Ok(())
    }

    #[inline(always)]
    fn decode<A: Deserialize<'a> + Serialize>(&mut self) -> Result<A, Error> {
        let arguments = decode(self.arguments, (self.prefix >> 32) as u32, self.codec, probe::<A>);
        arguments.map_err(|flaw| self.origin.refuse(self.worker, flaw))
    }
}

impl fmt::Debug for Incoming<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").finish_non_exhaustive()
    }
}
