//! An enclave's channel to the server.

use alloc::vec::Vec;
use core::time::Duration;

use fastsgx_trusted::channel::{Opened, Policy, Session};
use fastsgx_trusted::{Error, Fault, Worker};

use crate::wire::{self, Head, Naming, Op, Status, AWAIT_OFFER, CONTEXT, SEALED, SERVER};
use crate::{Binding, Handle, Refusal, SemaphoreError};

type Result<T> = core::result::Result<T, SemaphoreError>;

/// An attested, encrypted channel to the enclave of `fastsgx-semd`. The host can delay or end it, but
/// cannot forge, replay or hide an operation or its result.
///
/// The enclave must be a client of that server, through `attach_enclave`. A channel does one thing at
/// a time, so give each worker its own. After a [`SemaphoreError::Runtime`], every later operation
/// fails too. Dropping it leaves its semaphores open until the enclave detaches.
#[derive(Debug)]
pub struct Semaphores {
    session: Session,
    /// The server's number for the channel.
    number: u64,
    frame: Vec<u8>,
    failure: Option<Error>,
}

impl Semaphores {
    /// Connects to the server, if `policy` accepts its enclave.
    ///
    /// # Errors
    ///
    /// The errors of `Channel::connect`, and [`Refusal::Full`].
    pub fn connect(worker: &mut Worker, policy: &Policy) -> Result<Self> {
        let session = Session::initiate(worker, policy, CONTEXT)?;
        let mut server = Semaphores { session, number: 0, frame: Vec::new(), failure: None };
        while let Some(frame) = server.session.take_outgoing() {
            server.frame = frame;
            server.carry(worker)?;
            if server.frame.is_empty() {
                return Err(Refusal::Full.into());
            }
            if let Err(error) = server.session.open(&[], &mut server.frame).map(drop) {
                // This tells the server, which then forgets the channel.
                server.frame = server.session.take_outgoing().unwrap_or_default();
                let _ = server.carry(worker);
                return Err(error.into());
            }
        }
        server.session.is_open().then_some(server).ok_or(Error::from(Fault::Unfinished).into())
    }

    /// Sends the frame, and replaces it with the server's.
    fn carry(&mut self, worker: &mut Worker) -> core::result::Result<(), Error> {
        let request = [&self.number.to_le_bytes()[..], &self.frame].concat();
        // The host chooses the reply's length.
        let mut reply = [0; 1024];
        let len = worker.call(SERVER, SEALED, &request)?.copy_to(&mut reply)?;
        let (number, frame) = wire::word(&reply[..len]).map_err(|_| Fault::Forged)?;
        (self.number, self.frame) = (number, frame.into());
        Ok(())
    }

    fn ask<const N: usize>(
        &mut self,
        worker: &mut Worker,
        request: &[u8],
    ) -> Result<(Status, [u64; N])> {
        let mut exchange = || {
            self.failure.map_or(Ok(()), Err)?;
            self.session.seal(&[], request, &mut self.frame)?;
            self.carry(worker)?;
            match self.session.open(&[], &mut self.frame)? {
                Opened::Message(reply) => Ok(wire::read_reply(reply)),
                _ => Err(Fault::Unexpected.into()),
            }
        };
        // A reply that came late would pass for that of the next request.
        let reply: core::result::Result<_, Error> = exchange();
        self.failure = reply.err();
        Ok(reply??)
    }

    fn on(&mut self, worker: &mut Worker, op: Op, handle: Handle) -> Result<Status> {
        Ok(self.ask::<0>(worker, &Head::new(op, handle, 0).encode())?.0)
    }

    fn by_name(
        &mut self,
        worker: &mut Worker,
        (op, value): (Op, u32),
        binding: Binding,
        name: &[u8],
    ) -> Result<Handle> {
        let request = Naming::new(name, &binding.encode())?.encode(Head::named(op, value, 0));
        self.ask(worker, &request).map(wire::handle_of)
    }

