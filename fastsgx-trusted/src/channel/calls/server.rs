//! Serving typed calls to many channels with one worker.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{sync::Arc, vec::Vec};
use core::fmt;
use core::time::Duration;

use fastsgx_common::internal::{Endpoint, Frame};
use fastsgx_common::service::__private::SealedRequest;

use super::deferred::{Caller, ReplyQueue};
use super::format::{read_call, CALL_AGAIN, NO_REPLY};
use super::replies::{is_behind, may_keep, Client, ReplySender, Running};
use crate::channel::protocol::wire::{self, Kind};
use crate::channel::protocol::Input;
use crate::channel::transport::deadline::Deadline;
use crate::channel::transport::pending::PendingHandshakes;
use crate::channel::transport::queues::{Address, Port};
use crate::report::Policy;
use crate::service::Dispatcher;
use crate::{Eid, Error, Fault, Worker};

/// How often a server that has postponed calls checks whether their domains have caught up.
const RESUME_EVERY: Duration = Duration::from_millis(10);

/// Accepts channels at a port, and serves the typed calls that come over them.
///
/// A method learns who calls from [`Context::caller_identity`](crate::service::Context::caller_identity).
/// No call in the clear reaches it through a server. For more workers, give each a server of its
/// own at the same port: a new channel stays with whichever is free to finish its handshake.
///
/// A server never waits for a client. A domain that is slow to take its replies delays only its own calls.
///
/// ```
/// use fastsgx_trusted::channel::{Channel, Policy, Port, Server};
/// use fastsgx_trusted::service::Context;
/// use fastsgx_trusted::{service, Eid, Error, Identity, Worker};
///
/// #[service]
/// trait Vault {
///     fn open(&mut self, context: &mut Context<'_>, drawer: u32) -> Option<u64>;
/// }
///
/// struct Drawers;
///
/// impl Vault for Drawers {
///     fn open(&mut self, context: &mut Context<'_>, drawer: u32) -> Option<u64> {
///         let Some(Identity::Sgx(caller)) = context.caller_identity() else { return None };
///         (u32::from(caller.product) == drawer).then_some(42)
///     }
/// }
///
/// fn vault(worker: &mut Worker) -> Result<(), Error> {
///     // Every rule names the signer, so the caller's product means what it says.
///     let policy = Policy::new().own_signer(2, 1).own_signer(3, 1);
///     Server::new(worker, Port(1), &policy)?.serve(worker, &mut VaultDispatcher(Drawers))
/// }
///
/// fn client(worker: &mut Worker) -> Result<(), Error> {
///     let mut channel = Channel::connect(worker, Eid(1), Port(1), &Policy::new().own_signer(1, 1))?;
///     assert_eq!(channel.call(worker, VaultClient(Eid(1)).open(2))?, Some(42));
///     Ok(())
/// }
/// ```
pub struct Server {
    port: Port,
    policy: Policy,
    max_channels: usize,
    pending: Arc<PendingHandshakes>,
    clients: BTreeMap<Address, Client>,
    /// The domains that have postponed calls.
    behind: BTreeSet<Eid>,
    incoming: Vec<u8>,
    sender: ReplySender,
}

impl Server {
    /// A server for the enclaves that `policy` accepts. Dropping it drops its channels.
    ///
    /// # Errors
    ///
    /// [`Fault::Unavailable`] and [`Error::OutOfMemory`].
    pub fn new(worker: &Worker, port: Port, policy: &Policy) -> Result<Self, Error> {
        Ok(Server {
            port,
            policy: policy.clone(),
            max_channels: 256,
            pending: PendingHandshakes::of(worker),
            clients: BTreeMap::new(),
            behind: BTreeSet::new(),
            incoming: Vec::new(),
            sender: ReplySender { queue: ReplyQueue::new(worker)?, outgoing: Vec::new() },
        })
    }

    /// The most channels that it keeps, at about 3 KiB each; 256 by default. Further peers get
    /// [`Fault::Busy`].
    #[must_use]
    pub fn max_channels(mut self, channels: usize) -> Self {
        self.max_channels = channels;
        self
    }

    /// Serves calls until the worker is stopped.
    ///
    /// # Errors
    ///
    /// The errors of [`Worker::recv`]. No frame ends it. Plain messages and calls stay for the domain's other
    /// workers, and are discarded if none asks for them and they use up its quota.
    pub fn serve(
        &mut self,
        worker: &mut Worker,
        services: &mut impl Dispatcher,
    ) -> Result<(), Error> {
        loop {
            match self.serve_one(worker, services, Duration::MAX) {
                // This worker has received a message before, but from now on it only serves.
                Err(Error::Backlog { .. }) if worker.stop_reading() => {}
                served => served?,
            }
        }
    }

