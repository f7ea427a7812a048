//! A client's socket and its backend's: when each is read, and when they end.
//!
//! A socket is read only while the other has taken all that was meant for it, and while the server has
//! none of this connection's events. That bounds the bytes that a connection holds.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Registry, Token};

use super::socket::Socket;
use crate::batch::{Batch, Id, Kind, HEADER_LEN};
use crate::count::{Count, Counted};

/// The most bytes that are read from a socket for one batch.
const READ_LEN: usize = 128 << 10;
/// The most bytes that one connection adds to a batch.
pub(super) const MAX_TURN_LEN: usize = READ_LEN + 2 * HEADER_LEN;
/// How long a closed connection's input is still read and dropped. Closing a socket with unread input
/// resets it, which can destroy the last bytes on their way to the client.
const LINGER: Duration = Duration::from_secs(5);

/// What a relay was set up with.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) backends: Vec<SocketAddr>,
    pub(super) sends_proxy_header: bool,
    pub(super) handshake_timeout: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) send_timeout: Duration,
    pub(super) max_connections: usize,
    /// The connections of this relay and of its clones.
    pub(super) connections: Count,
}

/// What a connection needs of its relay.
pub(super) struct Context {
    pub(super) settings: Settings,
    pub(super) registry: Registry,
    pub(super) now: Instant,
    /// The last failure to accept a client or to reach the backend that has not been logged.
    pub(super) failure: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Handshake,
    Established,
    /// The server is done with it, and only unsent bytes are left.
    Closing,
    Closed,
}

pub(super) struct Connection {
    id: Id,
    client: Socket,
    backend: Option<Socket>,
    /// How many of the backend's addresses have been tried.
    attempts: usize,
    pub(super) phase: Phase,
    /// When the phase began or, once it is established, when it was last read.
    pub(super) since: Instant,
    /// Whether the server has it in its table. It learns of it with its first bytes.
    pub(super) is_known_to_server: bool,
    /// Whether it is in the queue for a batch, or in a batch that has no answer yet.
    pub(super) is_scheduled: bool,
    wants_resume: bool,
    /// Whether the backend goes first in the next batch. They take turns, so neither starves.
    is_backends_turn: bool,
    _counted: Counted,
}

/// Returns the connection of an event, whose token's lowest bit is set for a backend.
pub(super) fn id_of(event: &Event) -> Id {
    event.token().0 as Id / 2
}

impl Connection {
    pub(super) fn new(id: Id, stream: TcpStream, context: &Context) -> io::Result<Self> {
        let mut client = Socket::new(stream, &context.registry, Token(2 * id as usize))?;
        client.is_connected = true;
        Ok(Connection {
            id,
            client,
            backend: None,
            attempts: 0,
            phase: Phase::Handshake,
            since: context.now,
            is_known_to_server: false,
            is_scheduled: false,
            wants_resume: false,
            is_backends_turn: false,
            _counted: context.settings.connections.add(),
        })
    }

    /// Handles a change of one of its sockets.
    pub(super) fn on_event(&mut self, event: &Event, context: &mut Context) {
        if event.token().0.is_multiple_of(2) {
            self.client.note(event);
            self.write_client(context.now, Socket::flush);
        } else if let Some(backend) = &mut self.backend {
            if !backend.is_connected {
                match backend.stream.take_error() {
                    Ok(None) => backend.is_connected = backend.stream.peer_addr().is_ok(),
                    Ok(Some(error)) | Err(error) => return self.connect_backend(error, context),
                }
            }
            backend.note(event);
            self.write_backend(context.now, Socket::flush);
        }
    }

    /// Does what an event of the server says.
    pub(super) fn on_answer(&mut self, kind: Kind, bytes: &[u8], context: &mut Context) {
        let now = context.now;
        match kind {
            Kind::Open if self.phase == Phase::Handshake => {
                (self.phase, self.since) = (Phase::Established, now);
                if !context.settings.backends.is_empty() {
                    self.connect_backend(io::ErrorKind::NotFound.into(), context);
                }
                if let Some(header) =
                    context.settings.sends_proxy_header.then(|| self.proxy_header())
                {
                    match header {
                        Ok(header) => self.on_answer(Kind::Backend, header.as_bytes(), context),
                        Err(_) => self.phase = Phase::Closed,
                    }
                }
            }
            Kind::Open => {}
            Kind::Client => self.write_client(now, |client, now| client.write(bytes, now)),
            Kind::ClientEnd => self.write_client(now, Socket::end),
            Kind::Backend if context.settings.backends.is_empty() => {
                context.failure =
                    Some("the enclave is a proxy, but its relay has no backend".into());
                self.close(now);
            }
            Kind::Backend => self.write_backend(now, |backend, now| backend.write(bytes, now)),
            Kind::BackendEnd => self.write_backend(now, Socket::end),
            Kind::Resume => self.wants_resume = true,
            Kind::Close => {
                self.is_known_to_server = false;
                self.close(now);
            }
        }
    }

    /// Returns version 1 of the PROXY protocol's header.
    fn proxy_header(&self) -> io::Result<String> {
        let (from, to) = (self.client.stream.peer_addr()?, self.client.stream.local_addr()?);
        let (from_ip, to_ip) = (from.ip().to_canonical(), to.ip().to_canonical());
        let family = if from_ip.is_ipv4() { "TCP4" } else { "TCP6" };
        Ok(format!("PROXY {family} {from_ip} {to_ip} {} {}\r\n", from.port(), to.port()))
    }

