//! The channel to the host, which tells of the clients and writes the audit log.

use std::sync::Mutex;

use fastsgx_keystore_protocol::host::{Entry, Notice, AUDIT};
use fastsgx_keystore_protocol::{decode, encode, Refusal, CONTEXT};
use fastsgx_trusted::channel::{Opened, Policy, Session};
use fastsgx_trusted::{Eid, Worker};

use crate::lock::lock;

/// Creates a session that accepts any peer: the host and the clients are processes, which cannot be
/// attested.
pub(crate) fn respond(worker: &Worker) -> Session {
    Session::respond(worker, &Policy::new().allow_insecure_native(), CONTEXT)
}

#[derive(Default)]
pub(crate) struct HostChannel(Mutex<Option<Session>>);

impl HostChannel {
    pub(crate) fn handshake(&self, worker: &Worker, frame: &mut [u8]) -> Option<Vec<u8>> {
        let mut session = lock(&self.0);
        let session = session.get_or_insert_with(|| respond(worker));
        session.open(&[], frame).ok()?;
        session.take_outgoing()
    }

    pub(crate) fn open(&self, frame: &mut [u8]) -> Option<Notice> {
        match lock(&self.0).as_mut()?.open(&[], frame) {
            Ok(Opened::Message(notice)) => decode(notice).ok(),
            _ => None,
        }
    }

    /// The lock lasts until the frame is in the queue, so frames arrive in order.
    pub(crate) fn audit(&self, worker: &mut Worker, entry: &Entry<'_>) -> Result<(), Refusal> {
        let (message, mut frame) = (encode(entry), Vec::new());
        let mut session = lock(&self.0);
        let sealed = session.as_mut().ok_or(Refusal::Unavailable)?.seal(&[], &message, &mut frame);
        let sent = sealed.and_then(|()| worker.notify(Eid::HOST, AUDIT, &frame));
        sent.map_err(|_| Refusal::Unavailable)
    }
}
