//! What the host knows of one channel.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use fastsgx_untrusted::Identity;
use zruntime::sync::{Event, EventListener};

use crate::Error;

#[derive(Clone)]
pub(crate) enum Phase {
    Handshake,
    Open,
    Ended(Error),
}

pub(crate) struct Link {
    /// Its number in the enclave.
    pub(crate) number: u64,
    /// What this side's messages name it by: even for the side that opened it, and one more for the other.
    pub(crate) tag: u64,
    /// The unique name of the other side.
    pub(crate) peer_name: String,
    /// Set by the first handshake.
    pub(crate) peer: OnceLock<Identity>,
    /// It changes only under the connection's lock.
    phase: Mutex<Phase>,
    changed: Event,
}

impl Link {
    pub(crate) fn new(number: u64, tag: u64, peer_name: &str) -> Self {
        let (peer, phase, changed) = (OnceLock::new(), Mutex::new(Phase::Handshake), Event::new());
        Link { number, tag, peer_name: peer_name.into(), peer, phase, changed }
    }

    fn lock(&self) -> MutexGuard<'_, Phase> {
        self.phase.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn phase(&self) -> Phase {
        self.lock().clone()
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(*self.lock(), Phase::Ended(_))
    }

    pub(crate) fn enter(&self, phase: Phase) {
        *self.lock() = phase;
        self.changed.notify(usize::MAX);
    }

    pub(crate) fn next_change(&self) -> EventListener {
        self.changed.listen()
    }

    /// Whether another connection has begun it, and has not finished the first handshake.
    pub(crate) fn is_half_open(&self) -> bool {
        self.tag % 2 == 1 && self.peer.get().is_none()
    }
}