    /// Opens a semaphore that exists.
    ///
    /// Enclaves that get equal handles have the same semaphore. Compare them over a channel if the host
    /// could have started a second server.
    pub fn open(&mut self, worker: &mut Worker, binding: Binding, name: &[u8]) -> Result<Handle> {
        self.by_name(worker, (Op::Open, 0), binding, name)
    }

    /// Makes and opens a semaphore with `value` tokens, unless the name is taken.
    pub fn create(
        &mut self,
        worker: &mut Worker,
        binding: Binding,
        name: &[u8],
        value: u32,
    ) -> Result<Handle> {
        self.by_name(worker, (Op::Create, value), binding, name)
    }

    /// Opens a semaphore, and first makes it with `value` tokens if the name is free.
    pub fn open_or_create(
        &mut self,
        worker: &mut Worker,
        binding: Binding,
        name: &[u8],
        value: u32,
    ) -> Result<Handle> {
        self.by_name(worker, (Op::OpenOrCreate, value), binding, name)
    }

    /// Frees a name. Its semaphore lasts until everyone has closed it.
    pub fn unlink(&mut self, worker: &mut Worker, binding: Binding, name: &[u8]) -> Result<()> {
        self.by_name(worker, (Op::Unlink, 0), binding, name).map(drop)
    }

    /// Undoes one opening.
    pub fn close(&mut self, worker: &mut Worker, semaphore: Handle) -> Result<()> {
        self.on(worker, Op::Close, semaphore).map(drop)
    }

    /// Takes a token. Waiters get theirs in the order of their arrival.
    pub fn wait(&mut self, worker: &mut Worker, semaphore: Handle) -> Result<()> {
        let mut status = self.on(worker, Op::Wait, semaphore)?;
        while status != Status::Done {
            self.await_offer(worker, Duration::MAX)?;
            status = self.on(worker, Op::Collect, semaphore)?;
        }
        Ok(())
    }

    /// Like [`wait`](Self::wait), but returns `false` after `timeout`, or whenever the host says so.
    pub fn wait_timeout(
        &mut self,
        worker: &mut Worker,
        semaphore: Handle,
        timeout: Duration,
    ) -> Result<bool> {
        if self.on(worker, Op::Wait, semaphore)? == Status::Done {
            return Ok(true);
        }
        self.await_offer(worker, timeout)?;
        Ok(self.on(worker, Op::Settle, semaphore)? == Status::Done)
    }

    fn await_offer(&mut self, worker: &mut Worker, timeout: Duration) -> Result<()> {
        let request = self.number.to_le_bytes();
        match worker.call_timeout(SERVER, AWAIT_OFFER, &request, timeout) {
            Ok(_) | Err(Error::TimedOut) => Ok(()),
            Err(error) => {
                // Withdraw the wait, which would block the others. If this fails too, detaching ends
                // it.
                let _ = worker.try_notify(SERVER, SEALED, &self.number.to_le_bytes());
                self.failure = Some(error);
                Err(error.into())
            }
        }
    }

    /// Takes a token if there is one, and returns whether there was.
    pub fn try_wait(&mut self, worker: &mut Worker, semaphore: Handle) -> Result<bool> {
        Ok(self.on(worker, Op::TryWait, semaphore)? == Status::Done)
    }

    /// Adds a token.
    pub fn post(&mut self, worker: &mut Worker, semaphore: Handle) -> Result<()> {
        self.on(worker, Op::Post, semaphore).map(drop)
    }

    /// The number of tokens.
    pub fn value(&mut self, worker: &mut Worker, semaphore: Handle) -> Result<u32> {
        let (_, [value]) = self.ask(worker, &Head::new(Op::Value, semaphore, 0).encode())?;
        Ok(value as u32)
    }

    /// Closes its semaphores, and the channel.
    pub fn disconnect(mut self, worker: &mut Worker) -> Result<()> {
        self.on(worker, Op::Disconnect, Handle::NONE).map(drop)
    }
}
