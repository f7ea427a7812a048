//! A connection's channels, and what it asks of its enclave. One lock guards all of it, so frames
//! leave in the order in which they were sealed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use fastsgx_dbus_enclave::wire::{command, event, Routing};
use fastsgx_dbus_enclave::Kind;
use fastsgx_untrusted::{Buffer, Fault, Identity, Message, Mid};
use zruntime::sync::Event;

use crate::deadlines::Deadlines;
use crate::delivery::Delivery;
use crate::enclave::EnclaveProxy;
use crate::envelope::{self, Topic, CONTROL};
use crate::link::{Link, Phase};
use crate::outbox::Outbox;
use crate::{Body, Error};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) max_body_len: usize,
    pub(crate) max_unreceived: usize,
}

/// An outgoing call that awaits its answer.
pub(crate) struct Pending {
    /// `None` for a call to the bus itself.
    pub(crate) link: Option<Arc<Link>>,
    pub(crate) result: Option<Result<Body, Error>>,
    pub(crate) answered: Event,
}

impl Pending {
    pub(crate) fn is_on(&self, link: &Link) -> bool {
        self.link.as_ref().is_some_and(|own| own.number == link.number)
    }

    /// Only the first result counts.
    pub(crate) fn finish(&mut self, result: Result<Body, Error>) {
        self.result.get_or_insert(result);
        self.answered.notify(1);
    }
}

/// The result of a command.
pub(crate) enum Outcome {
    Nothing,
    /// A frame has left in the message that was meant for it.
    Carried,
    Delivered(Buffer),
    Stopped,
    NotAwaited,
    Full(u64),
}

pub(crate) struct State {
    /// This connection's unique name.
    pub(crate) name: Arc<str>,
    pub(crate) limits: Limits,
    pub(crate) enclave: EnclaveProxy,
    /// The buffer in which a received frame gets its routing.
    routed: Vec<u8>,
    pub(crate) outbox: Outbox,
    /// By the peer's unique name, and then by the tag of our messages.
    pub(crate) links: BTreeMap<String, BTreeMap<u64, Arc<Link>>>,
    last_number: u64,
    /// By serial.
    pub(crate) calls: BTreeMap<u32, Pending>,
    pub(crate) inbox: VecDeque<Delivery>,
    pub(crate) inbox_len: usize,
    pub(crate) arrived: Event,
    /// The timers of the futures that wait for the bus.
    pub(crate) deadlines: Deadlines,
    /// Why the connection has ended.
    pub(crate) failure: Option<Error>,
}

impl State {
    pub(crate) fn new(
        name: &str,
        limits: Limits,
        enclave: EnclaveProxy,
        outbox: Outbox,
        deadlines: Deadlines,
    ) -> Self {
        let (links, calls, inbox, arrived) = Default::default();
        let (name, failure) = (name.into(), None);
        State {
            name,
            limits,
            enclave,
            routed: Vec::new(),
            outbox,
            links,
            last_number: 0,
            calls,
            inbox,
            inbox_len: 0,
            arrived,
            deadlines,
            failure,
        }
    }

    /// Starts a handshake with `peer`: our own, or the one that it has begun under `its_tag`. The
    /// first frame leaves in `carrier`.
    pub(crate) fn begin(
        &mut self,
        peer: &str,
        its_tag: Option<u64>,
        carrier: Option<&Routing<'_>>,
    ) -> Result<Arc<Link>, Error> {
        self.last_number += 1;
        let (command, tag, [opener, other]) = match its_tag {
            None => (command::INITIATE, 2 * self.last_number, [&*self.name, peer]),
            Some(tag) => (command::RESPOND, tag ^ 1, [peer, &*self.name]),
        };
        let context = format!("{opener}\0{other}\0{}", tag / 2);
        let link = Arc::new(Link::new(self.last_number, tag, peer));
        while let Outcome::Full(limit) = self.run(&link, command, context.as_bytes(), carrier) {
            let victim = self.eviction_candidate().ok_or(Error::TooManyChannels(limit))?;
            self.abort(&victim, Fault::Busy.into());
        }
        if let Phase::Ended(error) = link.phase() {
            return Err(error);
        }
        self.links.entry(peer.into()).or_default().insert(tag, Arc::clone(&link));
        Ok(link)
    }

    /// Returns the oldest unfinished handshake of the peer that has the most, so that a flood evicts
    /// its own handshakes.
    fn eviction_candidate(&self) -> Option<Arc<Link>> {
        let candidates = self.links.values().filter_map(|links| {
            let half_open = links.values().filter(|link| link.is_half_open());
            Some((half_open.clone().count(), half_open.min_by_key(|link| link.number)?))
        });
        candidates
            .max_by_key(|&(count, link)| (count, u64::MAX - link.number))
            .map(|(_, link)| Arc::clone(link))
    }

