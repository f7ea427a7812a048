//! One channel: its session, and the way of each message through the gate.

use alloc::vec::Vec;

use fastsgx_trusted::channel::{Opened, Session};
use fastsgx_trusted::{Eid, Error, Fault, Identity, Mid, Worker};

use crate::wire::{event, Plaintext, Routing};
use crate::{Body, Gate, Inbound, Kind, Message, Outbound};

const ACCESS_DENIED: &str = "org.freedesktop.DBus.Error.AccessDenied";

/// Why a command leaves no channel behind.
pub(crate) enum Stop {
    Full,
    Ended(Fault),
    Oversized(usize),
    Runtime(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::Channel { fault, .. } => Stop::Ended(fault),
            Error::TooLarge { len, .. } => Stop::Oversized(len),
            other => Stop::Runtime(other),
        }
    }
}

const MALFORMED: Stop = Stop::Ended(Fault::Unwanted);

/// What one command works with.
pub(crate) struct Desk<'a> {
    pub(crate) worker: &'a mut Worker,
    pub(crate) gate: &'a mut dyn Gate,
    pub(crate) frame: &'a mut Vec<u8>,
}

pub(crate) struct Link {
    number: u64,
    session: Session,
    is_open: bool,
    calls: u64,
}

fn tell(worker: &mut Worker, event: Mid, value: u64, bytes: &[u8]) -> Result<(), Stop> {
    Ok(worker.try_send_bytes(Eid::HOST, event, value, bytes)?)
}

/// The plaintext of a body that the gate has made.
fn encode(call: u64, error_name: &str, body: &Body) -> Result<Vec<u8>, Stop> {
    let plaintext = Plaintext { call, error_name, signature: &body.signature, body: &body.bytes };
    plaintext.encode().ok_or(Stop::Oversized(body.bytes.len()))
}

impl Link {
    pub(crate) fn new(number: u64, session: Session) -> Self {
        Link { number, session, is_open: false, calls: 0 }
    }

    /// The message as the gate sees it.
    fn view<'a>(&'a self, routing: &'a [u8], plaintext: &'a [u8]) -> Result<Message<'a>, Stop> {
        let Routing { kind, path, interface, member, .. } =
            Routing::decode(routing).ok_or(MALFORMED)?;
        let Plaintext { call, error_name, signature, body } =
            Plaintext::decode(plaintext).ok_or(MALFORMED)?;
        let (channel, peer) = (self.number, self.peer()?);
        Ok(Message {
            channel,
            peer,
            kind,
            call,
            path,
            interface,
            member,
            error_name,
            signature,
            body,
        })
    }

    /// Gives the frame.
    fn encrypt<'a>(
        &mut self,
        routing: &[u8],
        plaintext: &[u8],
        frame: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], Stop> {
        self.session.seal(routing, plaintext, frame)?;
        Ok(frame)
    }

    pub(crate) fn seal(&mut self, desk: &mut Desk<'_>, routed: &mut [u8]) -> Result<(), Stop> {
        let (plaintext, routing) = Routing::detach(routed).ok_or(MALFORMED)?;
        if routing.first() == Some(&(Kind::Call as u8)) {
            self.calls += 1;
            plaintext.get_mut(..8).ok_or(MALFORMED)?.copy_from_slice(&self.calls.to_le_bytes());
        }
        let message = self.view(routing, plaintext)?;
        let replacement = match desk.gate.outbound(&message) {
            Outbound::Send => None,
            Outbound::SendInstead(body) => Some(encode(message.call, message.error_name, &body)?),
            Outbound::Refuse => return tell(desk.worker, event::STOPPED, 0, &[]),
        };
        let frame =
            self.encrypt(routing, replacement.as_deref().unwrap_or(plaintext), desk.frame)?;
        tell(desk.worker, event::SEALED, 0, frame)
    }

    pub(crate) fn open(&mut self, desk: &mut Desk<'_>, routed: &mut [u8]) -> Result<(), Stop> {
        let (frame, routing) = Routing::detach(routed).ok_or(MALFORMED)?;
        let opened = self.session.open(routing, frame)?;
        self.hand_out_control(desk.worker)?;
        let plaintext = match opened {
            Opened::Message(plaintext) => plaintext,
            Opened::Established => {
                self.is_open = true;
                return tell(desk.worker, event::ESTABLISHED, 0, &self.peer()?.to_bytes());
            }
            _ => return self.unsettle(desk.worker),
        };
        let message = self.view(routing, plaintext)?;
        let Message { call, kind, .. } = message;
        let (answer, error_name, body) = match desk.gate.inbound(&message) {
            Inbound::Deliver => return tell(desk.worker, event::DELIVERED, 0, plaintext),
            Inbound::DeliverInstead(body) => {
                return tell(
                    desk.worker,
                    event::DELIVERED,
                    0,
                    &encode(call, message.error_name, &body)?,
                )
            }
            _ if kind != Kind::Call => return tell(desk.worker, event::STOPPED, 0, &[]),
            Inbound::Answer(body) => (Kind::Reply, "", body),
            Inbound::AnswerError(name, body) => (Kind::Error, name, body),
            Inbound::Withhold => {
                (Kind::Error, ACCESS_DENIED, Body::text("the enclave does not take this call"))
            }
        };
        let (asked, mut routing) = (Routing::decode(routing).ok_or(MALFORMED)?, Vec::new());
        Routing::answer(answer, asked.call_serial, asked.destination, asked.sender)
            .encode(&mut routing);
        let frame = self.encrypt(&routing, &encode(call, error_name, &body)?, desk.frame)?;
        tell(desk.worker, event::ANSWERED, answer as u64, frame)
    }

    pub(crate) fn reset(&mut self, worker: &mut Worker) -> Result<(), Stop> {
        self.session.reset()?;
        self.unsettle(worker)
    }

    /// Tells the host, once, that an open channel is in a handshake again.
    fn unsettle(&mut self, worker: &mut Worker) -> Result<(), Stop> {
        match core::mem::take(&mut self.is_open) {
            true => tell(worker, event::RESETTING, 0, &[]),
            false => Ok(()),
        }
    }

    pub(crate) fn close(&mut self) -> Result<(), Stop> {
        self.session.close();
        Err(Stop::Ended(Fault::Closed))
    }

    /// It also ends every command, failed ones included.
    pub(crate) fn hand_out_control(&mut self, worker: &mut Worker) -> Result<(), Stop> {
        self.session.take_outgoing().map_or(Ok(()), |frame| tell(worker, event::CONTROL, 0, &frame))
    }

    fn peer(&self) -> Result<&Identity, Stop> {
        self.session.peer().ok_or(Stop::Ended(Fault::Unfinished))
    }
}
