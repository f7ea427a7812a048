//! Writing to a connection from any worker, at any time.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use fastsgx_trusted::{Eid, Worker};

use crate::batch::{Id, Port};

/// The bytes that wait for a server's next answer.
#[derive(Debug)]
pub(super) struct Outbox {
    port: Port,
    waiting: Mutex<Waiting>,
}

#[derive(Debug, Default)]
struct Waiting {
    bytes: Vec<(Sender, Vec<u8>)>,
    has_woken_relay: bool,
}

impl Outbox {
    pub(super) fn new(port: Port) -> Arc<Self> {
        Arc::new(Outbox { port, waiting: Mutex::default() })
    }

    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().expect("no holder of the lock has panicked")
    }

    /// Takes the bytes of the connections that are still open. The host could give a closed
    /// connection's id to a new one, so the id alone does not decide that.
    pub(super) fn take(&self) -> impl Iterator<Item = (Id, Vec<u8>)> {
        let waiting = mem::take(&mut *self.lock()).bytes.into_iter();
        waiting.filter(|(sender, _)| sender.is_open()).map(|(sender, bytes)| (sender.id, bytes))
    }
}

/// Writes to one [`Connection`](crate::Connection) later, from any worker of the enclave.
#[derive(Clone, Debug)]
pub struct Sender {
    id: Id,
    outbox: Weak<Outbox>,
    /// Alive while the connection is. It is never upgraded.
    life: Weak<()>,
}

impl Sender {
    pub(super) fn new(id: Id, outbox: &Arc<Outbox>, life: &Arc<()>) -> Self {
        Sender { id, outbox: Arc::downgrade(outbox), life: Arc::downgrade(life) }
    }

    /// Returns whether the server still has the connection.
    pub fn is_open(&self) -> bool {
        self.life.strong_count() != 0
    }

    /// Queues `bytes`, and returns whether the connection is still open. It never waits, so the caller
    /// must bound what it sends to a client that does not read.
    pub fn send(&self, worker: &mut Worker, bytes: Vec<u8>) -> bool {
        self.queue(Some(worker), bytes)
    }

    /// Without a worker to wake the relay, the bytes wait for its next batch, a second at most.
    pub(crate) fn queue(&self, worker: Option<&mut Worker>, bytes: Vec<u8>) -> bool {
        let Some(outbox) = self.outbox.upgrade().filter(|_| self.is_open()) else { return false };
        let mut waiting = outbox.lock();
        waiting.bytes.push((self.clone(), bytes));
        if let Some(worker) = worker.filter(|_| !waiting.has_woken_relay) {
            waiting.has_woken_relay = worker.try_send(Eid::HOST, outbox.port.wake_ups(), 0).is_ok();
        }
        true
    }
}