    /// Runs a command in the enclave, and handles its events. The first frame that it produces is sent
    /// in `carrier`, and any other in a signal.
    pub(crate) fn run(
        &mut self,
        link: &Link,
        command: Mid,
        bytes: &[u8],
        carrier: Option<&Routing<'_>>,
    ) -> Outcome {
        let mut outcome = Outcome::Nothing;
        let mut run = || {
            self.failure.clone().map_or(Ok(()), Err)?;
            self.enclave.run(command, link.number, bytes)?;
            while let Some(event) = self.enclave.next_event()? {
                let is_last = event::is_last(event.mid);
                let carrier = carrier.filter(|_| matches!(outcome, Outcome::Nothing));
                if let Some(new) = self.follow(link, event, carrier)? {
                    outcome = new;
                }
                if is_last {
                    break;
                }
            }
            Ok(())
        };
        if let Err(error) = run() {
            self.fail(error);
            self.end(link, self.failure.clone().unwrap_or(Error::Disconnected));
        }
        outcome
    }

    /// Fails if a plaintext or a frame, with its routing, is too long for the enclave.
    fn check_routed(&self, routing: &Routing<'_>, bytes: &[u8]) -> Result<(), Error> {
        let len = bytes.len() + routing.attached_len();
        (len <= self.enclave.max_len).then_some(()).ok_or_else(|| self.too_large(len))
    }

    /// Like [`run`](Self::run), to open a received frame. It fails only if the frame is too long, and
    /// then copies none of it.
    pub(crate) fn open(
        &mut self,
        link: &Link,
        routing: &Routing<'_>,
        frame: &[u8],
        carrier: Option<&Routing<'_>>,
    ) -> Result<Outcome, Error> {
        self.check_routed(routing, frame)?;
        let mut routed = std::mem::take(&mut self.routed);
        frame.clone_into(&mut routed);
        routing.attach(&mut routed);
        let outcome = self.run(link, command::OPEN, &routed, carrier);
        self.routed = routed;
        Ok(outcome)
    }

    fn follow(
        &mut self,
        link: &Link,
        event: Message,
        carrier: Option<&Routing<'_>>,
    ) -> Result<Option<Outcome>, Error> {
        // A bus drops a reply to a call that was changed, so only `Open` is answered with a control frame.
        let carrier = carrier.filter(|_| event.mid != event::CONTROL || link.peer.get().is_none());
        match (event.mid, event.buffer, carrier) {
            (event::SEALED | event::CONTROL | event::ANSWERED, Some(frame), Some(carrier)) => {
                let kind = Kind::from_code(event.value).unwrap_or(carrier.kind);
                self.outbox.push(envelope::sealed(
                    &Routing { kind, ..*carrier },
                    link.tag,
                    &frame,
                )?)?;
                return Ok(Some(Outcome::Carried));
            }
            (event::DELIVERED, Some(plaintext), _) => {
                return Ok(Some(Outcome::Delivered(plaintext)))
            }
            (event::STOPPED, ..) => return Ok(Some(Outcome::Stopped)),
            (event::NOT_AWAITED, ..) => return Ok(Some(Outcome::NotAwaited)),
            (event::FULL, ..) => return Ok(Some(Outcome::Full(event.value))),
            (event::CONTROL, Some(frame), None) => {
                let routing = Topic::of_protocol(CONTROL).signal(&self.name, &link.peer_name);
                self.outbox.push(envelope::sealed(&routing, link.tag, &frame)?)?;
            }
            (event::ESTABLISHED, Some(identity), _) => {
                let identity = identity
                    .to_vec()
                    .try_into()
                    .ok()
                    .and_then(|bytes| Identity::from_bytes(&bytes));
                let _ = link.peer.set(identity.ok_or(Error::NoEndpoint)?);
                link.enter(Phase::Open);
            }
            (event::RESETTING, ..) => {
                link.enter(Phase::Handshake);
                self.outbox.dispatcher.wake_by_ref();
                self.fail_calls(link, &Fault::Reset.into());
            }
            (event::ENDED, ..) => {
                let fault = Fault::from_code(event.value as u8).ok_or(Error::NoEndpoint)?;
                // The session may have sent no frame to tell the peer. If it has, the peer ignores this
                // later signal.
                if fault != Fault::Closed && !link.has_ended() {
                    self.tell_aborted(&link.peer_name, link.tag, &fault.to_string());
                }
                self.end(link, fault.into());
            }
            (event::OVERSIZED | event::OUT_OF_MEMORY, ..) => {
                let error = match event.mid {
                    event::OVERSIZED => self.too_large(event.value as usize),
                    _ => fastsgx_untrusted::Error::OutOfMemory.into(),
                };
                self.tell_aborted(&link.peer_name, link.tag, &error.to_string());
                self.end(link, error);
            }
            _ => return Err(Error::NoEndpoint),
        }
        Ok(None)
    }

    pub(crate) fn too_large(&self, len: usize) -> Error {
        Error::TooLarge { len, limit: self.limits.max_body_len }
    }

    /// Seals a message of the user's, and queues it.
    pub(crate) fn send(
        &mut self,
        link: &Link,
        routing: &Routing<'_>,
        plaintext: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.check_routed(routing, plaintext)?;
        routing.attach(plaintext);
        match (self.run(link, command::SEAL, plaintext, Some(routing)), link.phase()) {
            (_, Phase::Ended(error)) => Err(error),
            (Outcome::Carried, _) => Ok(()),
            (Outcome::NotAwaited, _) => Err(Error::NotAwaited),
            _ => Err(Error::Withheld),
        }
    }
}
