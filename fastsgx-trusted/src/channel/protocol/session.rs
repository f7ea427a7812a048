//! A session's state, and how it handles each frame.

use alloc::{sync::Arc, vec::Vec};
use core::fmt;

use fastsgx_common::internal::Platform;

use super::attest::Role;
use super::noise::{Key, Noise};
use super::record::Keys;
use super::wire::{self, Kind, HEADER, TAG};
use crate::report::Policy;
use crate::secret::Secret;
use crate::{Error, Fault, Identity};

pub(super) enum Phase {
    AwaitsHello,
    /// During a reset the old keys are kept until the `Welcome`, to detect that the peer has closed.
    AwaitsWelcome(Secret<Noise>),
    /// Holds the handshake's hash.
    AwaitsEvidence([u8; 32]),
    /// Holds the peer, which this side has verified, and the handshake's hash.
    AwaitsAccept(Identity, [u8; 32]),
    Open,
    /// Holds the number of records that were sent before the `Close` record.
    Closing(u64),
    Ended(Fault),
}

/// The values that bind a reset to the previous handshake.
pub(super) struct LastHandshake {
    pub(super) hash: [u8; 32],
    pub(super) secret: Key,
}

/// The result of receiving a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Input {
    Nothing,
    Established,
    /// A record of this kind, which is now plaintext.
    Data(Kind),
}

/// What [`Session::open`] found in a frame.
#[derive(PartialEq, Eq)]
#[non_exhaustive]
pub enum Opened<'a> {
    /// A step of a handshake, or a frame that a reset or a close discards.
    Nothing,
    /// The end of a handshake, the first or a reset's. Messages can be sealed now.
    Established,
    /// The peer's next message.
    Message(&'a [u8]),
}

/// One end of a channel that does no I/O and never waits. You carry its frames, whole and in order.
///
/// After each call but [`seal`](Self::seal), failed ones included, send what
/// [`take_outgoing`](Self::take_outgoing) returns. The first bad frame ends the session and wipes its keys.
///
/// ```
/// # use fastsgx_trusted::channel::{Opened, Policy, Session};
/// # let (_runtime, worker) = fastsgx_untrusted::initialize([])?;
/// # let policy = Policy::new().allow_insecure_native();
/// let mut ours = Session::initiate(&worker, &policy, b"backups")?;
/// let mut theirs = Session::respond(&worker, &policy, b"backups");
/// while let Some(mut frame) = ours.take_outgoing() {
///     theirs.open(b"", &mut frame)?;
///     ours.open(b"", &mut theirs.take_outgoing().unwrap())?;
/// }
///
/// let mut frame = Vec::new();
/// ours.seal(b"to: vault", b"hunter2", &mut frame)?;
/// assert_eq!(theirs.open(b"to: vault", &mut frame)?, Opened::Message(b"hunter2"));
/// # Ok::<(), fastsgx_untrusted::HostError>(())
/// ```
pub struct Session {
    pub(super) phase: Phase,
    pub(super) keys: Option<Keys>,
    pub(super) peer: Option<Identity>,
    /// `None` before the first handshake has ended, and once the session has ended for good.
    pub(super) last_handshake: Option<Secret<LastHandshake>>,
    pub(super) outgoing: Option<Vec<u8>>,
    /// Whether the peer's `Close` record showed that it missed some of this side's records.
    pub(super) is_undelivered: bool,
    pub(super) first_role: Role,
    pub(super) context: Vec<u8>,
    pub(crate) policy: Policy,
    pub(super) platform: Arc<dyn Platform>,
}

impl Session {
    /// How much longer a frame is than its message.
    pub const OVERHEAD: usize = HEADER + TAG;

    #[doc(hidden)]
    pub fn initiate_on(
        platform: Arc<dyn Platform>,
        policy: &Policy,
        context: &[u8],
    ) -> Result<Self, Error> {
        let mut session = Self::respond_on(platform, policy, context);
        session.first_role = Role::Initiator;
        session.send_hello()?;
        Ok(session)
    }

