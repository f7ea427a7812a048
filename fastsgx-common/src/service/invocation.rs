//! The caller's side of a typed call.

use core::fmt;
use core::time::Duration;

use serde::de::DeserializeOwned;
use serde::Serialize;

use super::codec::{Codec, Format, CHECK};
use super::decode::{decode, probe, with_private};
use super::encode::{encode, Message};
use super::probe::Prober;
use crate::call::Reader;
use crate::memory::Inline;
use crate::worker::Timeout;
use crate::{Call, Eid, Error, Flaw, Mid, Payload, Worker};

pub(super) fn bad_request(flaw: Flaw) -> Error {
    Error::BadRequest { flaw }
}

fn bad_reply(flaw: Flaw) -> Error {
    Error::BadReply { flaw }
}

/// A call that a client has described, with the arguments `A` and the result `R`. Nothing is sent
/// until one of its methods is used.
#[must_use = "nothing is sent until `call`, `start` or `notify`"]
pub struct Invocation<A, R> {
    to: Eid,
    service: Mid,
    /// The hash of the method's name.
    method: u32,
    arguments: A,
    reader: Typed<R>,
}

/// Describes a call.
#[inline(always)]
pub fn invocation<A, R: Serialize>(
    to: Eid,
    (service, codec): (Mid, Codec),
    method: u32,
    arguments: A,
) -> Invocation<A, R> {
    Invocation { to, service, method, arguments, reader: Typed { codec, prober: probe::<R> } }
}

impl<A: Serialize, R: DeserializeOwned> Invocation<A, R> {
    /// Makes the call, and waits for the method's result.
    ///
    /// # Errors
    ///
    /// The errors of [`Worker::call`], and [`Error::BadRequest`], [`Error::BadReply`] and
    /// [`Error::OutOfMemory`]. An error of the method's own is part of `R`.
    #[inline(always)]
    pub fn call(self, worker: &mut Worker) -> Result<R, Error> {
        let call = self.__send(
            #[inline(always)]
            |to, mid, bytes| worker.start(worker.recipient(to), mid, bytes, 0, &mut Timeout::Never),
        )?;
        self.pending(call).collect(worker)
    }

    /// Like [`call`](Self::call), but gives the call up with [`Error::TimedOut`] after `timeout`.
    pub fn call_timeout(self, worker: &mut Worker, timeout: Duration) -> Result<R, Error> {
        let reply = self.__send(|to, mid, bytes| worker.call_timeout(to, mid, bytes, timeout))?;
        self.reader.read(reply)
    }

    /// Sends the request, and leaves its result to be collected later.
    ///
    /// # Errors
    ///
    /// The errors of [`Worker::start_call`], and [`Error::BadRequest`].
    #[inline(always)]
    pub fn start(self, worker: &mut Worker) -> Result<Pending<R>, Error> {
        self.__send(
            #[inline(always)]
            |to, mid, bytes| worker.start_call(to, mid, bytes),
        )
        .map(|call| self.pending(call))
    }

    /// Like [`start`](Self::start), but fails with [`Error::Full`] instead of waiting.
    pub fn try_start(&self, worker: &mut Worker) -> Result<Pending<R>, Error> {
        self.__send(|to, mid, bytes| worker.try_start_call(to, mid, bytes))
            .map(|call| self.pending(call))
    }

    /// Sends the request, and asks for no reply. The caller never learns what became of it.
    ///
    /// # Errors
    ///
    /// The errors of [`Worker::notify`], and [`Error::BadRequest`].
    pub fn notify(self, worker: &mut Worker) -> Result<(), Error> {
        self.__send(|to, mid, bytes| worker.notify(to, mid, bytes))
    }

    /// Like [`notify`](Self::notify), but fails with [`Error::Full`] instead of waiting.
    pub fn try_notify(&self, worker: &mut Worker) -> Result<(), Error> {
        self.__send(|to, mid, bytes| worker.try_notify(to, mid, bytes))
    }

    #[inline(always)]
    fn pending(&self, call: Call) -> Pending<R> {
        Pending { call, reader: self.reader }
    }

    pub(super) fn format(&self) -> Format {
        self.reader.codec.format
    }

    /// Calls `send` with the request's destination, identifier and bytes.
    #[doc(hidden)]
    #[inline(always)]
    pub fn __send<T>(
        &self,
        send: impl FnOnce(Eid, Mid, &[u8]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        encode(
            Message::Request(self.method),
            &self.arguments,
            self.reader.codec,
            #[inline(always)]
            |bytes| send(self.to, self.service, bytes?),
        )
    }

    /// Returns what reads the reply to this call.
    #[doc(hidden)]
    pub fn __result(&self) -> Typed<R> {
        self.reader
    }

    /// Returns a function that decodes the reply to this call.
    #[doc(hidden)]
    pub fn __reader(&self) -> impl FnOnce(Payload) -> Result<R, Error> + Send {
        let reader = self.reader;
        move |reply| reader.read(reply)
    }
}

/// Reads a reply as an `R`.
#[derive(Debug)]
pub struct Typed<R> {
    codec: Codec,
    prober: Prober<R>,
}

impl<R> Clone for Typed<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Typed<R> {}

impl<R: DeserializeOwned> Typed<R> {
    /// Reads a reply that is in this domain's own memory.
    #[inline(always)]
    pub fn read_private(&self, bytes: &[u8]) -> Result<R, Error> {
        let len = bytes.len().checked_sub(CHECK).ok_or(bad_reply(Flaw::Malformed))?;
        if len > self.codec.max_len {
            return Err(bad_reply(Flaw::Oversized));
        }
        let (result, check) = bytes.split_at(len);
        let check = u32::from_le_bytes(core::array::from_fn(|at| check[at]));
        decode(result, check, self.codec, self.prober).map_err(bad_reply)
    }
}

impl<R: DeserializeOwned> Reader for Typed<R> {
    type Output = R;

    #[inline(always)]
    fn read_inline(self, bytes: Inline, len: usize) -> Result<R, Error> {
        self.read_private(&bytes.0[..len])
    }

    fn read(self, mut reply: Payload) -> Result<R, Error> {
        let longest = self.codec.max_len.saturating_add(CHECK);
        with_private(&mut reply, longest, bad_reply, |bytes| self.read_private(bytes?))
    }
}

/// A typed call that was started. Dropping it gives the call up, as with a [`Call`].
#[must_use = "dropping a call discards its result"]
pub struct Pending<R> {
    call: Call,
    reader: Typed<R>,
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
    /// The errors of [`Invocation::call`].
    #[inline(always)]
    pub fn collect(self, worker: &mut Worker) -> Result<R, Error> {
        worker.finish(self.call, Timeout::Never, self.reader)
    }

    /// Like [`collect`](Self::collect), but gives the call up with [`Error::TimedOut`] after
    /// `timeout`.
    pub fn collect_timeout(self, worker: &mut Worker, timeout: Duration) -> Result<R, Error> {
        self.reader.read(worker.collect_timeout(self.call, timeout)?)
    }
}

/// Omits the arguments.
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
