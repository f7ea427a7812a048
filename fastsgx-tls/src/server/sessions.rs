//! A server's connections, and the limits on their number and their memory.
//!
//! The events come from the host, so any of them may come at any time.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use fastsgx_attest::Verified;
use fastsgx_trusted::Worker;
use rustls::ServerConfig;

use super::protocol::{Connection, Protocol};
use super::sender::Outbox;
use super::stream::{Output, Stream};
use crate::batch::{max_handshakes, Batch, Id, Kind, Port};
use crate::count::{Count, Counted};
use crate::verifier::AttestedVerifier;

/// After this many requests or bytes of output, a connection waits until the relay has sent that output.
const TURN_REQUESTS: usize = 64;
const TURN_BYTES: usize = 128 << 10;

/// What a server was set up with.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) port: Port,
    pub(super) config: Arc<ServerConfig>,
    pub(super) clients: Option<Arc<AttestedVerifier>>,
    pub(super) max_connections: usize,
    pub(super) max_buffered: usize,
    /// The connections of this server and of its clones.
    pub(super) connections: Count,
}

struct Session<S> {
    stream: Stream,
    /// `None` during the handshake.
    state: Option<S>,
    client: Option<Box<Verified>>,
    /// Whether the protocol was told that the input has ended.
    has_finished_input: bool,
    /// The bytes of heap that its buffers and its client's certificates took after its last event.
    held: usize,
    /// The number of the last event that began or ended a record of it.
    progressed_at: u64,
    life: Arc<()>,
    _counted: Counted,
}

pub(crate) struct Sessions<P: Protocol> {
    settings: Settings,
    protocol: P,
    /// Whether the host supplies plaintext, as it does for a proxy alone.
    has_backend: bool,
    open: HashMap<Id, Box<Session<P::State>>>,
    handshakes: usize,
    held: usize,
    events: u64,
    outbox: Arc<Outbox>,
    /// The answer to the current batch.
    pub(crate) out: Batch,
}

impl<P: Protocol> Sessions<P> {
    pub(super) fn new(settings: Settings, protocol: P, has_backend: bool) -> Self {
        Sessions {
            outbox: Outbox::new(settings.port),
            settings,
            protocol,
            has_backend,
            open: HashMap::new(),
            handshakes: 0,
            held: 0,
            events: 0,
            out: Batch::default(),
        }
    }

    pub(crate) fn max_connections(&self) -> usize {
        self.settings.max_connections
    }

    pub(super) fn forget_all(&mut self) {
        self.open.clear();
        (self.handshakes, self.held) = (0, 0);
    }

    /// Handles one event of the relay.
    pub(crate) fn handle(&mut self, worker: &mut Worker, (id, kind, bytes): (Id, Kind, &[u8])) {
        self.events += 1;
        if kind == Kind::Open {
            return self.accept(id);
        }
        let Some(mut session) = self.remove(id).filter(|_| kind != Kind::Close) else { return };
        let (stream, out) = (&mut session.stream, &mut self.out);
        let may_forward = self.has_backend && session.state.is_some();
        match kind {
            Kind::Client if !stream.has_input_ended => {
                let kept = stream.ciphertext.len();
                stream.ciphertext.extend_from_slice(bytes);
                stream.advance(out, Output::Nothing);
                if kept == 0 || stream.ciphertext.len() < kept + bytes.len() {
                    session.progressed_at = self.events;
                }
            }
            // Many clients leave out `close_notify`. But one that ends inside a record has failed.
            Kind::ClientEnd if !mem::replace(&mut stream.has_input_ended, true) => {
                stream.is_finished = !stream.ciphertext.is_empty();
            }
            Kind::Backend if may_forward => stream.advance(out, Output::Bytes(bytes)),
            Kind::BackendEnd if may_forward => {
                stream.advance(out, Output::CloseNotify);
                out.push(id, Kind::ClientEnd, &[]);
            }
            Kind::Backend | Kind::BackendEnd => stream.is_finished = true,
            _ => {}
        }
        if session.state.is_none() {
            self.finish_handshake(&mut session);
        }
        self.run_protocol(worker, &mut session);
        self.keep(session);
    }

