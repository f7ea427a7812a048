//! The server's thread that accepts clients, and evicts those that have gone.

use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::{mpsc, Arc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fastsgx_common::internal::{Control, WorkerIndex};
use rustix::process::geteuid;

use super::connection::{Connection, Received};
use super::indices::ClientIndices;
use super::listener::{ClientEvent, Credentials, Listener};
use super::socket::Socket;
use super::{handshake, liveness, sys};
use crate::registry::Registry;
use crate::{Eid, HostError, SocketFault};

/// How often all liveness files are checked, since a dead client's socket may stay open.
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// A socket may close just before its process ends. This is the first delay until the liveness file
/// is checked again; each further one doubles.
const FIRST_PAUSE: Duration = Duration::from_micros(100);
/// Asks the kernel to wake a sleeper when the robust futex's owner dies.
const FUTEX_WAITERS: u32 = 1 << 31;

pub(crate) struct Acceptor {
    thread: JoinHandle<()>,
    /// Shutting it down ends the thread.
    stop: UnixStream,
}

impl Acceptor {
    pub(crate) fn start(
        mut listener: Listener,
        registry: &Arc<Registry>,
        file: Option<Arc<File>>,
    ) -> Result<Self, HostError> {
        let (region, path) = (registry.region.clone(), listener.path.clone());
        let indices = ClientIndices::new(region.layout().limits());
        let Some(file) = file.filter(|_| indices.len() != 0) else {
            return Err(HostError::Limit { name: "max_clients", value: 0, limit: 1 });
        };
        let (registration, guard) = registry.reserve_index(Eid::HOST)?;
        let failed = |error: io::Error| SocketFault::Os(error).at(&path);
        let (stop, stopped) = UnixStream::pair().map_err(failed)?;
        let mode = if listener.admitters.is_empty() { 0o600 } else { 0o666 };
        let socket = listener.bound.take().map_or_else(|| Socket::bind(&path, mode), Socket::adopt);
        let socket = socket.map_err(|fault| fault.at(&path))?;
        let mut accept_loop = AcceptLoop {
            region,
            file,
            index: registration.index,
            listener,
            socket,
            stopped,
            indices,
            clients: Vec::new(),
            inherited: Vec::new(),
            pause: SWEEP_INTERVAL,
        };

        let (started, start) = mpsc::channel();
        let thread = crate::sys::spawn("fastsgx-listen".into(), move || {
            let _guard = guard;
            crate::sys::block_signals();
            let word = accept_loop.region.set_host_word(crate::sys::thread_id() | FUTEX_WAITERS);
            sys::with_robust_futex(word, |registered| {
                let is_registered = registered.is_ok();
                if started.send(registered).is_ok() && is_registered {
                    accept_loop.serve();
                }
            });
        })?;
        start.recv().expect("the thread answers before it runs anything else").map_err(failed)?;
        Ok(Acceptor { thread, stop })
    }

    /// Ends the thread, and removes the socket.
    pub(crate) fn stop(self) {
        // Unlike closing, this also works if a forked child has the descriptor.
        let _ = self.stop.shutdown(Shutdown::Both);
        if self.thread.thread().id() != std::thread::current().id() {
            let _ = self.thread.join();
        }
    }
}

/// A client, as the server knows it.
struct Client {
    eid: Eid,
    /// `None` once it has closed.
    connection: Option<Connection>,
    liveness: File,
    /// When the client must have mapped its liveness file. `None` once it has confirmed that.
    deadline: Option<Instant>,
}

impl Client {
    fn is_gone(&self, now: Instant) -> bool {
        self.deadline.map_or(true, |deadline| now > deadline)
            && liveness::seal_if_unmapped(&self.liveness)
    }
}

struct AcceptLoop {
    region: Control,
    file: Arc<File>,
    index: WorkerIndex,
    listener: Listener,
    socket: Socket,
    stopped: UnixStream,
    indices: ClientIndices,
    clients: Vec<Client>,
    /// The connections of clients that have gone, which their descendants still have. Oldest first.
    inherited: Vec<Connection>,
    /// The delay until clients with closed sockets are checked again.
    pause: Duration,
}

impl AcceptLoop {
    fn serve(&mut self) {
        let (mut next_sweep, mut may_accept) = (Instant::now(), true);
        loop {
            let own =
                [Some(self.stopped.as_fd()), may_accept.then(|| self.socket.listener.as_fd())];
            let theirs = self.clients.iter().map(|client| client.connection.as_ref());
            let theirs = theirs.chain(self.inherited.iter().map(Some));
            let theirs = theirs.map(|connection| connection.map(|it| it.socket.as_fd()));
            let timeout = (!self.clients.is_empty() || !may_accept).then_some(self.pause);
            let ready = sys::poll(&Vec::from_iter(own.into_iter().chain(theirs)), timeout);
            if ready[0] {
                return;
            }
            self.pause = (2 * self.pause).min(SWEEP_INTERVAL);
            let children = self.read_sockets(&ready[2..]);
            let is_sweep = Instant::now() >= next_sweep;
            if is_sweep {
                next_sweep = Instant::now() + SWEEP_INTERVAL;
            }
            self.evict(|client| is_sweep || client.connection.is_none());
            children.into_iter().for_each(|child| self.answer(child, true));
            // If descriptors have run out, the socket stays ready, so the next poll skips it.
            may_accept = !ready[1] || self.accept();
        }
    }

    /// A client sends one byte after it has mapped its liveness file. Returns the connections of the
    /// children that ask to attach. Any other event counts as the end of a socket.
    fn read_sockets(&mut self, ready: &[bool]) -> Vec<Connection> {
        let (mut ready, mut children) = (ready.iter().copied(), Vec::new());
        for client in self.clients.iter_mut().filter(|_| ready.next() == Some(true)) {
            match (client.connection.as_ref().map(Connection::receive), client.deadline.take()) {
                (Some(Received::Byte), Some(_)) => {}
                (Some(Received::Child(child)), None) => children.push(child),
                _ => (client.connection, self.pause) = (None, FIRST_PAUSE),
            }
        }
        self.inherited.retain(|connection| {
            match (ready.next() == Some(true)).then(|| connection.receive()) {
                Some(Received::Child(child)) => children.push(child),
                Some(Received::Byte | Received::End) => return false,
                None => {}
            }
            true
        });
        children
    }

    fn evict(&mut self, is_suspect: impl Fn(&Client) -> bool) {
        let now = Instant::now();
        let (gone, clients): (Vec<_>, _) = std::mem::take(&mut self.clients)
            .into_iter()
            .partition(|client| is_suspect(client) && client.is_gone(now));
        self.clients = clients;
        for Client { eid, connection, deadline, .. } in gone {
            self.inherited.extend(connection.filter(|_| deadline.is_none()));
            self.release(eid);
        }
        // The children of the oldest must then use the socket's path.
        self.inherited.drain(..self.inherited.len().saturating_sub(self.indices.len()));
    }

    fn release(&mut self, eid: Eid) {
        // An index whose queue is corrupt is never reused.
        if self.region.evict(eid, self.index).is_ok() {
            self.indices.release(eid);
        }
        self.report(ClientEvent::Left { eid });
    }

    /// Admits or refuses one process. Returns `false` if no connection could be accepted.
    fn accept(&mut self) -> bool {
        let Ok((socket, _)) = self.socket.listener.accept() else { return false };
        match sys::credentials(&socket) {
            Ok(credentials) => self.answer(Connection { socket, credentials }, false),
            Err(error) => handshake::refuse(&socket, &error.into()),
        }
        true
    }

    /// Admits or refuses a process. A child needs no permission, since its parent had that.
    fn answer(&mut self, connection: Connection, is_child: bool) {
        let Connection { socket, credentials } = &connection;
        let is_admitted = is_child || self.admits(credentials);
        match if is_admitted { self.allocate() } else { Err(SocketFault::NotAdmitted) } {
            Ok((eid, mut files)) => {
                self.report(ClientEvent::Attached { eid, credentials });
                if handshake::admit(socket, eid, &self.file, &files).is_err() {
                    return self.release(eid);
                }
                let (deadline, liveness) = (Instant::now() + handshake::TIMEOUT, files.remove(0));
                let (connection, deadline) = (Some(connection), Some(deadline));
                self.clients.push(Client { eid, connection, liveness, deadline });
            }
            Err(fault) => {
                self.report(ClientEvent::Refused { credentials, fault: &fault });
                handshake::refuse(socket, &fault);
            }
        }
    }

    fn admits(&mut self, credentials: &Credentials) -> bool {
        let ask =
            AssertUnwindSafe(|| self.listener.admitters.iter_mut().any(|admit| admit(credentials)));
        credentials.uid == geteuid().as_raw() || catch_unwind(ask).unwrap_or(false)
    }

    /// Returns a new client's eid, its liveness file and any shared file.
    fn allocate(&mut self) -> Result<(Eid, Vec<File>), SocketFault> {
        let mut files = vec![liveness::new_file()?];
        let eid = self.indices.take().or_else(|| {
            self.evict(|_| true);
            self.indices.take()
        });
        let eid = eid.ok_or(SocketFault::TooManyClients { limit: self.indices.len() })?;
        match self.listener.share.as_mut().map(|open| open(eid)).transpose() {
            Ok(shared) => files.extend(shared),
            Err(error) => {
                self.indices.release(eid);
                return Err(error.into());
            }
        }
        self.region.admit(eid).expect("a client index's eid names a domain");
        Ok((eid, files))
    }

    fn report(&mut self, event: ClientEvent<'_>) {
        for observe in &mut self.listener.observers {
            // The panic has been printed, and the other clients still need this thread.
            let _ = catch_unwind(AssertUnwindSafe(|| observe(&event)));
        }
    }
}
