//! The table of channels, and the host's commands.

use alloc::{boxed::Box, vec::Vec};
use core::fmt;

use fastsgx_trusted::channel::{Policy, Session, SessionTable};
use fastsgx_trusted::{Buffer, Eid, Error, Fault, Message, Mutex, Worker};

use crate::link::{Context, Link, Stop};
use crate::wire::{command, event, VERSION};
use crate::Gate;

/// Carries out what the connection that owns this enclave has asked for, and returns.
///
/// The connection runs the start routine on its own thread, once for each message. Only the first
/// run calls `init`, so an enclave has one endpoint.
///
/// # Errors
///
/// Those of the runtime, and [`Error::Full`] while another worker is in here. Return them from the
/// start routine: an honest host causes none.
pub fn serve(worker: &mut Worker, init: impl FnOnce() -> Endpoint) -> Result<(), Error> {
    let endpoint = worker.shared(|| Mutex::new(init()));
    let mut endpoint = endpoint.try_lock().ok_or(Error::Full)?;
    worker.try_recv(None, None)?.map_or(Ok(()), |command| endpoint.execute(worker, command))
}

/// An enclave's end of all its D-Bus channels.
pub struct Endpoint {
    policy: Policy,
    gate: Box<dyn Gate>,
    links: SessionTable<Box<Link>>,
    /// The enclave's own copy of a command's bytes.
    input: Vec<u8>,
    frame: Vec<u8>,
}

impl Endpoint {
    /// An endpoint that talks to the enclaves that `policy` accepts, whichever side opens the
    /// channel. Build the policy from constants: the host chooses the start-up bytes.
    pub fn new(policy: Policy, gate: impl Gate) -> Self {
        Endpoint {
            policy,
            gate: Box::new(gate),
            links: SessionTable::new(256),
            input: Vec::new(),
            frame: Vec::new(),
        }
    }

    /// The most channels at one time, unfinished handshakes included: 256 by default.
    #[must_use]
    pub fn max_channels(mut self, channels: usize) -> Self {
        self.links = SessionTable::new(channels);
        self
    }

    fn execute(&mut self, worker: &mut Worker, command: Message) -> Result<(), Error> {
        let Message { mid, value: number, buffer, .. } = command;
        let outcome = match self.copy_in(buffer).map(|()| mid) {
            Err(error) => Err(error.into()),
            Ok(command::HELLO) => return worker.try_send(Eid::HOST, event::VERSION, VERSION),
            Ok(command::INITIATE | command::RESPOND) => {
                self.add(worker, number, mid == command::INITIATE)
            }
            _ => Ok(()),
        };
        let mut link = self.links.take((Eid::HOST, number));
        let outcome = outcome.and_then(|()| {
            let link = link.as_mut().ok_or(Stop::Ended(Fault::Closed))?;
            let cx = &mut Context { worker, gate: &mut *self.gate, frame: &mut self.frame };
            let outcome = match mid {
                command::INITIATE | command::RESPOND => Ok(()),
                command::SEAL => link.seal(cx, &mut self.input),
                command::OPEN => link.open(cx, &mut self.input),
                command::RESET => link.reset(cx),
                command::CLOSE => link.close(),
                _ => Err(Stop::Ended(Fault::Dropped)),
            };
            link.flush_control(cx.worker).and(outcome)
        });
        let was_open = outcome.is_err() && link.as_ref().is_some_and(|link| link.peer().is_ok());
        self.links.put_back((Eid::HOST, number), link.filter(|_| outcome.is_ok()));
        let (event, value) = match outcome {
            Ok(()) => return Ok(()),
            Err(Stop::Full) => (Ok(event::FULL), self.links.limit() as u64),
            Err(Stop::Ended(fault)) => (Ok(event::ENDED), fault.code().into()),
            Err(Stop::Oversized(len)) => (Ok(event::OVERSIZED), len as u64),
            Err(Stop::Runtime(Error::OutOfMemory)) => (Ok(event::OUT_OF_MEMORY), 0),
            Err(Stop::Runtime(error)) => (Err(error), 0),
        };
        if was_open {
            self.gate.ended(number);
        }
        worker.try_send(Eid::HOST, event?, value)
    }

    fn copy_in(&mut self, buffer: Option<Buffer>) -> Result<(), Error> {
        self.input.clear();
        let Some(buffer) = buffer else { return Ok(()) };
        // Freeing the old block first keeps the heap from holding both.
        if self.input.capacity() < buffer.len() {
            self.input = Vec::new();
        }
        buffer.append_to(&mut self.input)
    }

    fn add(&mut self, worker: &Worker, number: u64, initiates: bool) -> Result<(), Stop> {
        // The prefix keeps a host from passing this handshake off as one of another transport.
        let mut context = Vec::from(&b"fastsgx-dbus 1\0"[..]);
        context.extend(self.input.iter().take(MAX_CONTEXT));
        let session = match initiates {
            true => Session::initiate(worker, &self.policy, &context)?,
            false => Session::respond(worker, &self.policy, &context),
        };
        let added = self.links.insert((Eid::HOST, number), Box::new(Link::new(number, session)));
        added.map_err(|fault| if fault == Fault::Busy { Stop::Full } else { Stop::Ended(fault) })
    }
}

/// The longest context of a handshake. It is enough for two bus names and a number.
const MAX_CONTEXT: usize = 1024;

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").finish_non_exhaustive()
    }
}
