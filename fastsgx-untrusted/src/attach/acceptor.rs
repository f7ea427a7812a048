//! The server's thread that accepts clients, and evicts those that have gone.

use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::{mpsc, Arc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fastsgx_common::internal::{Control, WorkerIndex};
use rustix::process::geteuid;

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
        let (clients, pause, index) = (Vec::new(), SWEEP_INTERVAL, registration.index);
        let mut accept_loop =
            AcceptLoop { region, file, index, listener, socket, stopped, indices, clients, pause };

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
    socket: Option<UnixStream>,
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
    /// The delay until clients with closed sockets are checked again.
    pause: Duration,
}

impl AcceptLoop {
    fn serve(&mut self) {
        let (mut next_sweep, mut may_accept) = (Instant::now(), true);
        loop {
            let own =
                [Some(self.stopped.as_fd()), may_accept.then(|| self.socket.listener.as_fd())];
            let theirs = self.clients.iter().map(|client| client.socket.as_ref().map(AsFd::as_fd));
            let timeout = (!self.clients.is_empty() || !may_accept).then_some(self.pause);
            let ready = sys::poll(&Vec::from_iter(own.into_iter().chain(theirs)), timeout);
            if ready[0] {
                return;
            }
            self.pause = (2 * self.pause).min(SWEEP_INTERVAL);
            self.read_sockets(&ready[2..]);
            let is_sweep = Instant::now() >= next_sweep;
            if is_sweep {
                next_sweep = Instant::now() + SWEEP_INTERVAL;
            }
            self.evict(|client| is_sweep || client.socket.is_none());
            // If descriptors have run out, the socket stays ready, so the next poll skips it.
            may_accept = !ready[1] || self.accept();
        }
    }

    /// A client sends one byte after it has mapped its liveness file. Any other event counts as the
    /// end of its socket.
    fn read_sockets(&mut self, ready: &[bool]) {
        for (client, _) in self.clients.iter_mut().zip(ready).filter(|(_, &is_ready)| is_ready) {
            let has_confirmed =
                client.socket.as_mut().is_some_and(|socket| matches!(socket.read(&mut [0]), Ok(1)));
            if client.deadline.take().is_none() || !has_confirmed {
                (client.socket, self.pause) = (None, FIRST_PAUSE);
            }
        }
    }

    fn evict(&mut self, is_suspect: impl Fn(&Client) -> bool) {
        let now = Instant::now();
        let mut gone = Vec::new();
        self.clients.retain(|client| {
            let is_gone = is_suspect(client) && client.is_gone(now);
            gone.extend(is_gone.then_some(client.eid));
            !is_gone
        });
        gone.into_iter().for_each(|eid| self.release(eid));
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
        let credentials = match sys::credentials(&socket) {
            Ok(credentials) => credentials,
            Err(error) => {
                handshake::refuse(&socket, &error.into());
                return true;
            }
        };
        match self.allocate(&credentials) {
            Ok((eid, liveness)) => {
                self.report(ClientEvent::Attached { eid, credentials: &credentials });
                match handshake::admit(&socket, eid, &self.file, &liveness) {
                    Ok(()) => {
                        let deadline = Some(Instant::now() + handshake::TIMEOUT);
                        self.clients.push(Client { eid, socket: Some(socket), liveness, deadline });
                    }
                    Err(_) => self.release(eid),
                }
            }
            Err(fault) => {
                self.report(ClientEvent::Refused { credentials: &credentials, fault: &fault });
                handshake::refuse(&socket, &fault);
            }
        }
        true
    }

    fn allocate(&mut self, credentials: &Credentials) -> Result<(Eid, File), SocketFault> {
        let ask =
            AssertUnwindSafe(|| self.listener.admitters.iter_mut().any(|admit| admit(credentials)));
        if credentials.uid != geteuid().as_raw() && !catch_unwind(ask).unwrap_or(false) {
            return Err(SocketFault::NotAdmitted);
        }
        let liveness = liveness::new_file()?;
        let eid = self.indices.take().or_else(|| {
            self.evict(|_| true);
            self.indices.take()
        });
        let eid = eid.ok_or(SocketFault::TooManyClients { limit: self.indices.len() })?;
        self.region.admit(eid).expect("a client index's eid names a domain");
        Ok((eid, liveness))
    }

    fn report(&mut self, event: ClientEvent<'_>) {
        for observe in &mut self.listener.observers {
            // The panic has been printed, and the other clients still need this thread.
            let _ = catch_unwind(AssertUnwindSafe(|| observe(&event)));
        }
    }
}
