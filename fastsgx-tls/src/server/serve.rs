//! Setting up a server, and its loop over the relay's batches.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;
use std::time::Duration;

use fastsgx_attest::{Collateral, QuotingClient, Verifier};
use fastsgx_trusted::service::Pending;
use fastsgx_trusted::{Eid, Error, Worker};
use rustls::pki_types::UnixTime;
use rustls::server::{NoServerSessionStorage, ServerSessionMemoryCache};
use rustls::time_provider::TimeProvider;
use rustls::ServerConfig;

use super::protocol::{Protocol, Proxy};
use super::sessions::{Sessions, Settings};
use crate::batch::{self, Batch, Port, MAX_MESSAGE_LEN};
use crate::certificate::Certificate;
use crate::count::Count;
use crate::crypto::provider;
use crate::verifier::AttestedVerifier;

/// How many sessions can be resumed. Each handshake of TLS 1.3 adds two.
const RESUMABLE_SESSIONS: usize = 8192;
/// The server sends a part of its answer once it has this many bytes.
const FLUSH_AT: usize = 128 << 10;

/// The time of the relay's last batch. Reading the host's clock would leave the enclave.
#[derive(Debug, Default)]
struct Clock(AtomicU64);

impl TimeProvider for Clock {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_secs(self.0.load(Relaxed))))
    }
}

/// Ends TLS 1.2 and 1.3 for the connections of one relay, on one worker.
///
/// To use more workers, give each a clone with a [`port`](Self::port) and a relay of its own. Clones
/// resume each other's sessions and share the limit on connections. Each has its own other limits.
#[derive(Clone, Debug)]
#[must_use]
pub struct Server {
    settings: Settings,
    certificate: Certificate,
    clock: Arc<Clock>,
}

impl Server {
    /// Presents `certificate` to any client of the relay that names `port`.
    pub fn new(port: Port, certificate: Certificate) -> Self {
        let clock = Arc::default();
        let mut config = Self::configure(&certificate, &clock, None);
        config.session_storage = ServerSessionMemoryCache::new(RESUMABLE_SESSIONS);
        let settings = Settings {
            port,
            config: config.into(),
            clients: None,
            max_connections: 1024,
            max_buffered: 16 << 20,
            connections: Count::default(),
        };
        Server { settings, certificate, clock }
    }

    fn configure(
        certificate: &Certificate,
        clock: &Arc<Clock>,
        clients: Option<Arc<AttestedVerifier>>,
    ) -> ServerConfig {
        let builder = ServerConfig::builder_with_details(provider().into(), clock.clone())
            .with_safe_default_protocol_versions()
            .expect("ring has both versions");
        let builder = match clients {
            Some(verifier) => builder.with_client_cert_verifier(verifier),
            None => builder.with_no_client_auth(),
        };
        builder.with_cert_resolver(Arc::new(certificate.clone()))
    }

    /// Serves another relay.
    pub fn port(mut self, port: Port) -> Self {
        self.settings.port = port;
        self
    }

    /// Accepts only clients that are enclaves which `verifier` accepts. Each connection is verified
    /// afresh, so none is resumed.
    pub fn require_attestation(mut self, verifier: Verifier) -> Self {
        let clients = Some(Arc::new(AttestedVerifier::new(verifier)));
        let mut config = Self::configure(&self.certificate, &self.clock, clients.clone());
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.alpn_protocols = self.settings.config.alpn_protocols.clone();
        (self.settings.config, self.settings.clients) = (config.into(), clients);
        self
    }

    /// Offers these application protocols by ALPN, the preferred one first.
    pub fn alpn(mut self, protocols: &[&str]) -> Self {
        let protocols = protocols.iter().map(|&name| name.into()).collect();
        Arc::make_mut(&mut self.settings.config).alpn_protocols = protocols;
        self
    }