    #[doc(hidden)]
    pub fn respond_on(platform: Arc<dyn Platform>, policy: &Policy, context: &[u8]) -> Self {
        Session {
            phase: Phase::AwaitsHello,
            keys: None,
            peer: None,
            last_handshake: None,
            outgoing: None,
            is_undelivered: false,
            first_role: Role::Responder,
            context: context.into(),
            policy: policy.clone(),
            platform,
        }
    }

    /// The peer, once both sides have accepted each other. It never changes after that.
    pub fn peer(&self) -> Option<&Identity> {
        self.peer.as_ref()
    }

    /// Returns a frame that must be sent to the peer: a step of a handshake, or why the session has
    /// ended.
    #[inline]
    pub fn take_outgoing(&mut self) -> Option<Vec<u8>> {
        self.outgoing.take()
    }

    /// Makes `frame` the next frame, which must be sent before any later one.
    ///
    /// `associated` is not in the frame, but the peer must give the same bytes to open it. Put
    /// there what travels beside it in the clear, such as an address.
    ///
    /// # Errors
    ///
    /// [`Fault::Unfinished`] during a handshake, or the fault that ended the session.
    /// [`Error::TooLarge`] past 1 GiB, and [`Error::OutOfMemory`]; these two leave the session as it was.
    pub fn seal(
        &mut self,
        associated: &[u8],
        message: &[u8],
        frame: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.seal_data(Kind::Message, associated, [&[], message], frame)
    }

