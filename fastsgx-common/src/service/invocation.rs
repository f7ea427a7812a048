//! The caller's side of a typed call.

use core::fmt;
use core::marker::PhantomData;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use serde::de::DeserializeOwned;
use serde::Serialize;

use super::decode::{decode, with_private};
use super::encode::encode;
use crate::worker::Patience;
use crate::{Call, Eid, Error, Flaw, Mid, Payload, Worker};

/// The bytes before a request's arguments: the hash of the method's name, and its fingerprint.
pub(super) const PREFIX: usize = 8;

pub(super) fn bad_request(flaw: Flaw) -> Error {
    Error::BadRequest { flaw }
}

pub(super) fn bad_reply(flaw: Flaw) -> Error {
    Error::BadReply { flaw }
}

/// What a client and a dispatcher both know of one method.
#[derive(Debug)]
pub struct Method {
    service: Mid,
    name: u32,
    max_len: usize,
    trace: fn() -> u32,
    /// Zero until it is first needed. Every thread would store the same.
    fingerprint: AtomicU32,
}

impl Method {
    /// `trace` gives its fingerprint.
    pub const fn new(service: Mid, name: u32, max_len: usize, trace: fn() -> u32) -> Self {
        Method { service, name, max_len, trace, fingerprint: AtomicU32::new(0) }
    }

    #[inline(always)]
    pub(super) fn prefix(&self) -> u64 {
        let mut fingerprint = self.fingerprint.load(Relaxed);
        if fingerprint == 0 {
            fingerprint = (self.trace)().max(1);
            self.fingerprint.store(fingerprint, Relaxed);
        }
        u64::from(fingerprint) << 32 | u64::from(self.name)
    }
}

/// A call that a client has described, with the arguments `A` and the result `R`. Nothing is sent
/// until one of its methods is used.
#[must_use = "nothing is sent until `call`, `start` or `notify`"]
pub struct Invocation<A, R> {
    to: Eid,
    method: &'static Method,
    arguments: A,
    result: PhantomData<fn() -> R>,
}

/// Describes a call.
#[inline(always)]
pub fn invocation<A, R>(to: Eid, method: &'static Method, arguments: A) -> Invocation<A, R> {
    Invocation { to, method, arguments, result: PhantomData }
}

impl<A: Serialize, R: DeserializeOwned> Invocation<A, R> {
    /// Makes the call, and waits for the method's result.
    ///
    /// # Errors
    ///
    /// Those of [`Worker::call`], and [`Error::BadRequest`], [`Error::BadReply`] and
    /// [`Error::OutOfMemory`]. An error of the method's own is part of `R`.
    #[inline(always)]
    pub fn call(self, worker: &mut Worker) -> Result<R, Error> {
        let call = self.send(
            #[inline(always)]
            |to, mid, bytes| worker.start(to, mid, bytes, 0, &mut Patience::Endless),
        )?;
        self.pending(call).collect(worker)
    }

    /// Like [`call`](Self::call), but gives the call up with [`Error::TimedOut`] after `timeout`.
    pub fn call_timeout(self, worker: &mut Worker, timeout: Duration) -> Result<R, Error> {
        read(
            self.send(|to, mid, bytes| worker.call_timeout(to, mid, bytes, timeout))?,
            self.method.max_len,
        )
    }

    /// Sends the request, and leaves its result to be collected later.
    ///
    /// # Errors
    ///
    /// Those of [`Worker::start_call`], and [`Error::BadRequest`].
    #[inline(always)]
    pub fn start(self, worker: &mut Worker) -> Result<Pending<R>, Error> {
        self.send(
            #[inline(always)]
            |to, mid, bytes| worker.start_call(to, mid, bytes),
        )
        .map(|call| self.pending(call))
    }

    /// Like [`start`](Self::start), but gives [`Error::Full`] instead of waiting.
    pub fn try_start(&self, worker: &mut Worker) -> Result<Pending<R>, Error> {
        self.send(|to, mid, bytes| worker.try_start_call(to, mid, bytes))
            .map(|call| self.pending(call))
    }

    /// Sends the request, and asks for no reply. The caller never learns what became of it.
    ///
    /// # Errors
    ///
    /// Those of [`Worker::notify`], and [`Error::BadRequest`].
    pub fn notify(self, worker: &mut Worker) -> Result<(), Error> {
        self.send(|to, mid, bytes| worker.notify(to, mid, bytes))
    }

    /// Like [`notify`](Self::notify), but gives [`Error::Full`] instead of waiting.
    pub fn try_notify(&self, worker: &mut Worker) -> Result<(), Error> {
        self.send(|to, mid, bytes| worker.try_notify(to, mid, bytes))
    }

    #[inline(always)]
    fn pending(&self, call: Call) -> Pending<R> {
        Pending { call, max_len: self.method.max_len, result: PhantomData }
    }

    /// Gives `send` the request's destination, identifier and bytes.
    #[doc(hidden)]
    #[inline(always)]
    pub fn send<T>(
        &self,
        send: impl FnOnce(Eid, Mid, &[u8]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let request = (self.method.prefix(), &self.arguments);
        let max_len = self.method.max_len.saturating_add(PREFIX);
        encode(
            &request,
            max_len,
            bad_request,
            #[inline(always)]
            |bytes| send(self.to, self.method.service, bytes?),
        )
    }

    /// What reads the reply to this call.
    #[doc(hidden)]
    pub fn reader(&self) -> impl FnOnce(Payload) -> Result<R, Error> + Send {
        let max_len = self.method.max_len;
        move |reply| read(reply, max_len)
    }
}

#[inline(always)]
fn read<R: DeserializeOwned>(mut reply: Payload, max_len: usize) -> Result<R, Error> {
    with_private(
        &mut reply,
        max_len,
        bad_reply,
        #[inline(always)]
        |bytes| decode(bytes?, max_len).map_err(bad_reply),
    )
}

/// A typed call that was started. Dropping it gives the call up, as with a [`Call`].
#[must_use = "dropping a call discards its result"]
pub struct Pending<R> {
    call: Call,
    max_len: usize,
    result: PhantomData<fn() -> R>,
}

impl<R: DeserializeOwned> Pending<R> {
    /// Whether [`collect`](Self::collect) would return at once, with the result or with an error.
    pub fn is_ready(&self) -> bool {
        self.call.is_ready()
    }

    /// Waits for the method's result.
    ///
    /// # Errors
    ///
    /// Those of [`Invocation::call`].
    #[inline(always)]
    pub fn collect(self, worker: &mut Worker) -> Result<R, Error> {
        let max_len = self.max_len;
        worker.finish(
            self.call,
            Patience::Endless,
            #[inline(always)]
            move |reply| read(reply, max_len),
        )
    }

    /// Like [`collect`](Self::collect), but gives the call up with [`Error::TimedOut`] after
    /// `timeout`.
    pub fn collect_timeout(self, worker: &mut Worker, timeout: Duration) -> Result<R, Error> {
        read(worker.collect_timeout(self.call, timeout)?, self.max_len)
    }
}

/// Leaves out the arguments.
impl<A, R> fmt::Debug for Invocation<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invocation").field("to", &self.to).finish_non_exhaustive()
    }
}

impl<R> fmt::Debug for Pending<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pending").field(&self.call).finish()
    }
}