    /// Limits the connections, to 1,024 by default. An eighth of them, and at least 64, may be in
    /// their handshake. Each takes about 4 KiB of heap.
    pub fn max_connections(mut self, connections: u32) -> Self {
        self.settings.max_connections = connections as usize;
        self
    }

    /// Limits the heap for all connections' unfinished records and requests, to 16 MiB by default.
    /// Past that, the connections that have made no progress for longest are ended.
    pub fn max_buffered(mut self, bytes: usize) -> Self {
        self.settings.max_buffered = bytes;
        self
    }

    /// Runs `protocol` on every connection, until the worker is stopped.
    ///
    /// # Errors
    ///
    /// Those of [`Worker::recv`] and [`Worker::send_bytes`]. No client ends it.
    pub fn serve(self, worker: &mut Worker, protocol: impl Protocol) -> Result<(), Error> {
        self.run(worker, Sessions::new(self.settings.clone(), protocol, false))
    }

    /// Passes every connection's plaintext to and from the relay's backend, and fails as
    /// [`serve`](Self::serve) does. **The host can read and change that plaintext.**
    pub fn proxy(self, worker: &mut Worker) -> Result<(), Error> {
        self.run(worker, self.proxy_sessions())
    }

    pub(crate) fn proxy_sessions(&self) -> Sessions<Proxy> {
        Sessions::new(self.settings.clone(), Proxy, true)
    }

    pub(crate) fn set_time(&self, now: u64) {
        self.clock.0.store(now, Relaxed);
    }

    fn run(&self, worker: &mut Worker, mut sessions: Sessions<impl Protocol>) -> Result<(), Error> {
        let mid = self.settings.port.batches();
        let (mut incoming, mut renewal) = (Vec::new(), None);
        loop {
            let message = worker.recv(Eid::HOST, mid)?;
            if message.value == batch::HELLO {
                sessions.forget_all();
                worker.send(Eid::HOST, mid, batch::READY + sessions.max_connections() as u64)?;
                continue;
            }
            self.set_time(message.value);
            incoming.clear();
            if let Some(buffer) = message.buffer.filter(|it| it.len() <= MAX_MESSAGE_LEN) {
                buffer.append_to(&mut incoming)?;
            }
            for event in batch::events(&incoming) {
                self.flush(worker, &mut sessions.out, batch::WHOLE)?;
                sessions.handle(worker, event);
            }
            sessions.send_queued(|out| self.flush(worker, out, batch::WHOLE))?;
            self.flush(worker, &mut sessions.out, batch::LAST)?;
            self.renew(worker, message.value, &mut renewal);
        }
    }

    /// Sends what has been written of an answer, if that is much or if it is the end.
    fn flush(&self, worker: &mut Worker, out: &mut Batch, value: u64) -> Result<(), Error> {
        let (mid, mut rest) = (self.settings.port.batches(), out.bytes());
        if value != batch::LAST && rest.len() < FLUSH_AT {
            return Ok(());
        }
        while let Some((part, tail @ [_, ..])) = rest.split_at_checked(MAX_MESSAGE_LEN) {
            worker.send_bytes(Eid::HOST, mid, batch::PARTIAL, part)?;
            rest = tail;
        }
        worker.send_bytes(Eid::HOST, mid, value, rest)?;
        out.clear();
        Ok(())
    }

    /// Renews the certificate's collateral. It never waits, since the host may have to ask a server.
    fn renew(&self, worker: &mut Worker, now: u64, call: &mut Option<CollateralCall>) {
        if let Some(ready) = call.take_if(|call| call.is_ready()) {
            let answer = ready.collect(worker).unwrap_or_else(|error| Err(error.to_string()));
            self.certificate.finish_renewal(answer);
        }
        if call.is_none() {
            let start =
                |quote: Vec<u8>| QuotingClient(Eid::HOST).collateral(&quote).try_start(worker);
            *call = self.certificate.begin_renewal(now).map(start).and_then(Result::ok);
        }
    }
}

type CollateralCall = Pending<Result<Collateral, String>>;