    /// Encrypts what [senders](super::Sender) have queued, and calls `flush` before each piece.
    pub(super) fn send_queued<E>(
        &mut self,
        mut flush: impl FnMut(&mut Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        for (id, bytes) in self.outbox.take() {
            flush(&mut self.out)?;
            if let Some(mut session) = self.remove(id) {
                session.stream.advance(&mut self.out, Output::Bytes(&bytes));
                self.keep(session);
            }
        }
        Ok(())
    }

    fn accept(&mut self, id: Id) {
        let Settings { max_connections, connections, config, .. } = &self.settings;
        let has_room = connections.get() < *max_connections
            && self.handshakes < max_handshakes(*max_connections);
        let stream = Stream::new(id, Arc::clone(config));
        self.remove(id);
        let Some(stream) = stream.filter(|_| has_room) else {
            return self.out.push(id, Kind::Close, &[]);
        };
        self.keep(Box::new(Session {
            stream,
            state: None,
            client: None,
            has_finished_input: false,
            held: 0,
            progressed_at: self.events,
            life: Arc::new(()),
            _counted: self.settings.connections.add(),
        }));
    }

    fn finish_handshake(&mut self, session: &mut Session<P::State>) {
        let stream = &mut session.stream;
        if stream.tls.is_handshaking() {
            stream.is_finished |= stream.has_input_ended;
            return;
        }
        // rustls has had the certificate verified, and has no way to pass on the result.
        if let Some(verifier) = &self.settings.clients {
            let certificate = stream.tls.peer_certificates().and_then(<[_]>::first);
            let both = certificate.zip(self.settings.config.time_provider.current_time());
            let client = both.and_then(|(it, now)| verifier.verify(it, now).ok());
            let Some(client) = client else { return stream.is_finished = true };
            session.client = Some(client.into());
        }
        session.state = Some(P::State::default());
        self.out.push(stream.id, Kind::Open, &[]);
    }

    /// Gives the protocol one turn with the plaintext that has come.
    fn run_protocol(&mut self, worker: &mut Worker, session: &mut Session<P::State>) {
        let Session { stream, state: Some(state), client, life, .. } = session else { return };
        let mut plaintext = mem::take(&mut stream.plaintext);
        let (mut used, mut requests, limit) = (0, 0, self.out.bytes().len() + TURN_BYTES);
        let (out, outbox, client) = (&mut self.out, &self.outbox, client.as_deref());
        let mut connection = Connection { stream, out, client, outbox, life };
        // A proxy passes on even what came just before a bad record.
        while used < plaintext.len() && (self.has_backend || !connection.stream.is_finished) {
            if requests == TURN_REQUESTS || connection.out.bytes().len() >= limit {
                connection.out.push(connection.stream.id, Kind::Resume, &[]);
                plaintext.drain(..used);
                return connection.stream.plaintext = plaintext;
            }
            match self.protocol.receive(worker, &mut connection, state, &plaintext[used..]) {
                0 => break,
                len => (used, requests) = (used + len, requests + 1),
            }
        }
        plaintext.drain(..used);
        connection.stream.plaintext = plaintext;
        if connection.stream.has_input_ended && !mem::replace(&mut session.has_finished_input, true)
        {
            self.protocol.finish(&mut connection, state);
        }
        stream.is_finished |= stream.has_input_ended && stream.has_output_ended;
    }

    fn remove(&mut self, id: Id) -> Option<Box<Session<P::State>>> {
        let session = self.open.remove(&id)?;
        self.handshakes -= usize::from(session.state.is_none());
        self.held -= session.held;
        Some(session)
    }

    /// Puts a session in the table, or tells the relay that it is finished.
    fn keep(&mut self, mut session: Box<Session<P::State>>) {
        let stream = &mut session.stream;
        if stream.is_finished {
            return self.out.push(stream.id, Kind::Close, &[]);
        }
        let certificates = stream.tls.peer_certificates().unwrap_or_default();
        session.held = certificates.iter().map(|it| it.len()).sum::<usize>() + stream.trim();
        self.handshakes += usize::from(session.state.is_none());
        self.held += session.held;
        self.open.insert(stream.id, session);
        if self.held > self.settings.max_buffered {
            self.evict();
        }
    }

    /// Ends the connections that have held bytes for longest with no progress, until an eighth of the
    /// budget is free.
    #[cold]
    fn evict(&mut self) {
        let holders = self.open.iter().filter(|(_, session)| session.held != 0);
        let mut holders = Vec::from_iter(holders.map(|(&id, session)| (session.progressed_at, id)));
        holders.sort_unstable();
        log::warn!("ending connections, because their unfinished requests exceed max_buffered");
        for (_, id) in holders {
            if self.held <= self.settings.max_buffered / 8 * 7 {
                break;
            }
            self.remove(id);
            self.out.push(id, Kind::Close, &[]);
        }
    }
}
