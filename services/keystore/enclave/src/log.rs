//! A channel to the host, which writes the audit log and the server's own log.

use alloc::vec::Vec;

use fastsgx_keystore_protocol::host::{LogRecord, LOG};
use fastsgx_keystore_protocol::{encode, Refusal, CONTEXT};
use fastsgx_trusted::channel::{Policy, Session};
use fastsgx_trusted::{Eid, Mutex, Worker};

/// Creates a session that accepts any peer: the host and the clients are processes, which cannot be
/// attested.
pub(crate) fn respond(worker: &Worker) -> Session {
    Session::respond(worker, &Policy::new().allow_insecure_native(), CONTEXT)
}

#[derive(Default)]
pub(crate) struct Log(Mutex<Option<Session>>);

impl Log {
    pub(crate) fn handshake(&self, worker: &mut Worker, frame: &mut [u8]) -> Option<Vec<u8>> {
        let mut session = self.0.lock(worker);
        let session = session.get_or_insert_with(|| respond(worker));
        session.open(&[], frame).ok()?;
        session.take_outgoing()
    }

    /// The lock lasts until the frame is in the queue, so frames arrive in order.
    pub(crate) fn send(&self, worker: &mut Worker, record: LogRecord<'_>) -> Result<(), Refusal> {
        let (message, mut frame) = (encode(&record), Vec::new());
        let mut session = self.0.lock(worker);
        let sealed = session.as_mut().ok_or(Refusal::Unavailable)?.seal(&[], &message, &mut frame);
        let sent = sealed.and_then(|()| worker.notify(Eid::HOST, LOG, &frame));
        sent.map_err(|_| Refusal::Unavailable)
    }
}