    /// Tries the backend's next address. `error` is why the last has failed.
    fn connect_backend(&mut self, mut error: io::Error, context: &mut Context) {
        let (failed, token) = (self.backend.take(), Token(2 * self.id as usize + 1));
        while let Some(&address) = context.settings.backends.get(self.attempts) {
            self.attempts += 1;
            match TcpStream::connect(address)
                .and_then(|it| Socket::new(it, &context.registry, token))
            {
                Ok(mut backend) => {
                    failed.into_iter().for_each(|failed| backend.inherit(failed));
                    return self.backend = Some(backend);
                }
                Err(cause) => error = cause,
            }
        }
        let addresses = &context.settings.backends;
        context.failure = Some(format!("cannot connect to the backend {addresses:?}: {error}"));
        self.close(context.now);
    }

    fn write_client(
        &mut self,
        now: Instant,
        write: impl FnOnce(&mut Socket, Instant) -> io::Result<()>,
    ) {
        write(&mut self.client, now).unwrap_or_else(|error| self.client.fail_output(&error));
    }

    fn write_backend(
        &mut self,
        now: Instant,
        write: impl FnOnce(&mut Socket, Instant) -> io::Result<()>,
    ) {
        let Some(backend) = &mut self.backend else { return };
        write(backend, now).unwrap_or_else(|error| backend.fail_output(&error));
    }

    /// Ends both sockets after their unsent bytes. Unless the server has sent `close_notify`, the client
    /// can tell that its stream was cut.
    fn close(&mut self, now: Instant) {
        if matches!(self.phase, Phase::Handshake | Phase::Established) {
            (self.phase, self.since) = (Phase::Closing, now);
            self.write_client(now, Socket::end);
            self.write_backend(now, Socket::end);
        }
    }

    fn may_read_client(&self) -> bool {
        // Only the client's own requests can bring its unsent bytes above one read of the backend. So a
        // client that sends all before it reads is not stopped by what the backend sends meanwhile.
        let is_blocked = self.client.unsent() > 2 * READ_LEN
            || self.backend.as_ref().is_some_and(|backend| backend.unsent() != 0);
        self.client.may_read() && !is_blocked && !self.wants_resume
    }

    fn may_read_backend(&self) -> bool {
        self.backend.as_ref().is_some_and(Socket::may_read) && self.client.unsent() == 0
    }

    /// Returns whether [`take_turn`](Self::take_turn) has something to do.
    pub(super) fn has_work(&self) -> bool {
        match self.phase {
            Phase::Closed => false,
            Phase::Closing => self.client.may_read(),
            _ if self.wants_resume => self.client.unsent() == 0,
            _ => self.may_read_client() || self.may_read_backend(),
        }
    }

    /// Adds its next events to `batch`.
    pub(super) fn take_turn(&mut self, batch: &mut Batch, now: Instant) {
        if !self.has_work() {
            return;
        } else if self.phase == Phase::Closing {
            let read = self.client.read(&mut batch.room(READ_LEN)[..READ_LEN]);
            return self.client.has_input_ended |= read.is_err();
        } else if self.phase == Phase::Established {
            self.since = now;
        }
        if std::mem::take(&mut self.wants_resume) {
            return batch.push(self.id, Kind::Resume, &[]);
        } else if !std::mem::replace(&mut self.is_known_to_server, true) {
            batch.push(self.id, Kind::Open, &[]);
        }

        self.is_backends_turn =
            self.may_read_backend() && !(self.is_backends_turn && self.may_read_client());
        let (socket, [data, end]) = match &mut self.backend {
            Some(backend) if self.is_backends_turn => (backend, [Kind::Backend, Kind::BackendEnd]),
            _ => (&mut self.client, [Kind::Client, Kind::ClientEnd]),
        };
        match socket.read(&mut batch.room(READ_LEN)[..READ_LEN]) {
            Ok(None) => {}
            Ok(Some(0)) => batch.push(self.id, end, &[]),
            Ok(Some(len)) => batch.commit(self.id, data, len),
            Err(_) => self.close(now),
        }
    }

    /// Moves on to [`Phase::Closed`] if nothing is left to do.
    pub(super) fn settle(&mut self, now: Instant) {
        let is_gone = self.client.has_input_ended && self.client.has_output_ended();
        // A client that has left cannot take what the backend still sends.
        if is_gone && !self.is_scheduled {
            self.close(now);
        }
        let is_flushed = self.backend.as_ref().is_none_or(Socket::has_output_ended);
        if self.phase == Phase::Closing && is_gone && is_flushed {
            self.phase = Phase::Closed;
        }
    }

    /// Writes what the sockets take. epoll reports room only once a third of a socket's buffer is free,
    /// which can take a slow reader longer than any timeout.
    pub(super) fn flush(&mut self, now: Instant) {
        self.write_client(now, Socket::flush);
        self.write_backend(now, Socket::flush);
    }

    pub(super) fn has_unsent(&self) -> bool {
        self.backend.iter().chain([&self.client]).any(|socket| socket.unsent() != 0)
    }

    pub(super) fn has_timed_out(&self, Context { settings, now, .. }: &Context) -> bool {
        let has_passed = |since: Instant, timeout| now.duration_since(since) >= timeout;
        let sockets = self.backend.iter().chain([&self.client]);
        let active_at = sockets.map(|socket| socket.active_at).fold(self.since, Instant::max);
        match self.phase {
            Phase::Handshake => has_passed(self.since, settings.handshake_timeout),
            Phase::Closing if !self.has_unsent() => has_passed(active_at, LINGER),
            _ if has_passed(active_at, settings.idle_timeout) => true,
            _ => {
                self.client.unsent() != 0
                    && has_passed(self.client.active_at, settings.send_timeout)
            }
        }
    }

    /// Ends it at once. If bytes are lost, both peers get a reset.
    pub(super) fn abort(&mut self) {
        if self.has_unsent() {
            self.backend.iter().chain([&self.client]).for_each(Socket::reset);
        }
        self.phase = Phase::Closed;
    }
}
