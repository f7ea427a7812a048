//! A host worker for async tasks.

mod reactor;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fastsgx_common::internal::INLINE_LEN;
#[cfg(feature = "service")]
use fastsgx_common::service::{__private as serde, Invocation};

use crate::{Eid, Error, HostError, Message, Mid, Payload, Worker};
use reactor::Reactor;

/// A host worker whose calls, sends and receives are awaited, on any executor.
///
/// Its clones share one worker, which any number of tasks can use at once. A background thread
/// wakes them, and ends with the last clone. Dropping a future loses nothing: a receive has taken
/// no message, a send has sent none, and a call is cancelled. So use your executor's timeouts.
///
/// ```
/// use fastsgx_untrusted::{AsyncWorker, Eid, Error, Mid};
///
/// async fn reverse(worker: AsyncWorker, text: &str) -> Result<Vec<u8>, Error> {
///     Ok(worker.call(Eid(1), Mid(7), text.as_bytes()).await?.to_vec())
/// }
/// ```
#[derive(Clone)]
pub struct AsyncWorker(Arc<Reactor>);

impl AsyncWorker {
    pub(crate) fn new(worker: Worker) -> Result<Self, HostError> {
        Reactor::start(worker).map(|reactor| AsyncWorker(Arc::new(reactor)))
    }

    /// Like [`Worker::recv`], with the same errors.
    pub async fn recv(
        &self,
        from: impl Into<Option<Eid>>,
        mid: impl Into<Option<Mid>>,
    ) -> Result<Message, Error> {
        let (from, mid) = (from.into(), mid.into());
        let mut began = None;
        let attempt = |worker: &mut Worker| {
            let began = *began.get_or_insert(worker.epoch());
            let gone = from.filter(|&from| worker.has_restarted(from, began));
            worker.try_recv(from, mid)?.ok_or(gone.map_or(Error::Full, Error::PeerGone))
        };
        self.0.retry(attempt, Worker::interest_in_messages).await
    }

    /// Like [`Worker::send`], with the same errors.
    pub async fn send(&self, to: Eid, mid: Mid, value: u64) -> Result<(), Error> {
        self.push(to, false, |worker| worker.try_send(to, mid, value)).await
    }

    /// Like [`Worker::send_bytes`], with the same errors.
    pub async fn send_bytes(
        &self,
        to: Eid,
        mid: Mid,
        value: u64,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let send = |worker: &mut Worker| worker.try_send_bytes(to, mid, value, bytes);
        self.push(to, bytes.len() > INLINE_LEN, send).await
    }

    /// Like [`Worker::call`], with the same errors.
    pub async fn call(&self, to: Eid, mid: Mid, bytes: &[u8]) -> Result<Payload, Error> {
        let start = |worker: &mut Worker| worker.try_start_call(to, mid, bytes);
        let call = self.push(to, bytes.len() > INLINE_LEN, start).await?;
        let collect = |worker: &mut Worker, call| match worker.collect_timeout(call, Duration::ZERO)
        {
            // It was ready because the callee was gone, and that has a new worker by now.
            Err(Error::TimedOut) => Err(Error::PeerGone(to)),
            other => other,
        };
        self.0.when_ready(call, collect).await
    }

    /// Like [`Worker::notify`], with the same errors.
    pub async fn notify(&self, to: Eid, mid: Mid, bytes: &[u8]) -> Result<(), Error> {
        self.push(to, bytes.len() > INLINE_LEN, |worker| worker.try_notify(to, mid, bytes)).await
    }

    /// Makes a typed call, like [`Invocation::call`] and with the same errors.
    #[cfg(feature = "service")]
    pub async fn invoke<A: serde::Serialize, R: serde::DeserializeOwned>(
        &self,
        call: Invocation<A, R>,
    ) -> Result<R, Error> {
        let (to, mid, bytes) = call.__send(|to, mid, bytes| Ok((to, mid, bytes.to_vec())))?;
        let read = call.__reader();
        read(self.call(to, mid, &bytes).await?)
    }

    /// Sends a typed request that needs no reply, like [`Invocation::notify`] and with the same errors.
    #[cfg(feature = "service")]
    pub async fn invoke_notify<A: serde::Serialize, R: serde::DeserializeOwned>(
        &self,
        call: Invocation<A, R>,
    ) -> Result<(), Error> {
        let (to, mid, bytes) = call.__send(|to, mid, bytes| Ok((to, mid, bytes.to_vec())))?;
        self.notify(to, mid, &bytes).await
    }

    async fn push<T>(
        &self,
        to: Eid,
        needs_buffer: bool,
        mut attempt: impl FnMut(&mut Worker) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut began = None;
        let attempt = |worker: &mut Worker| {
            if worker.has_restarted(to, *began.get_or_insert(worker.epoch())) {
                return Err(Error::PeerGone(to));
            }
            attempt(worker)
        };
        self.0.retry(attempt, |worker| worker.interest_in_sending(to, needs_buffer)).await
    }
}

impl fmt::Debug for AsyncWorker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncWorker").finish_non_exhaustive()
    }
}
