//! How a relay reaches its server.

use std::time::Duration;

use fastsgx_untrusted::{Eid, Error, Worker};

use crate::batch::{self, Port};
use crate::server::{Proxy, Server, Sessions};

/// Whole events of the server, and whether they end its answer to a batch.
pub(super) type Answer<'a> = (&'a [u8], bool);

pub(super) trait Link: Send + 'static {
    /// Waits for the server, and returns its limit on connections.
    fn open(&mut self, worker: &mut Worker) -> Result<usize, Error>;

    /// Sends a batch, with the seconds since 1970.
    fn submit(&mut self, worker: &mut Worker, batch: &[u8], now: u64) -> Result<(), Error>;

    /// Returns the next part of an answer, if that comes within `timeout`.
    fn collect(
        &mut self,
        worker: &mut Worker,
        timeout: Duration,
    ) -> Result<Option<Answer<'_>>, Error>;
}

/// The queues to a server in an enclave.
pub(super) struct Queues {
    eid: Eid,
    port: Port,
    answer: Vec<u8>,
}

impl Queues {
    pub(super) fn new(eid: Eid, port: Port) -> Self {
        Queues { eid, port, answer: Vec::new() }
    }
}

impl Link for Queues {
    fn open(&mut self, worker: &mut Worker) -> Result<usize, Error> {
        worker.send(self.eid, self.port.batches(), batch::HELLO)?;
        loop {
            // Answers to an earlier relay may come first.
            let value = worker.recv(self.eid, self.port.batches())?.value;
            if let Some(max_connections) = value.checked_sub(batch::READY) {
                return Ok(max_connections as usize);
            }
        }
    }

    fn submit(&mut self, worker: &mut Worker, batch: &[u8], now: u64) -> Result<(), Error> {
        worker.send_bytes(self.eid, self.port.batches(), now.max(batch::HELLO + 1), batch)
    }

    fn collect(
        &mut self,
        worker: &mut Worker,
        timeout: Duration,
    ) -> Result<Option<Answer<'_>>, Error> {
        let (eid, mid) = (self.eid, self.port.batches());
        let first = match timeout.is_zero() {
            true => worker.try_recv(eid, mid).and_then(|it| it.ok_or(Error::TimedOut)),
            false => worker.recv_timeout(eid, mid, timeout),
        };
        let mut message = match first {
            Err(Error::TimedOut) => return Ok(None),
            first => first?,
        };
        self.answer.clear();
        loop {
            if let Some(buffer) = message.buffer.take() {
                buffer.append_to(&mut self.answer)?;
            }
            if message.value != batch::PARTIAL {
                return Ok(Some((&self.answer, message.value == batch::LAST)));
            }
            message = worker.recv(eid, mid)?;
        }
    }
}

/// A proxy that runs on the relay's own thread, in no enclave.
pub(super) struct Inline {
    server: Server,
    sessions: Sessions<Proxy>,
}

impl Inline {
    pub(super) fn new(server: Server) -> Self {
        Inline { sessions: server.proxy_sessions(), server }
    }
}

impl Link for Inline {
    fn open(&mut self, _: &mut Worker) -> Result<usize, Error> {
        Ok(self.sessions.max_connections())
    }

    fn submit(&mut self, worker: &mut Worker, batch: &[u8], now: u64) -> Result<(), Error> {
        self.server.set_time(now);
        self.sessions.out.clear();
        batch::events(batch).for_each(|event| self.sessions.handle(worker, event));
        Ok(())
    }

    fn collect(&mut self, _: &mut Worker, _: Duration) -> Result<Option<Answer<'_>>, Error> {
        Ok(Some((self.sessions.out.bytes(), true)))
    }
}
