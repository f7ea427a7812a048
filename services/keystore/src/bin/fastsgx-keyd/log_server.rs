//! The host's worker that receives the enclave's log.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use fastsgx_daemon::log;
use fastsgx_keystore_protocol::host::{LogRecord, LOG};
use fastsgx_keystore_protocol::{decode, SERVER};
use fastsgx_trusted::channel::{Opened, Session};
use fastsgx_untrusted::{Error, Fault, Request, Worker};

use crate::audit::{AuditLog, Clients};

/// The worker sleeps this long after audit entries, so that a busy server's entries come in batches and
/// need no wake-up.
const BATCH_DELAY: Duration = Duration::from_millis(10);
const BATCH: usize = 1024;

pub struct LogServer {
    pub session: Session,
    pub store: PathBuf,
    pub log: AuditLog,
    pub clients: Arc<Mutex<Clients>>,
}

impl LogServer {
    /// Serves until the worker is stopped. A request that was forged, changed or dropped ends it, and
    /// so the server.
    pub fn run(mut self, worker: &mut Worker) -> Result<(), Error> {
        loop {
            let served = self.serve_batch(worker);
            self.log.flush();
            match served {
                Ok(true) => thread::sleep(BATCH_DELAY),
                // The next receive that waits discards the plain messages that have caused that.
                Ok(false) | Err(Error::Backlog { .. }) => {}
                Err(error) => return Err(error),
            }
        }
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

    /// Serves one request, and returns whether it was a record of the log.
    fn serve(&mut self, request: Request) -> Result<bool, Error> {
        if (request.from, request.mid) != (SERVER, LOG) {
            return Ok(false);
        }
        let mut frame = request.payload.to_vec();
        let Opened::Message(record) = self.session.open(&[], &mut frame)? else {
            return Err(Fault::Unexpected.into());
        };
        match decode(record).map_err(|_| Fault::Unexpected)? {
            LogRecord::Audit(entry) => {
                self.log.add(&self.clients.lock().unwrap_or_else(PoisonError::into_inner), entry)
            }
            LogRecord::Failure(name, cause) => {
                log!("cannot change {:?}: {cause}", self.store.join(name))
            }
        }
        Ok(true)
    }
}
