//! The callee's side of a typed call.

use core::fmt;
use core::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::decode::{decode, with_private};
use super::encode::encode;
use super::invocation::{bad_reply, bad_request, Invocation, Method, PREFIX};
use crate::call::ReplyTo;
use crate::filter::Filter;
use crate::worker::Patience;
use crate::{Eid, Error, Flaw, Mid, Request, Worker};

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
    /// services among workers, call [`dispatch`](Self::dispatch) in a loop that receives by the
    /// client's `MID`, on every one of them.
    ///
    /// # Errors
    ///
    /// Those of [`Worker::recv_request`]. No request ends it.
    fn serve(&mut self, worker: &mut Worker) -> Result<(), Error> {
        loop {
            self.serve_one(worker)?;
        }
    }

    /// Like [`serve`](Self::serve) and with the same errors, for the next request only.
    #[inline(always)]
    fn serve_one(&mut self, worker: &mut Worker) -> Result<(), Error> {
        let serve = |worker: &mut Worker, request| _ = self.dispatch(worker, request);
        worker.take_request(Filter::ANY.of_requests(), Patience::Endless, serve)
    }
}

impl<A: Dispatcher, B: Dispatcher> Dispatcher for (A, B) {
    fn serves(&self, mid: Mid) -> bool {
        self.0.serves(mid) || self.1.serves(mid)
    }

    fn dispatch(&mut self, worker: &mut Worker, mut request: Request) -> Result<(), Error> {
        match [self.0.serves(request.mid), self.1.serves(request.mid)] {
            [true, true] => Err(request.reply_to.fail(bad_request(Flaw::AmbiguousService))),
            [true, false] => self.0.dispatch(worker, request),
            [false, _] => self.1.dispatch(worker, request),
        }
    }
}

/// Where a method runs, and for whom.
#[derive(Debug)]
pub struct Context<'a> {
    worker: &'a mut Worker,
    caller: Eid,
}

impl Context<'_> {
    /// The worker that runs the method, for calls and messages of its own.
    pub fn worker(&mut self) -> &mut Worker {
        self.worker
    }

    /// The caller's domain, also if another has handed the call on. The host can forge it.
    pub fn caller_eid(&self) -> Eid {
        self.caller
    }
}

/// The duty to give a caller an `R`.
///
/// Any worker of the domain can fulfil it, at once or later. If it is dropped, the caller gets
/// [`Error::Unanswered`]. If answering or handing on fails, the caller gets that error.
pub struct Responder<R> {
    reply_to: ReplyTo,
    max_len: usize,
    result: PhantomData<fn(R)>,
}

impl<R: Serialize> Responder<R> {
    /// Gives the caller `result`, and says whether the caller gets it, as [`Worker::reply`] does.
    pub fn reply(mut self, worker: &mut Worker, result: &R) -> bool {
        answer(worker, &mut self.reply_to, result, self.max_len, true).unwrap_or(false)
    }

    /// Has another call answer this one, straight to the caller. Says whether it was sent.
    pub fn forward<A: Serialize>(self, worker: &mut Worker, call: Invocation<A, R>) -> bool
    where
        R: DeserializeOwned,
    {
        let mut reply_to = self.reply_to;
        let sent = call.__send(|to, mid, bytes| worker.hand_on(&mut reply_to, to, mid, bytes));
        sent.map_err(|error| reply_to.fail(error)).is_ok()
    }

    /// Whether the caller still wants the result. It never does after `notify`.
    pub fn is_awaited(&self) -> bool {
        self.reply_to.is_awaited()
    }
}

#[inline(always)]
fn answer(
    worker: &mut Worker,
    reply_to: &mut ReplyTo,
    result: &impl Serialize,
    max_len: usize,
    is_exact: bool,
) -> Result<bool, Error> {
    encode(
        result,
        max_len,
        bad_reply,
        #[inline(always)]
        |bytes| match bytes {
            Ok(bytes) => worker.answer(reply_to, bytes, is_exact),
            Err(error) => Err(reply_to.fail(error)),
        },
    )
}

impl<R> fmt::Debug for Responder<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder").field("caller", &self.reply_to.caller).finish_non_exhaustive()
    }
}

/// A request for this service, whose method has yet to be found.
pub struct Incoming<'a> {
    worker: &'a mut Worker,
    reply_to: &'a mut ReplyTo,
    max_len: usize,
    prefix: u64,
    arguments: &'a [u8],
}

/// Checks a request's service and length, and gives it to `route`.
#[inline(always)]
pub fn dispatch(
    worker: &mut Worker,
    mut request: Request,
    service: Mid,
    max_len: usize,
    route: impl FnOnce(Incoming<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let reply_to = &mut request.reply_to;
    if request.mid != service {
        return Err(reply_to.fail(bad_request(Flaw::UnknownService)));
    }
    let outcome = with_private(
        &mut request.payload,
        max_len.saturating_add(PREFIX),
        bad_request,
        #[inline(always)]
        |bytes| {
            let bytes = bytes.map_err(|error| reply_to.fail(error))?;
            let Some(prefix) = bytes.get(..PREFIX).and_then(|prefix| prefix.try_into().ok()) else {
                return Err(reply_to.fail(bad_request(Flaw::Malformed)));
            };
            route(Incoming {
                worker,
                reply_to,
                max_len,
                prefix: u64::from_le_bytes(prefix),
                arguments: &bytes[PREFIX..],
            })
        },
    );
    if request.reply_to.is_done() && request.payload.short().is_ok() {
        // It owns nothing now, and the compiler would call its drop all the same.
        core::mem::forget(request);
    }
    outcome
}

impl<'a> Incoming<'a> {
    /// The hash of the method's name.
    #[inline(always)]
    pub fn method(&self) -> u32 {
        self.prefix as u32
    }

    /// Tells the caller that there is no such method.
    pub fn refuse_method(self) -> Result<(), Error> {
        Err(self.reply_to.fail(bad_request(Flaw::UnknownMethod)))
    }

    /// Runs a method that returns its result.
    #[inline]
    pub fn answer<A: Deserialize<'a>, R: Serialize>(
        mut self,
        method: &Method,
        run: impl FnOnce(&mut Context<'_>, A) -> R,
    ) -> Result<(), Error> {
        let arguments = self.decode(method)?;
        let result =
            run(&mut Context { worker: self.worker, caller: self.reply_to.caller }, arguments);
        answer(self.worker, self.reply_to, &result, self.max_len, false).map(drop)
    }

    /// Runs a method that takes a responder.
    #[inline]
    pub fn hand_over<A: Deserialize<'a>, R>(
        mut self,
        method: &Method,
        run: impl FnOnce(&mut Context<'_>, A, Responder<R>),
    ) -> Result<(), Error> {
        let arguments = self.decode(method)?;
        let responder = Responder {
            reply_to: self.reply_to.take(),
            max_len: self.max_len,
            result: PhantomData,
        };
        run(
            &mut Context { worker: self.worker, caller: self.reply_to.caller },
            arguments,
            responder,
        );
        Ok(())
    }

    #[inline(always)]
    fn decode<A: Deserialize<'a>>(&mut self, method: &Method) -> Result<A, Error> {
        let is_agreed = self.prefix == method.prefix();
        let arguments =
            if is_agreed { decode(self.arguments, self.max_len) } else { Err(Flaw::TypeMismatch) };
        arguments.map_err(|flaw| self.reply_to.fail(bad_request(flaw)))
    }
}

impl fmt::Debug for Incoming<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").finish_non_exhaustive()
    }
}
