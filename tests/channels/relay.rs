//! A relay between the ends of a channel, which passes on only what the test tells it to.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use fastsgx_common::internal::{Endpoint, Envelope, Frame, Inbox};
use fastsgx_trusted::channel::{Session, Transport};

use crate::world::*;

/// One of the two ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Side(usize);

pub const ACCEPTOR: Side = Side(0);
pub const CALLER: Side = Side(1);

/// Who sends each frame of a handshake.
pub const HANDSHAKE: [Side; 4] = [CALLER, ACCEPTOR, CALLER, ACCEPTOR];

impl Side {
    pub fn other(self) -> Side {
        Side(1 - self.0)
    }
}

/// A frame, or an error that a test wants the transport to report.
pub type Arrival = Result<Vec<u8>, Error>;

/// A transport that has nothing to do with the runtime.
pub struct Pipe(pub Sender<Arrival>, Receiver<Arrival>);

impl Pipe {
    pub fn pair() -> (Pipe, Pipe) {
        let (there, back) = (mpsc::channel(), mpsc::channel());
        (Pipe(there.0, back.1), Pipe(back.0, there.1))
    }
}

impl Transport for Pipe {
    fn max_frame_len(&self) -> usize {
        512
    }

    fn send(&mut self, _: &mut Worker, frame: &[u8], _: Duration) -> Result<(), Error> {
        assert!(frame.len() <= self.max_frame_len());
        self.0.send(Ok(frame.into())).map_err(|_| Error::PeerGone(HOST))
    }

    fn recv(&mut self, _: &mut Worker, frame: &mut Vec<u8>, wait: Duration) -> Result<(), Error> {
        self.1.recv_timeout(wait).map_err(|_| Error::TimedOut)?.map(|next| *frame = next)
    }

    fn send_later(&mut self, frame: Vec<u8>) -> bool {
        self.0.send(Ok(frame)).is_ok()
    }
}

pub fn bytes_of(frame: &Frame) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame.copy_to(&mut bytes).unwrap();
    bytes
}

/// The relay's connection to one end.
enum Leg {
    /// With the end's own pipe, until the end has taken it.
    Pipe(Pipe, Option<Pipe>),
    /// The caller connects to the host's port, and the host to the acceptor's.
    Queues(Box<Worker>, Inbox, Envelope),
}

/// No number is used twice, so a relay gets no frame that was meant for an earlier one.
static INBOXES: AtomicU32 = AtomicU32::new(1 << 30);

pub const CARRIERS: [fn(&World) -> Relay; 2] = [Relay::on_pipes, Relay::on_queues];

pub struct Relay([Leg; 2]);

impl Relay {
    pub fn on_pipes(_: &World) -> Self {
        Relay([Pipe::pair(), Pipe::pair()].map(|(ours, theirs)| Leg::Pipe(ours, Some(theirs))))
    }

    pub fn on_queues(world: &World) -> Self {
        Relay([E1, E2].map(|to| {
            let host = world.host();
            let inbox = host.open_inbox(INBOXES.fetch_add(1, Relaxed)).unwrap();
            let envelope =
                Envelope { to, endpoint: Endpoint::Port(PORT.0), reply_to: inbox.number() };
            Leg::Queues(host.into(), inbox, envelope)
        }))
    }

    /// Waits for the next frame from an end.
    pub fn take(&mut self, from: Side) -> Vec<u8> {
        self.take_within(from, TIMEOUT).expect("the end sends a frame")
    }

    pub fn take_within(&mut self, from: Side, timeout: Duration) -> Option<Vec<u8>> {
        match &mut self.0[from.0] {
            Leg::Pipe(pipe, _) => pipe.1.recv_timeout(timeout).ok().map(Result::unwrap),
            Leg::Queues(host, inbox, envelope) => {
                let frame = match from {
                    CALLER => host.recv_at_port(PORT.0, Some(inbox), timeout).ok()?,
                    _ => host.recv_frame(inbox, envelope.to, timeout).ok()?,
                };
                if frame.reply_to != 0 {
                    envelope.endpoint = Endpoint::Inbox(frame.reply_to);
                }
                Some(bytes_of(&frame))
            }
        }
    }

    pub fn give(&mut self, to: Side, frame: &[u8]) {
        match &mut self.0[to.0] {
            Leg::Pipe(pipe, _) => drop(pipe.0.send(Ok(frame.into()))),
            Leg::Queues(host, _, envelope) => host.send_frame(*envelope, frame, NOW).unwrap(),
        }
    }

    /// Passes the next frame on unchanged, and returns a copy.
    pub fn pass(&mut self, from: Side) -> Vec<u8> {
        let frame = self.take(from);
        self.give(from.other(), &frame);
        frame
    }

    pub fn pass_handshake(&mut self) {
        HANDSHAKE.into_iter().for_each(|from| drop(self.pass(from)));
    }

    /// The call with which an end runs its side of the handshake.
    pub fn opener(&mut self, side: Side) -> impl FnOnce(&mut Worker) -> Result<Channel, Error> {
        let pipe =
            if let Leg::Pipe(_, theirs) = &mut self.0[side.0] { theirs.take() } else { None };
        move |worker| {
            let session = match (&pipe, side) {
                (None, ACCEPTOR) => return accept(worker),
                (None, _) => return connect(worker, HOST),
                (Some(_), ACCEPTOR) => Session::respond(worker, &policy(), b"pipes"),
                (Some(_), _) => Session::initiate(worker, &policy(), b"pipes")?,
            };
            Channel::over(worker, pipe.unwrap(), session, TIMEOUT)
        }
    }

    /// Opens a channel through the relay. Returns the acceptor's end, and the caller's.
    pub fn pair(&mut self, world: &World) -> (End, End) {
        let [accept, connect] = [(ACCEPTOR, E1), (CALLER, E2)].map(|(side, eid)| {
            let (open, mut worker) = (self.opener(side), world.worker(eid));
            move || End { channel: open(&mut worker).unwrap(), worker }
        });
        both(|| both(accept, connect), || self.pass_handshake()).0
    }
}
