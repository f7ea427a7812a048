//! The server's host side: it runs the enclave, and tells it who attaches and who leaves.

use std::fmt;
use std::path::PathBuf;

use fastsgx_semaphore_trusted::wire::{User, ATTACHED, LEFT, SERVER};
use fastsgx_untrusted::{
    ClientEvent, Config, Credentials, Enclave, HostError, Listener, Runtime, Worker, WorkerHandle,
};

use crate::MAX_GROUPS;

/// The server's own workers: the enclave's, the listener's, and the one that reports clients to the
/// enclave.
const OWN_WORKERS: usize = 3;

/// The settings of a semaphore server, which is what `fastsgx-semd` runs.
#[must_use]
pub struct Server {
    enclave: Enclave,
    listener: Listener,
    config: Config,
    max_clients: usize,
    max_threads: usize,
}

impl Server {
    /// A server whose semaphores are in ordinary memory. It needs no SGX, and **protects nothing**.
    pub fn native(socket: impl Into<PathBuf>) -> Self {
        Server::new(socket, Enclave::native(fastsgx_semaphore_enclave::start_routine))
    }

    /// A server with `enclave`, which is an image of `fastsgx-semaphore-enclave`.
    pub fn new(socket: impl Into<PathBuf>, enclave: Enclave) -> Self {
        // That is four requests a thread. A client that has posted more than fit waits for room.
        let config =
            Config::default().queue_capacity(16_384).max_buffer_len(8192).buffer_quota(1 << 20);
        // Every client maps the whole region. Replies need no room in a client's queue.
        let config = config.client_quotas(64, 64 << 10).address_budget(1 << 30);
        Server {
            enclave,
            listener: Listener::new(socket),
            config,
            max_clients: 500,
            max_threads: 2000,
        }
    }

    /// Also admits other users' processes, as [`Listener::admit`] does.
    pub fn admit(mut self, admit: impl FnMut(&Credentials) -> bool + Send + 'static) -> Self {
        self.listener = self.listener.admit(admit);
        self
    }

    /// Calls `observe` for each client event, as [`Listener::observe`] does.
    pub fn observe(mut self, observe: impl FnMut(&ClientEvent<'_>) + Send + 'static) -> Self {
        self.listener = self.listener.observe(observe);
        self
    }

    /// Changes the listener, as [`Listener::bound`] does.
    pub fn listener(mut self, change: impl FnOnce(Listener) -> Listener) -> Self {
        self.listener = change(self.listener);
        self
    }

    /// The most clients at one time: 500 by default, and up to 1,023. Each takes two descriptors.
    pub fn max_clients(mut self, clients: usize) -> Self {
        self.max_clients = clients;
        self
    }

    /// The most threads of all clients together: 2,000 by default, and up to 4,093. A client counts for
    /// the most waits that it has had blocked at once and one more, or for the most operations under way.
    pub fn max_threads(mut self, threads: usize) -> Self {
        self.max_threads = threads;
        self
    }

    /// For tests: changes the runtime's settings.
    #[doc(hidden)]
    pub fn configure(mut self, change: impl FnOnce(Config) -> Config) -> Self {
        self.config = change(self.config);
        self
    }

    /// Starts to serve.
    ///
    /// # Errors
    ///
    /// The errors of [`Config::initialize`], [`Runtime::new_worker`] and [`Runtime::listen`].
    pub fn start(self) -> Result<Serving, HostError> {
        let Server { enclave, listener, config, max_clients, max_threads } = self;
        let config =
            config.max_clients(max_clients).max_workers(max_threads.saturating_add(OWN_WORKERS));
        let (runtime, mut notifier) = config.initialize([enclave])?;
        let worker = runtime.new_worker(SERVER)?;
        runtime.listen(listener.observe(move |event| announce(&mut notifier, event)))?;
        Ok(Serving { runtime, worker })
    }
}

fn announce(notifier: &mut Worker, event: &ClientEvent<'_>) {
    let (mid, eid, user) = match event {
        ClientEvent::Attached {
            eid, credentials: Credentials { uid, gid, groups, .. }, ..
        } => {
            let groups = groups.iter().copied().take(MAX_GROUPS).collect();
            (ATTACHED, eid, User { uid: *uid, gid: *gid, groups }.encode())
        }
        ClientEvent::Left { eid, .. } => (LEFT, eid, Vec::new()),
        _ => return,
    };
    // This fails only if the enclave has, and then its clients are told so.
    let _ = notifier.notify(SERVER, mid, &[&u64::from(eid.0).to_le_bytes()[..], &user].concat());
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("listener", &self.listener).finish_non_exhaustive()
    }
}

/// A server that runs. Dropping it stops it, and its semaphores are lost.
#[derive(Debug)]
#[must_use = "dropping it stops the server"]
pub struct Serving {
    runtime: Runtime,
    worker: WorkerHandle,
}

impl Serving {
    /// Returns the server's runtime, which has [counters](Runtime::counters).
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Whether the enclave has stopped serving by itself. [`stop`](Self::stop) then says why.
    pub fn has_failed(&self) -> bool {
        self.worker.is_finished()
    }

    /// Removes the socket, and fails every wait.
    ///
    /// # Errors
    ///
    /// The errors of [`Runtime::shutdown`] and [`WorkerHandle::join`].
    pub fn stop(self) -> Result<(), HostError> {
        self.runtime.shutdown()?;
        self.worker.join()
    }
}
