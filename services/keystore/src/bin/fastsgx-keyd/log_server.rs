//! The host's end of its channel to the enclave: the notices that it sends, and the audit entries that it
//! receives.

use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use fastsgx_keystore::initiate;
use fastsgx_keystore_protocol::host::{Notice, AUDIT, HANDSHAKE, NOTICE};
use fastsgx_keystore_protocol::{decode, encode, SERVER};
use fastsgx_trusted::channel::{Opened, Session};
use fastsgx_untrusted::{Error, Fault, Request, Worker};

use crate::audit::AuditLog;

/// The worker sleeps this long after audit entries, so that a busy server's entries come in batches and
/// need no wake-up.
const BATCH_DELAY: Duration = Duration::from_millis(10);
const BATCH: usize = 1024;

#[derive(Clone)]
pub struct Channel(Arc<Mutex<Session>>);

impl Channel {
    pub fn open(worker: &mut Worker) -> Result<Self, Error> {
        let mut session = initiate(worker)?;
        while let Some(frame) = session.take_outgoing() {
            session.open(&[], &mut worker.call(SERVER, HANDSHAKE, &frame)?.to_vec())?;
        }
        Ok(Channel(Arc::new(session.into())))
    }

    fn session(&self) -> MutexGuard<'_, Session> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the enclave's reply. Notices must not overtake each other, so only one worker sends them.
    pub fn tell(&self, worker: &mut Worker, notice: &Notice) -> Result<Vec<u8>, Error> {
        let mut frame = Vec::new();
        self.session().seal(&[], &encode(notice), &mut frame)?;
        Ok(worker.call(SERVER, NOTICE, &frame)?.to_vec())
    }
}

pub struct LogServer {
    pub channel: Channel,
    pub log: AuditLog,
    /// Takes the enclave's other requests, which are for quotes and can take minutes.
    pub quoter: SyncSender<Request>,
}

impl LogServer {
    /// Serves until the worker is stopped. An entry that was forged, changed or dropped ends it, and so
    /// the server.
    pub fn run(mut self, worker: &mut Worker) -> Result<(), Error> {
        loop {
            let served = self.serve_batch(worker);
            self.log.flush();
            match served {
                Ok(true) => thread::sleep(BATCH_DELAY),
                // The next receive that waits discards the plain messages that have caused that.
                Ok(false) | Err(Error::Backlog { .. }) => {}
                Err(Error::Stopped) => break,
                Err(error) => return Err(error),
            }
        }
        self.log.close();
        Ok(())
    }

    /// Serves the requests that have arrived, and returns whether the worker may now sleep.
    fn serve_batch(&mut self, worker: &mut Worker) -> Result<bool, Error> {
        let first = worker.recv_request(None, None)?;
        let mut may_sleep = self.serve(first)?;
        for _ in 1..BATCH {
            let Some(request) = worker.try_recv_request(None, None)? else { return Ok(may_sleep) };
            may_sleep = self.serve(request)?;
        }
        Ok(false)
    }

    /// Serves one request, and returns whether it was an entry of the log.
    fn serve(&mut self, request: Request) -> Result<bool, Error> {
        if request.from != SERVER {
            return Ok(false);
        } else if request.mid != AUDIT {
            // A request that finds no room is dropped, which its caller hears of.
            let _ = self.quoter.try_send(request);
            return Ok(false);
        }
        let mut frame = request.payload.to_vec();
        let Opened::Message(entry) = self.channel.session().open(&[], &mut frame)? else {
            return Err(Fault::Unexpected.into());
        };
        self.log.add(decode(entry).map_err(|_| Fault::Unexpected)?);
        Ok(true)
    }
}
