//! A [`Channel`]: a session that runs over a transport.

mod frames;
pub(super) mod group;
pub(super) mod stream;

use alloc::{boxed::Box, vec::Vec};
use core::fmt;
use core::time::Duration;

use fastsgx_common::internal::Endpoint;

use crate::channel::protocol::wire::Kind;
use crate::channel::protocol::Session;
use crate::channel::transport::deadline::Deadline;
use crate::channel::transport::pending::PendingHandshakes;
use crate::channel::transport::queues::{may_open, Port, Queues};
use crate::channel::transport::Transport;
use crate::report::Policy;
use crate::{Eid, Error, Fault, Identity, Worker};

/// One end of a channel, whose peer has been verified.
///
/// Any one worker of its domain can use it at a time. Dropping it wipes its keys, and gives the
/// peer [`Fault::Dropped`] once a worker of this domain next waits or ends. If the peer's domain is
/// full just then, a later wait tells it.
///
/// A frame that was changed, replayed, reordered or dropped ends the channel: this side gets
/// [`Fault::Forged`] or [`Fault::OutOfSequence`], and the sender [`Fault::RejectedByPeer`].
pub struct Channel {
    session: Session,
    transport: Box<dyn Transport>,
    peer: Identity,
    /// The last frame received, which is plaintext if it is `held`.
    pub(crate) incoming: Vec<u8>,
    /// The kind of a record that was opened and has not been taken.
    pub(crate) held: Option<Kind>,
    outgoing: Vec<u8>,
    /// Whether it has sent since it last received.
    is_one_way: bool,
    /// How many outgoing streams have begun and not ended. Only the last can still be finished.
    open_streams: usize,
    /// Whether it discards the rest of a stream.
    is_skipping: bool,
    /// The number of its last typed call.
    #[cfg(feature = "service")]
    pub(crate) last_call: u32,
}

impl Channel {
    /// Opens a channel to the worker of `to` that accepts at `port`. It waits until one does.
    ///
    /// # Errors
    ///
    /// [`Fault::PeerNotAccepted`] if `policy` refuses the peer, and [`Fault::RefusedByPeer`] if the peer's
    /// refuses this enclave. [`Fault::Busy`], a fault of a changed frame, and the errors of
    /// [`Worker::send_bytes`] and [`Worker::recv`].
    pub fn connect(
        worker: &mut Worker,
        to: Eid,
        port: Port,
        policy: &Policy,
    ) -> Result<Self, Error> {
        Self::connect_timeout(worker, to, port, policy, Duration::MAX)
    }

    /// Like [`connect`](Self::connect), but fails with [`Error::TimedOut`] after `timeout`.
    pub fn connect_timeout(
        worker: &mut Worker,
        to: Eid,
        port: Port,
        policy: &Policy,
        timeout: Duration,
    ) -> Result<Self, Error> {
        if !may_open(worker, to) {
            return Err(Fault::Busy.into());
        }
        let queues = Queues::new(worker, to, Endpoint::Port(port.0))?;
        Self::over(worker, queues, Session::initiate(worker, policy, &port.context())?, timeout)
    }

    /// Waits for a channel at `port` from an enclave that `policy` accepts.
    ///
    /// Several workers can accept at one port. Junk and refused peers give no error here; each
    /// such peer is told why.
    ///
    /// # Errors
    ///
    /// The errors of [`Worker::recv`], and [`Fault::Unavailable`].
    pub fn accept(worker: &mut Worker, port: Port, policy: &Policy) -> Result<Self, Error> {
        Self::accept_timeout(worker, port, policy, Duration::MAX)
    }

    /// Like [`accept`](Self::accept), but fails with [`Error::TimedOut`] after `timeout`. A later call
    /// goes on with the handshakes that have begun, so a timeout of zero polls.
    pub fn accept_timeout(
        worker: &mut Worker,
        port: Port,
        policy: &Policy,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let (pending, mut deadline) =
            (PendingHandshakes::of(worker), Deadline::from_now(worker, timeout));
        loop {
            let request = worker.recv_at_port(port.0, None, deadline.next(worker)?)?;
            if let Some((from, session)) = pending.answer(worker, port, Some(policy), request)? {
                let queues = Queues::new(worker, from.eid, Endpoint::Inbox(from.inbox))?;
                if let Ok(channel) = Self::over(worker, queues, session, Duration::ZERO) {
                    return Ok(channel);
                }
            }
        }
    }

