//! A client that is about to die, its peer, and the checks that follow its eviction.

use std::fmt::Debug;
use std::time::Duration;

use crate::audit::{
    assert_all_is_back, assert_full_quota, assert_gets_nothing, assert_unregistered, for_clients,
};
use crate::dialogue::{body, collect_now, serve};
use crate::layout::WorkerIndex;
use crate::ledger::MID;
use crate::rig::{Rig, Shape, ENCLAVE};
use crate::stalls::{each_step, naming};
use crate::{words, Call, Eid, Error, Message, Worker};

pub(crate) const SHAPE: Shape = for_clients(5, 4, 6);

/// The kind of domain that the peer belongs to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Peer {
    Enclave,
    Client,
}

pub(crate) const PEERS: [Peer; 2] = [Peer::Enclave, Peer::Client];

pub(crate) const PEER_INDEX: WorkerIndex = WorkerIndex(1);

pub(crate) struct Scene {
    pub(crate) rig: Rig,
    pub(crate) client: Eid,
    pub(crate) peer: Box<Worker>,
}

impl Scene {
    /// Also returns the client's worker, which has the first index.
    pub(crate) fn new(peer: Peer) -> (Self, Box<Worker>) {
        let mut rig = Rig::new(SHAPE);
        let client = rig.admit(0);
        let peer = match peer {
            Peer::Enclave => ENCLAVE,
            Peer::Client => rig.admit(1),
        };
        let (victim, peer) = (rig.worker(client), rig.worker(peer));
        (Scene { rig, client, peer }, victim)
    }

    pub(crate) fn evict(&self) {
        self.rig.evict(self.client);
        assert_unregistered(&self.rig, self.client);
    }

    /// Leaves the peer asleep until there is news of `call`, and of nothing else.
    pub(crate) fn sleep_on(&self, call: &Call) {
        self.peer.wake_handle().arm();
        self.peer.wake_only_for(Some(call));
        assert!(!self.peer.watch_call(call));
        words::park(PEER_INDEX);
    }

    /// Returns the values of the messages that wait for the peer.
    pub(crate) fn drain(&mut self) -> Vec<u64> {
        let messages = std::iter::from_fn(|| self.peer.try_recv(None, None).unwrap());
        messages.map(|message| value_of(&message)).collect()
    }

    /// Evicts a client that was killed, and checks the region. Returns whether it died before its end.
    pub(crate) fn evict_and_finish<T>(self, outcome: Option<T>) -> bool {
        self.evict();
        self.finish();
        outcome.is_none()
    }

    /// Checks the region after the eviction. No message may be left for the peer.
    pub(crate) fn finish(mut self) {
        let next = self.rig.admit(0);
        self.finish_with(next);
    }

    /// Like `finish`, if the block has its next client already, with no worker.
    pub(crate) fn finish_with(self, next: Eid) {
        let Scene { mut rig, client, mut peer } = self;
        let gone = Some(Error::PeerGone(client));
        assert_eq!(peer.try_recv(client, None).err(), gone);
        assert_eq!(peer.try_send(client, MID, 0).err(), gone);
        assert_eq!(peer.try_send_bytes(client, MID, 0, &[]).err(), gone);
        assert_eq!(peer.try_start_call(client, MID, &[]).err(), gone);

        // A slot that was claimed and never filled is closed once it holds up another.
        let eid = peer.eid();
        peer.try_send(eid, MID, 1).unwrap();
        assert_eq!(peer.try_recv(None, None).unwrap().map(|message| message.value), Some(1));
        // A new worker at the dead one's index would overwrite its hazards.
        drop(peer);
        assert_all_is_back(&rig);

        let (mut newcomer, mut peer) = (rig.worker(next), rig.worker(eid));
        [&mut newcomer, &mut peer].into_iter().for_each(|worker| assert_gets_nothing(worker));
        assert_full_quota(&rig, &mut peer, &mut newcomer);
        assert_full_quota(&rig, &mut newcomer, &mut peer);
        converse(&mut peer, &mut newcomer);
        converse(&mut newcomer, &mut peer);
    }
}

fn converse(caller: &mut Worker, server: &mut Worker) {
    let call = start(caller, server.eid(), 70);
    assert!(!call.is_ready(), "a call got another's reply");
    serve(server);
    assert_eq!(collect_now(caller, call), Ok(71));
}

pub(crate) fn start(caller: &mut Worker, to: Eid, number: u8) -> Call {
    caller.try_start_call(to, MID, &body(number)).unwrap()
}

/// Returns the bytes that go with a value.
pub(crate) fn bytes_of(value: u64) -> [u8; 72] {
    [!value as u8; 72]
}

/// Checks that a message is whole.
pub(crate) fn value_of(message: &Message) -> u64 {
    assert_eq!(message.mid, MID, "a message is torn");
    if let Some(buffer) = &message.buffer {
        assert_eq!(buffer.to_vec(), bytes_of(message.value), "a buffer has two owners");
    }
    message.value
}

/// Passes messages one by one, so that the next starts further on: in a lease, or at a link.
pub(crate) fn warm_up(sender: &mut Worker, receiver: &mut Worker, messages: usize) {
    for _ in 0..messages {
        sender.try_send(receiver.eid(), MID, 0).unwrap();
        receiver.try_recv(None, None).unwrap().unwrap();
    }
}

/// Calls `trial` with each step, until it says that the operation ended before that one. A panic
/// names the case.
pub(crate) fn at_each_step(case: impl Debug, mut trial: impl FnMut(usize) -> bool) {
    let steps = each_step(|step| naming((&case, "at step", step), || trial(step)));
    assert!(steps >= 3, "{case:?} has only {steps} steps");
}

/// The ways to send messages, whose values count from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    Word,
    Batch,
    Bytes,
}

pub(crate) const FORMS: [Form; 3] = [Form::Word, Form::Batch, Form::Bytes];

impl Form {
    pub(crate) fn len(self) -> u64 {
        if self == Form::Batch {
            3
        } else {
            1
        }
    }

    /// Returns the number that it has sent with its result. It sleeps if the destination is full.
    pub(crate) fn send(self, worker: &mut Worker, to: Eid) -> (u64, Result<(), Error>) {
        let result = match self {
            Form::Word => worker.send_timeout(to, MID, 1, NAP),
            Form::Bytes => worker.send_bytes_timeout(to, MID, 1, &bytes_of(1), NAP),
            Form::Batch => {
                match worker.send_batch_timeout(to, &[1, 2, 3].map(|value| (MID, value)), NAP) {
                    Err(partial) => return (partial.sent as u64, Err(partial.error)),
                    Ok(()) => Ok(()),
                }
            }
        };
        (result.map_or(0, |()| self.len()), result)
    }
}

/// A timeout that allows one sleep.
pub(crate) const NAP: Duration = Duration::from_millis(1);
