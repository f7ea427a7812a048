//! The server's host side: it runs the enclave, and tells it who attaches and who leaves.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use fastsgx_semaphore_trusted::wire::{User, ATTACHED, DESCENDANTS_LEFT, LEFT, SERVER};
use fastsgx_untrusted::{
    ClientEvent, Config, Credentials, Eid, Enclave, HostError, Idle, Listener, Runtime, Worker,
    WorkerHandle,
};

use crate::lineage::HintsFile;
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
        // A client that has posted more than fit waits for room.
        let config =
            Config::default().queue_capacity(16_384).max_buffer_len(8192).buffer_quota(1 << 20);
        // Every client maps the whole region. Replies need no room in a client's queue.
        let config = config.client_quotas(64, 64 << 10).address_budget(1 << 30);
        let config = config.idle(Idle::SleepEarly);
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

    /// The most operations that are under way at once: 2,000 by default, and up to 4,093. Each client
    /// counts for at least one. A thread that sleeps in a wait does not count.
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
        let (runtime, notifier) = config.initialize([enclave])?;
        let worker = runtime.new_worker(SERVER)?;
        let file = HintsFile::new(worker.index());
        let file = Arc::new(file.map_err(|error| HostError::os("create the hints' file", error))?);
        let mut announcer = Announcer { notifier, file: Arc::clone(&file), departed: Vec::new() };
        let sleepers = Sleepers(Arc::clone(&file));
        let listener = listener.share(move |eid| file.open_for(eid));
        runtime.listen(listener.observe(move |event| announcer.announce(event)))?;
        Ok(Serving { sleepers, runtime, worker })
    }
}

/// Tells the enclave of the clients.
struct Announcer {
    notifier: Worker,
    file: Arc<HintsFile>,
    /// The clients that have left, and whose descendants may live.
    departed: Vec<Eid>,
}

impl Announcer {
    fn announce(&mut self, event: &ClientEvent<'_>) {
        // This fails only if the enclave has, and then its clients are told so.
        let mut tell = |mid, eid: Eid, user: &[u8]| {
            let bytes = [&u64::from(eid.0).to_le_bytes(), user].concat();
            let _ = self.notifier.notify(SERVER, mid, &bytes);
        };
        match *event {
            ClientEvent::Attached {
                eid,
                credentials: Credentials { uid, gid, groups, .. },
                ..
            } => {
                let groups = groups.iter().copied().take(MAX_GROUPS).collect();
                tell(ATTACHED, eid, &User { uid: *uid, gid: *gid, groups }.encode());
            }
            ClientEvent::Left { eid, .. } => {
                tell(LEFT, eid, &[]);
                self.departed.push(eid);
                self.file.hints.note_left(eid);
            }
            _ => return,
        }
        for eid in self.departed.extract_if(.., |eid| !self.file.is_mapped_for(*eid)) {
            tell(DESCENDANTS_LEFT, eid, &[]);
        }
    }
}

/// Dropping it tells the clients that the server stops. Waiters then wake, and ask until they get an error.
#[derive(Debug)]
struct Sleepers(Arc<HintsFile>);

impl Drop for Sleepers {
    fn drop(&mut self) {
        self.0.hints.stop();
    }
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
    /// It is dropped before the runtime, so a client whose request fails can see that the server has stopped.
    sleepers: Sleepers,
    runtime: Runtime,
    worker: WorkerHandle,
}

impl Serving {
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
        drop(self.sleepers);
        self.runtime.shutdown()?;
        self.worker.join()
    }
}