    /// Runs a new session's handshake over your own transport.
    ///
    /// # Errors
    ///
    /// The errors of [`connect_timeout`](Self::connect_timeout), and the transport's.
    pub fn over(
        worker: &mut Worker,
        transport: impl Transport + 'static,
        session: Session,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let mut channel = Channel {
            session,
            transport: Box::new(transport),
            peer: Identity::InsecureNative,
            incoming: Vec::new(),
            held: None,
            outgoing: Vec::new(),
            is_one_way: false,
            open_streams: 0,
            is_skipping: false,
            #[cfg(feature = "service")]
            last_call: 0,
        };
        channel.await_open(worker, timeout)?;
        channel.peer = *channel.session.peer().ok_or(Fault::Unfinished)?;
        Ok(channel)
    }

    /// The enclave at the other end.
    pub fn peer(&self) -> &Identity {
        &self.peer
    }

    /// Whether it still works, as far as this side knows: it has not ended, and no reset is under way.
    pub fn is_open(&self) -> bool {
        self.session.is_open()
    }

    /// The longest message: 24 bytes less than `Config::max_buffer_len`, over the queues.
    pub fn max_message_len(&self) -> usize {
        self.transport.max_frame_len().saturating_sub(Session::OVERHEAD)
    }

    /// Sends a message, and waits if the peer's domain is full.
    ///
    /// # Errors
    ///
    /// [`Error::TooLarge`], [`Error::OutOfMemory`] and [`Fault::Reset`], after which the channel
    /// still works. The fault that has ended the channel. The other errors of
    /// [`Worker::send_bytes`], which end it with [`Fault::Unsent`].
    #[inline]
    pub fn send(&mut self, worker: &mut Worker, message: &[u8]) -> Result<(), Error> {
        self.send_timeout(worker, message, Duration::MAX)
    }

    /// Like [`send`](Self::send), but fails with [`Error::TimedOut`] after `timeout`. That **ends the
    /// channel**, since the host may have seen the frame and could still deliver it.
    #[inline]
    pub fn send_timeout(
        &mut self,
        worker: &mut Worker,
        message: &[u8],
        timeout: Duration,
    ) -> Result<(), Error> {
        self.send_record(worker, Kind::Message, [&[], message], timeout)
    }

    /// Waits for the peer's next message.
    ///
    /// # Errors
    ///
    /// [`Fault::Closed`] after the last, or another fault that has ended the channel.
    /// [`Fault::Reset`], [`Fault::Unexpected`] and the errors of [`Worker::recv`] do not end it.
    #[inline]
    pub fn recv(&mut self, worker: &mut Worker) -> Result<&[u8], Error> {
        self.recv_timeout(worker, Duration::MAX)
    }

    /// Like [`recv`](Self::recv), but returns `None` instead of waiting.
    pub fn try_recv(&mut self, worker: &mut Worker) -> Result<Option<&[u8]>, Error> {
        match self.recv_timeout(worker, Duration::ZERO) {
            Err(Error::TimedOut) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Like [`recv`](Self::recv), but fails with [`Error::TimedOut`] after `timeout`.
    #[inline]
    pub fn recv_timeout(&mut self, worker: &mut Worker, timeout: Duration) -> Result<&[u8], Error> {
        match self.hold(worker, &mut Deadline::new(timeout))? {
            Kind::Message => Ok(self.take_held()),
            _ => Err(Fault::Unexpected.into()),
        }
    }

    /// Closes both directions, and waits for the peer to confirm, which it does when it next
    /// receives. `Ok` means that it has received every message since the last reset. Those from it are
    /// discarded.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], after which the peer still gets the messages and then
    /// [`Fault::Closed`]. [`Fault::Undelivered`]. [`Fault::Dropped`] if the peer drops its end
    /// instead, even if it has read everything. The other errors of [`recv`](Self::recv).
    pub fn close(mut self, worker: &mut Worker, timeout: Duration) -> Result<(), Error> {
        self.prepare(worker)?;
        self.session.close_with_unread(self.held.is_some().into());
        match self.await_open(worker, timeout) {
            Err(Error::Channel { fault: Fault::Closed, .. }) => Ok(()),
            other => other,
        }
    }

    /// Runs a new handshake with the same peer, which takes part when it next receives or resets,
    /// and then gets [`Fault::Reset`] once. Messages that were on their way are discarded.
    ///
    /// After [`Fault::Forged`], [`Fault::OutOfSequence`], [`Fault::RejectedByPeer`] or [`Fault::Unsent`],
    /// the channel works again if both sides reset it.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], after which another reset goes on waiting. That is also all that comes
    /// of a reset whose first two frames were changed or dropped. Those of
    /// [`connect`](Self::connect), which end the channel for good.
    pub fn reset(&mut self, worker: &mut Worker, timeout: Duration) -> Result<(), Error> {
        self.prepare(worker)?;
        self.session.reset()?;
        self.held = None;
        self.await_open(worker, timeout)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.session.abandon();
        if let Some(frame) = self.session.take_outgoing() {
            self.transport.send_later(frame);
        }
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.session).finish()
    }
}