    /// Like [`serve`](Self::serve), until one call has been served. It fails with [`Error::TimedOut`]
    /// if none comes within `timeout`.
    pub fn serve_one(
        &mut self,
        worker: &mut Worker,
        services: &mut impl Dispatcher,
        timeout: Duration,
    ) -> Result<(), Error> {
        worker.check_inbox(&self.sender.queue.inbox)?;
        let (mut deadline, mut has_served) = (Deadline::from_now(worker, timeout), false);
        loop {
            self.send_deferred(worker);
            if !self.behind.is_empty() {
                self.resume_calls(worker);
            }
            if has_served {
                return Ok(());
            }
            let inbox = Some(&self.sender.queue.inbox);
            let left = deadline.next(worker)?;
            let wait = if self.behind.is_empty() { left } else { left.min(RESUME_EVERY) };
            let frame = match worker.recv_at_port(self.port.0, inbox, wait) {
                Err(Error::TimedOut) if wait < left => continue,
                frame => frame?,
            };
            match frame.endpoint {
                Endpoint::Port(_) => self.admit(worker, frame)?,
                Endpoint::Inbox(_) => has_served = self.take_frame(worker, services, frame)?,
            }
        }
    }

    fn admit(&mut self, worker: &mut Worker, request: Frame) -> Result<(), Error> {
        if self.clients.len() >= self.max_channels {
            self.clients.retain(|at, client| !client.is_gone(worker, at.eid));
        }
        let policy = (self.clients.len() < self.max_channels).then_some(&self.policy);
        if let Some((address, mut session)) =
            self.pending.answer(worker, self.port, policy, request)?
        {
            self.sender.flush(worker, address, &mut session);
            self.clients.insert(address, Client::new(worker, session));
        }
        Ok(())
    }

    /// Handles a frame of an open channel, and returns whether it was a call that has run.
    fn take_frame(
        &mut self,
        worker: &mut Worker,
        services: &mut dyn Dispatcher,
        frame: Frame,
    ) -> Result<bool, Error> {
        let address = Address::of_sender(&frame);
        let Some(client) = self.clients.get_mut(&address) else {
            if let Some(envelope) = frame.bounce() {
                worker.send_or_defer_frame(envelope, Vec::new())?;
            }
            return Ok(false);
        };
        let session = &mut client.session;
        let copied = frame.copy_to(&mut self.incoming);
        drop(frame);
        let input = copied
            .map_err(|_| Fault::OutOfSequence)
            .and_then(|()| session.receive(&[], &mut self.incoming));
        let call = match (input, session.peer()) {
            (Ok(Input::Data(Kind::Call)), Some(&peer)) => {
                read_call(wire::plaintext(&self.incoming)).map(|call| Some((peer, call)))
            }
            (Ok(Input::Data(_)), _) => Err(Fault::Unwanted),
            (other, _) => other.map(|_| None),
        };
        if let Ok(Some((identity, (mid, number, bytes)))) = call {
            if number != NO_REPLY && is_behind(worker, address.eid) {
                client.postponed = Some(number);
                self.behind.insert(address.eid);
                return Ok(false);
            }
            let call = &mut Running { sender: &mut self.sender, client, address, number };
            let request =
                SealedRequest { from: address.eid, identity: Some(&identity), mid, bytes, call };
            let outcome = services.__dispatch_sealed(worker, request);
            call.reply(worker, Err(outcome.err().unwrap_or(Error::Unanswered)));
            return Ok(true);
        }

        client.void_calls();
        let session = &mut client.session;
        if let Err(fault) = call {
            session.fail(fault);
        }
        self.sender.flush(worker, address, session);
        if session.has_ended_for_good() {
            self.clients.remove(&address);
        }
        Ok(false)
    }

    /// Asks the domains that have caught up for their postponed calls.
    #[cold]
    fn resume_calls(&mut self, worker: &mut Worker) {
        self.behind.retain(|&eid| {
            if is_behind(worker, eid) {
                return true;
            }
            let channels = Address { eid, inbox: 0 }..=Address { eid, inbox: u32::MAX };
            for (&address, client) in self.clients.range_mut(channels) {
                if let Some(number) = client.postponed.take() {
                    self.sender.reply(worker, (address, number), client, Err(CALL_AGAIN.into()));
                }
            }
            false
        });
    }

    #[inline]
    fn send_deferred(&mut self, worker: &mut Worker) {
        let mut replies = self.sender.queue.take();
        // Check all replies against the limit before deferring any: those that were queued together
        // already fit the heap together.
        for (caller, reply) in &mut replies {
            if reply.as_ref().is_ok_and(|result| !may_keep(worker, caller.address.eid, result)) {
                *reply = Err(Error::ReplyLost);
            }
        }
        for (Caller { address, number, epoch }, reply) in replies {
            if let Some(client) =
                self.clients.get_mut(&address).filter(|_| epoch.strong_count() != 0)
            {
                let reply = reply.as_deref().map_err(|&error| error);
                self.sender.reply(worker, (address, number), client, reply);
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let inbox = &self.sender.queue.inbox;
        for (address, Client { session, .. }) in &mut self.clients {
            session.abandon();
            if let Some(frame) = session.take_outgoing() {
                inbox.defer(address.envelope(inbox.number()), frame);
            }
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Server");
        fields
            .field("port", &self.port)
            .field("channels", &self.clients.len())
            .finish_non_exhaustive()
    }
}