    /// Takes the peer's next frame, and decrypts it in place.
    ///
    /// # Errors
    ///
    /// The [`Fault`] that ends the session, or that has ended it.
    pub fn open<'a>(
        &mut self,
        associated: &[u8],
        frame: &'a mut [u8],
    ) -> Result<Opened<'a>, Error> {
        Ok(match self.receive(associated, frame)? {
            Input::Nothing => Opened::Nothing,
            Input::Established => Opened::Established,
            Input::Data(Kind::Message) => Opened::Message(wire::plaintext(frame)),
            Input::Data(_) => return Err(self.fail(Fault::Unwanted).into()),
        })
    }

    /// Ends the session in both directions. Go on opening frames to learn the outcome:
    /// [`Fault::Closed`] if the peer has received every message, and another fault if not.
    pub fn close(&mut self) {
        self.close_with_unread(0);
    }

    /// Starts a new handshake with the same peer, and discards the messages that are on their way.
    /// If one has started already, it does nothing.
    ///
    /// It also revives a session that ended with [`Fault::Forged`], [`Fault::OutOfSequence`],
    /// [`Fault::RejectedByPeer`] or [`Fault::Unsent`] after its handshake.
    ///
    /// # Errors
    ///
    /// Any other fault that ended the session.
    pub fn reset(&mut self) -> Result<(), Error> {
        match self.phase {
            Phase::Open | Phase::Ended(_) if self.last_handshake.is_some() => {
                Ok(self.send_hello()?)
            }
            Phase::Ended(_) | Phase::Closing(_) => Err(self.why_not_open().into()),
            _ => Ok(()),
        }
    }

    /// Whether messages can be sealed: no handshake runs, and the session has not been closed or ended.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    /// Fails with the fault that ended the session, if it has ended.
    #[inline(always)]
    pub(crate) fn check(&self) -> Result<(), Fault> {
        match self.phase {
            Phase::Ended(fault) => Err(fault),
            _ => Ok(()),
        }
    }

    /// Returns whether the session has ended and no reset can revive it.
    #[cfg(feature = "service")]
    pub(crate) fn has_ended_for_good(&self) -> bool {
        self.check().is_err() && self.last_handshake.is_none()
    }

    #[cold]
    fn why_not_open(&self) -> Fault {
        match self.phase {
            Phase::Ended(fault) => fault,
            Phase::Closing(_) => Fault::Closed,
            _ => Fault::Unfinished,
        }
    }

    #[inline]
    pub(crate) fn seal_data(
        &mut self,
        kind: Kind,
        associated: &[u8],
        parts: [&[u8]; 2],
        frame: &mut Vec<u8>,
    ) -> Result<(), Error> {
        match (&self.phase, &mut self.keys) {
            (Phase::Open, Some(keys)) => keys.sending.seal(kind, associated, parts, frame),
            _ => Err(self.why_not_open().into()),
        }
    }

    #[inline]
    pub(crate) fn receive(&mut self, associated: &[u8], frame: &mut [u8]) -> Result<Input, Fault> {
        match (&self.phase, &mut self.keys, wire::parse(frame)) {
            (Phase::Open, Some(keys), Ok((kind, _))) if kind.is_data() => {
                keys.receiving.open(associated, frame).map(Input::Data)
            }
            _ => self.receive_control(associated, frame),
        }
        .map_err(|fault| self.fail(fault))
    }

    #[inline(never)]
    fn receive_control(&mut self, associated: &[u8], frame: &mut [u8]) -> Result<Input, Fault> {
        let header = wire::parse(frame);
        let is_reset = self.last_handshake.is_some();
        match (&self.phase, header.map(|(kind, _)| kind).ok()) {
            (Phase::Open | Phase::Ended(_), Some(Kind::HelloAgain)) if is_reset => {
                self.take_hello(frame)?
            }
            (Phase::Ended(fault), _) => return Err(*fault),
            // An empty frame reports that the queues discarded a frame of ours: one connect request too
            // many, or a frame for an inbox that is gone.
            _ if frame.is_empty() => {
                return Err(if is_reset { Fault::Dropped } else { Fault::Busy })
            }
            (Phase::Closing(_), Some(Kind::HelloAgain)) => return Err(self.end(Fault::Undelivered)),
            (Phase::Open | Phase::Closing(_), _) => {
                if !self.open_record(associated, frame)?.is_data() {
                    return Err(Fault::OutOfSequence);
                }
            }
            (_, Some(Kind::Reject)) if frame.len() == HEADER => {
                let reported = u8::try_from(header?.1).ok().and_then(Fault::from_code);
                let known =
                    reported.filter(|fault| matches!(fault, Fault::Busy | Fault::OtherVersion));
                return Err(self.end(known.unwrap_or(Fault::RejectedByPeer)));
            }
            (Phase::AwaitsHello, Some(Kind::Hello)) => self.take_hello(frame)?,
            (Phase::AwaitsWelcome(_), Some(Kind::Welcome)) => self.take_welcome(frame)?,
            // If both reset at once, the first initiator's handshake goes on.
            (Phase::AwaitsWelcome(_), Some(Kind::HelloAgain)) if is_reset => {
                if self.first_role == Role::Responder {
                    self.take_hello(frame)?;
                }
            }
            (Phase::AwaitsWelcome(_), _) if is_reset => self.discard_old(associated, frame)?,
            (Phase::AwaitsHello | Phase::AwaitsWelcome(_), _) => return Err(Fault::Forged),
            (&Phase::AwaitsEvidence(hash), _) => {
                return self.take_evidence(&hash, frame).map(|()| Input::Established)
            }
            (&Phase::AwaitsAccept(peer, hash), _) => {
                return self.take_accept(peer, hash, frame).map(|()| Input::Established)
            }
        }
        Ok(Input::Nothing)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Session");
        fields.field("peer", &self.peer).field("fault", &self.check().err()).finish_non_exhaustive()
    }
}

/// Omits the bytes.
impl fmt::Debug for Opened<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Opened::Nothing => f.write_str("Nothing"),
            Opened::Established => f.write_str("Established"),
            Opened::Message(bytes) => write!(f, "Message({} bytes)", bytes.len()),
        }
    }
}
