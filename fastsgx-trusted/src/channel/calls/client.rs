//! Making typed calls over a channel.

use core::time::Duration;

use fastsgx_common::service::__private::{DeserializeOwned, Serialize};

use super::format::{read_error, CALL_AGAIN, NO_REPLY};
use crate::channel::link::Channel;
use crate::channel::protocol::wire::{self, Kind};
use crate::channel::transport::deadline::Deadline;
use crate::service::Invocation;
use crate::{Error, Fault, Mid, Worker};

impl Channel {
    /// Makes a typed call to the [`Server`](crate::channel::Server) at the other end, and waits for the
    /// method's result. The call goes to the channel's peer, whatever eid its client holds.
    ///
    /// # Errors
    ///
    /// The errors of [`send`](Self::send) and [`recv`](Self::recv). [`Error::BadRequest`],
    /// [`Error::BadReply`] and [`Error::Unanswered`] as for a call in the clear, except that the
    /// host cannot forge them. [`Error::ReplyLost`] if a `Responder` gave a long result while
    /// 16 MiB of replies waited for room in this domain.
    #[inline]
    pub fn call<A: Serialize, R: DeserializeOwned>(
        &mut self,
        worker: &mut Worker,
        call: Invocation<A, R>,
    ) -> Result<R, Error> {
        self.call_timeout(worker, call, Duration::MAX)
    }

    /// Like [`call`](Self::call), but fails with [`Error::TimedOut`] if the send or the wait for the
    /// reply takes longer than `timeout`. A later call discards the late reply.
    #[inline]
    pub fn call_timeout<A: Serialize, R: DeserializeOwned>(
        &mut self,
        worker: &mut Worker,
        call: Invocation<A, R>,
        timeout: Duration,
    ) -> Result<R, Error> {
        self.last_call = self.last_call.checked_add(1).unwrap_or(NO_REPLY + 1);
        let mut deadline = Deadline::new(timeout);
        loop {
            call.__send(|_, mid, bytes| {
                self.request(worker, (mid, self.last_call), bytes, timeout)
            })?;
            if let Some(result) = self.await_reply(worker, &mut deadline)? {
                return call.__result().read_private(result);
            }
        }
    }

    /// Makes a typed call that needs no reply. The caller never learns what became of it.
    ///
    /// # Errors
    ///
    /// The errors of [`send`](Self::send), and [`Error::BadRequest`].
    pub fn notify<A: Serialize, R: DeserializeOwned>(
        &mut self,
        worker: &mut Worker,
        call: Invocation<A, R>,
    ) -> Result<(), Error> {
        call.__send(|_, mid, bytes| self.request(worker, (mid, NO_REPLY), bytes, Duration::MAX))
    }

    fn request(
        &mut self,
        worker: &mut Worker,
        (mid, number): (Mid, u32),
        bytes: &[u8],
        timeout: Duration,
    ) -> Result<(), Error> {
        if let Some(Kind::Reply | Kind::Failure) = self.held {
            self.held = None;
        }
        let prefix = (u64::from(number) << 32 | u64::from(mid.0)).to_le_bytes();
        self.send_record(worker, Kind::Call, [&prefix, bytes], timeout)
    }

    /// Returns `None` if the server asks for the call again.
    fn await_reply(
        &mut self,
        worker: &mut Worker,
        deadline: &mut Deadline,
    ) -> Result<Option<&[u8]>, Error> {
        loop {
            let kind @ (Kind::Reply | Kind::Failure) = self.hold(worker, deadline)? else {
                return Err(Fault::Unexpected.into());
            };
            if u32::from_le_bytes(wire::split(self.take_held())?.0) == self.last_call {
                let bytes = &wire::plaintext(&self.incoming)[4..];
                return match kind {
                    Kind::Reply => Ok(Some(bytes)),
                    _ => match read_error(bytes) {
                        Some(Error::Channel { fault: CALL_AGAIN, .. }) => Ok(None),
                        error => Err(error.unwrap_or(Error::Unanswered)),
                    },
                };
            }
        }
    }
}
