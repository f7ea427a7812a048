//! A process's connection to the server. Each thread borrows a worker and a channel for one request.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use fastsgx_keystore_protocol::*;
use fastsgx_trusted::channel::{Opened, Policy, Session};
use fastsgx_untrusted::{attach, Attachment, Call, Error, Fault, Worker};
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{UnparsedPublicKey, ED25519};

use crate::{socket, ClientError};

/// A signature takes longer than a worker spins, and a sleep would add a tenth to that of P-256. So a
/// caller yields for this long at most, while nobody else wants its core.
const POLL: Duration = Duration::from_millis(5);
/// A yield this long gave the core to another thread.
const SLOW_YIELD: Duration = Duration::from_micros(25);
/// More than a channel adds to a message.
const FRAME_OVERHEAD: usize = 256;
/// How long a login waits for its turn after wrong PINs.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);

/// The start of a channel to the enclave. A process can verify no report.
pub fn initiate(worker: &Worker) -> Result<Session, Error> {
    Session::initiate(worker, &Policy::new().allow_insecure_native(), CONTEXT)
}

pub struct Connection {
    /// The key that the server signs its openings with.
    identity: [u8; 32],
    secret: [u8; 16],
    /// A worker gets its channel when it is first used.
    idle: Mutex<Vec<(Worker, Option<Channel>)>>,
    attachment: Attachment,
}

impl Connection {
    pub fn open(socket: &Path) -> Result<Self, ClientError> {
        let (attachment, worker) = attach(socket)?;
        let (identity, mut secret) = (socket::read(socket, socket::IDENTITY)?, [0; 16]);
        SystemRandom::new().fill(&mut secret).map_err(|_| Refusal::Unavailable)?;
        Ok(Connection { identity, secret, idle: Mutex::new(vec![(worker, None)]), attachment })
    }

    pub fn ask(&self, context: Context, request: &Request<'_>) -> Result<Answer, ClientError> {
        let sender = Sender { secret: self.secret, uid: rustix::process::geteuid().as_raw() };
        let message = encode(&(sender, context, request));
        if message.len() > MAX_LEN - FRAME_OVERHEAD {
            let is_data = matches!(request, Request::Sign(..) | Request::Decrypt(..));
            return Err(if is_data { Refusal::DataLength } else { Refusal::BadAttribute }.into());
        }
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let pooled = idle().pop();
        let (mut worker, channel) =
            pooled.map_or_else(|| self.attachment.worker().map(|worker| (worker, None)), Ok)?;
        // Fails if the server has gone, before anything is sent.
        worker.try_recv(SERVER, None)?;
        let mut channel = channel.map_or_else(|| Channel::open(&mut worker, &self.identity), Ok)?;
        let mut waited = Duration::ZERO;
        let answer = loop {
            match channel
                .ask(&mut worker, &message)
                .map_err(|cause| ClientError::Lost { cause, was_sent: true })?
            {
                Err(Refusal::Wait(millis)) if waited < LOGIN_TIMEOUT => {
                    thread::sleep(Duration::from_millis(millis.into()));
                    waited += Duration::from_millis(millis.into());
                }
                answer => break answer,
            }
        };
        idle().push((worker, Some(channel)));
        Ok(answer?)
    }
}

struct Channel {
    session: Session,
    number: u64,
}

impl Channel {
    fn open(worker: &mut Worker, identity: &[u8; 32]) -> Result<Self, ClientError> {
        let mut session = initiate(worker)?;
        let hello = session.take_outgoing().unwrap_or_default();
        let reply = worker.call(SERVER, HELLO, &hello)?.to_vec();
        let Opening { channel: number, frame, signature } = decode(&reply)?;
        UnparsedPublicKey::new(&ED25519, identity)
            .verify(&encode(&(&hello, frame)), signature)
            .map_err(|_| ClientError::Impostor)?;

        session.open(&[], &mut frame.to_vec())?;
        let (evidence, mut channel) =
            (session.take_outgoing().unwrap_or_default(), Channel { session, number });
        let mut accept = channel.carry(worker, &evidence)?;
        channel.session.open(&[], &mut accept)?;
        Ok(channel)
    }

    fn carry(&self, worker: &mut Worker, frame: &[u8]) -> Result<Secret, Error> {
        let call =
            worker.start_call(SERVER, FRAME, &[&self.number.to_le_bytes(), frame].concat())?;
        poll(&call);
        Ok(Secret::new(worker.collect(call)?.to_vec()))
    }

    fn ask(
        &mut self,
        worker: &mut Worker,
        message: &[u8],
    ) -> Result<Result<Answer, Refusal>, Error> {
        let mut frame = Vec::new();
        self.session.seal(&[], message, &mut frame)?;
        let mut reply = self.carry(worker, &frame)?;
        match self.session.open(&[], &mut reply)? {
            Opened::Message(answer) => Ok(decode(answer).and_then(|answer| answer)),
            _ => Err(Fault::Unexpected.into()),
        }
    }
}

fn poll(call: &Call) {
    let start = Instant::now();
    let mut before = start;
    while !call.is_ready() && before - start < POLL {
        thread::yield_now();
        let now = Instant::now();
        if now - std::mem::replace(&mut before, now) > SLOW_YIELD {
            return;
        }
    }
}
