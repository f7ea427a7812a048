//! Setting up a relay, and its two threads.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use fastsgx_untrusted::{Eid, HostError, Runtime, WorkerHandle};
use mio::Waker;

use super::connection::Settings;
use super::event_loop::EventLoop;
use super::link::{Inline, Link, Queues};
use crate::batch::Port;
use crate::count::Count;
use crate::server::Server;

/// Accepts TCP connections for an enclave's [`Server`], and carries their ciphertext.
#[derive(Debug)]
#[must_use]
pub struct Relay {
    listener: TcpListener,
    settings: Settings,
}

impl Relay {
    /// Serves the clients of `listener`.
    pub fn new(listener: TcpListener) -> Self {
        let settings = Settings {
            backends: Vec::new(),
            sends_proxy_header: false,
            handshake_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(600),
            send_timeout: Duration::from_secs(60),
            max_connections: usize::MAX,
            connections: Count::default(),
        };
        Relay { listener, settings }
    }

    /// Connects each client of a [proxy](Server::proxy) to the first of these addresses that answers,
    /// once its handshake is done.
    pub fn backend(mut self, addresses: impl IntoIterator<Item = SocketAddr>) -> Self {
        self.settings.backends = addresses.into_iter().collect();
        self
    }

    /// Sets whether the backend first gets the client's address, in version 1 of the PROXY protocol.
    pub fn proxy_protocol(mut self, is_wanted: bool) -> Self {
        self.settings.sends_proxy_header = is_wanted;
        self
    }

    /// Sets how long a client may take from its connection to the end of its handshake: 10 s by default.
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.settings.handshake_timeout = timeout;
        self
    }

    /// Sets how long a connection may carry nothing in either direction: 10 minutes by default.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = timeout;
        self
    }

    /// Sets how long a client may take none of the bytes that wait for it: a minute by default.
    pub fn send_timeout(mut self, timeout: Duration) -> Self {
        self.settings.send_timeout = timeout;
        self
    }

    /// Lowers the server's limit on connections, such as to what the process has descriptors for. Each
    /// takes one, and another for its backend.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.settings.max_connections = connections;
        self
    }

    /// Returns a relay for a clone of the server. The two share their listener and their limit on
    /// connections.
    ///
    /// # Errors
    ///
    /// If the system refuses a descriptor.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Relay { listener: self.listener.try_clone()?, settings: self.settings.clone() })
    }

    /// Starts two host workers for the server at `port` of the enclave `eid`. Clients wait until that
    /// serves. Each port has one relay at a time.
    ///
    /// # Errors
    ///
    /// If the system refuses a descriptor, and those of [`Runtime::spawn_host_worker`].
    pub fn start(self, runtime: &Runtime, eid: Eid, port: Port) -> io::Result<RelayHandle> {
        let mut handle = self.spawn(runtime, Queues::new(eid, port))?;
        // The other thread sleeps in epoll, where no message can wake it.
        let waker = Arc::clone(&handle.waker);
        let listener = runtime.spawn_host_worker(move |worker| loop {
            let message = worker.recv(eid, port.wake_ups());
            let _ = waker.wake();
            message?;
        });
        handle.workers.push(listener.inspect_err(|_| handle.stop()).map_err(io::Error::other)?);
        Ok(handle)
    }

    /// Runs a proxy on the relay's own thread, in no enclave, for the benchmark to compare with.
    #[doc(hidden)]
    pub fn start_without_enclave(
        self,
        runtime: &Runtime,
        proxy: Server,
    ) -> io::Result<RelayHandle> {
        self.spawn(runtime, Inline::new(proxy))
    }

    fn spawn(self, runtime: &Runtime, link: impl Link) -> io::Result<RelayHandle> {
        let event_loop = EventLoop::new(self.listener, self.settings)?;
        let waker = Arc::clone(&event_loop.waker);
        let worker = runtime.spawn_host_worker(|worker| event_loop.run(worker, link));
        Ok(RelayHandle { workers: vec![worker.map_err(io::Error::other)?], waker })
    }
}

/// A relay that runs. It ends with its runtime or its enclave, and dropping this does not stop it.
#[derive(Debug)]
pub struct RelayHandle {
    /// The first runs the event loop.
    workers: Vec<WorkerHandle>,
    waker: Arc<Waker>,
}

impl RelayHandle {
    /// Makes the relay close its listener and all its connections, and end.
    pub fn stop(&self) {
        self.workers.iter().for_each(WorkerHandle::stop);
        let _ = self.waker.wake();
    }

    /// Returns whether the relay has ended.
    pub fn is_finished(&self) -> bool {
        self.workers[0].is_finished()
    }

    /// Waits for the relay to end.
    ///
    /// # Errors
    ///
    /// [`HostError::Returned`] with `PeerGone` if its enclave has failed, or with `TooLarge` if
    /// `Config::max_buffer_len` is below 256 KiB.
    pub fn join(mut self) -> Result<(), HostError> {
        let outcome = self.workers.remove(0).join();
        self.stop();
        self.workers.into_iter().try_for_each(WorkerHandle::join).and(outcome)
    }
}
