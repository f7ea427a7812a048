//! A running set of domains.

use std::fmt;
use std::fs::File;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fastsgx_common::internal::{Control, Domain};
use fastsgx_trusted::internal::Entry;

use crate::attach::Acceptor;
use crate::managed::ManagedEnclave;
use crate::platform::HostPlatform;
use crate::pool::{PoolSpec, Supervisor};
use crate::registry::Registry;
use crate::sgx::Thread;
use crate::worker_exit::WorkerExit;
use crate::{
    sys, AsyncWorker, Config, Counters, Eid, Enclave, Error, HostError, Listener, SocketFault,
    Visitor, Worker, WorkerHandle, WorkerPool,
};

/// The shared region, the enclaves and their threads. Dropping it shuts it down.
#[must_use = "dropping a runtime shuts it down"]
pub struct Runtime {
    registry: Arc<Registry>,
    host: Arc<Domain>,
    enclaves: Vec<Arc<ManagedEnclave>>,
    /// The address of the region.
    address: usize,
    file: Option<Arc<File>>,
    acceptor: Mutex<Option<Acceptor>>,
    platform: Arc<HostPlatform>,
    pools: Mutex<Vec<Supervisor>>,
    pool_linger: Duration,
    shutdown_timeout: Duration,
    has_shut_down: bool,
}

/// What was left when a runtime shut down.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Messages that were sent, to the host or an enclave, and that nobody had received.
    pub unreceived: u64,
}

impl Config {
    /// Starts a runtime, and returns it with a [`Worker`] for this thread.
    ///
    /// # Errors
    ///
    /// [`HostError::Limit`] for a setting out of range or too many enclaves,
    /// [`HostError::Load`] for a signed enclave that cannot run here, and
    /// [`HostError::Os`] if the region cannot be mapped.
    pub fn initialize(
        self,
        enclaves: impl IntoIterator<Item = Enclave>,
    ) -> Result<(Runtime, Worker), HostError> {
        let runtime = Runtime::start(&self, enclaves.into_iter().collect())?;
        let main = runtime.host_worker()?;
        Ok((runtime, main))
    }
}

impl Runtime {
    fn start(config: &Config, enclaves: Vec<Enclave>) -> Result<Self, HostError> {
        let layout = config.layout(enclaves.len())?;
        let file = sys::region_file(layout.bytes(), layout.limits().max_clients != 0)?;
        let (memory, address) =
            sys::map_file(file.as_deref(), layout.bytes(), Box::new(file.clone()))?;
        let platform =
            Arc::new(HostPlatform::new(memory.clone(), config.longest_sleep, config.idle));
        let region = Control::format(memory, layout, platform.clone());
        let load = |(eid, enclave): (u32, Enclave)| {
            ManagedEnclave::load(enclave, &region, Eid(eid), Arc::clone(&platform)).map(Arc::new)
        };
        let host = Domain::new(Arc::clone(&region.0))?;
        Ok(Runtime {
            enclaves: (1..).zip(enclaves).map(load).collect::<Result<_, HostError>>()?,
            registry: Registry::new(region, Arc::downgrade(&host)),
            host,
            address,
            file,
            acceptor: Mutex::default(),
            platform,
            pools: Mutex::default(),
            pool_linger: config.pool_linger,
            shutdown_timeout: config.shutdown_timeout,
            has_shut_down: false,
        })
    }

    /// Starts a thread that enters an enclave and runs its start routine. It returns once the
    /// worker is inside.
    ///
    /// # Errors
    ///
    /// [`HostError::TooManyWorkers`]; [`HostError::Os`] if no thread can be started;
    /// [`HostError::Sgx`] if no TCS is free or the enclave was lost; [`HostError::Refused`]; and
    /// [`HostError::Runtime`] with [`Error::NoSuchEnclave`], or with [`Error::PeerGone`] if the
    /// enclave has failed.
    pub fn new_worker(&self, eid: Eid) -> Result<WorkerHandle, HostError> {
        self.starter(eid)?()
    }

    /// Creates a worker of an enclave that runs on the caller's thread, one visit at a time.
    ///
    /// # Errors
    ///
    /// [`HostError::TooManyWorkers`], and [`HostError::Runtime`] with [`Error::NoSuchEnclave`].
    pub fn visitor(&self, eid: Eid) -> Result<Visitor, HostError> {
        let managed = Arc::clone(self.enclave(eid)?);
        let enclave = managed.instance(&self.registry.region)?;
        let (registration, guard) = self.registry.reserve_index(eid)?;
        let (region, len) = (self.address, self.registry.region.layout().bytes());
        let entry = Entry { region, len, eid, worker_index: registration.index };
        Ok(Visitor { enclave, _managed: managed, entry, registration, _guard: guard })
    }

    /// Replaces an enclave with a fresh instance under the same eid, usually after it has failed.
    ///
    /// The old instance fails, if it has not already: its workers and pools are stopped, its queue
    /// is emptied, and the sends, receives and calls that wait for it fail with
    /// [`Error::PeerGone`]. No reply to its calls reaches the new instance, which is loaded from
    /// the same [`Enclave`] and has no workers until you start them.
    ///
    /// ```
    /// use fastsgx_untrusted::{initialize, Eid, Enclave, Mid};
    ///
    /// let enclave = Enclave::native(|worker| loop {
    ///     let divisor = worker.recv(None, None)?.value;
    ///     worker.send(Eid::HOST, Mid(0), 84 / divisor)?;
    /// });
    /// let (runtime, mut main) = initialize([enclave])?;
    /// let worker = runtime.new_worker(Eid(1))?;
    /// main.send(Eid(1), Mid(0), 0)?;
    /// assert!(worker.join().is_err());
    ///
    /// runtime.restart(Eid(1))?;
    /// runtime.new_worker(Eid(1))?;
    /// main.send(Eid(1), Mid(0), 2)?;
    /// assert_eq!(main.recv(Eid(1), None)?.value, 42);
    /// # Ok::<(), fastsgx_untrusted::HostError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`HostError::Adopted`], and [`HostError::Runtime`] with [`Error::NoSuchEnclave`], change
    /// nothing. After the others the enclave has failed, and you can try again:
    /// [`HostError::Stuck`] if its workers have not returned after [`Config::shutdown_timeout`],
    /// [`HostError::Load`] and [`HostError::TooManyWorkers`].
    pub fn restart(&self, eid: Eid) -> Result<(), HostError> {
        let stop_pools = || {
            let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
            let theirs: Vec<_>;
            (theirs, *pools) = pools.drain(..).partition(|pool| pool.eid() == eid);
            theirs.into_iter().for_each(Supervisor::stop);
        };
        self.enclave(eid)?.restart(&self.registry, self.shutdown_timeout, stop_pools)
    }

    fn enclave(&self, eid: Eid) -> Result<&Arc<ManagedEnclave>, Error> {
        let enclave = (eid.0 as usize).checked_sub(1).and_then(|index| self.enclaves.get(index));
        enclave.ok_or(Error::NoSuchEnclave(eid))
    }

    /// Returns a function that starts a worker in an enclave's current instance.
    fn starter(&self, eid: Eid) -> Result<impl Fn() -> Result<WorkerHandle, HostError>, Error> {
        let enclave = self.enclave(eid)?.instance(&self.registry.region)?;
        let (region, len) = (self.address, self.registry.region.layout().bytes());
        let registry = Arc::clone(&self.registry);
        Ok(move || {
            let enclave = enclave.upgrade().ok_or(Error::PeerGone(eid))?;
            WorkerHandle::spawn(&registry, eid, move |registration| {
                let entry = Entry { region, len, eid, worker_index: registration.index };
                enclave.run(entry, registration, Thread::Own)
            })
        })
    }

    /// Runs an enclave's start routine on as many workers as its load needs, within `workers`. It
    /// returns once the minimum number have entered.
    ///
    /// ```
    /// use fastsgx_untrusted::{initialize, Eid, Enclave};
    ///
    /// let echo = Enclave::native(|worker| loop {
    ///     let request = worker.recv_request(None, None)?;
    ///     let bytes = request.payload.to_vec();
    ///     worker.reply(request, &bytes)?;
    /// });
    /// let (runtime, main) = initialize([echo])?;
    /// let pool = runtime.new_pool(Eid(1), 1..=8)?;
    /// assert_eq!(pool.size(), 1);
    /// # Ok::<(), fastsgx_untrusted::HostError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`new_worker`](Self::new_worker), and [`HostError::Limit`] if `workers` is empty
    /// or starts at zero.
    pub fn new_pool(
        &self,
        eid: Eid,
        workers: RangeInclusive<usize>,
    ) -> Result<WorkerPool, HostError> {
        self.pool(eid, workers, self.starter(eid)?)
    }

    fn pool(
        &self,
        eid: Eid,
        workers: RangeInclusive<usize>,
        start_worker: impl Fn() -> Result<WorkerHandle, HostError> + Send + 'static,
    ) -> Result<WorkerPool, HostError> {
        let spec = PoolSpec {
            eid,
            workers,
            linger: self.pool_linger,
            platform: Arc::clone(&self.platform),
            start_worker,
        };
        let (supervisor, pool) = Supervisor::start(&self.registry, spec)?;
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        pools.retain(|other| !other.is_finished());
        pools.push(supervisor);
        Ok(pool)
    }

    /// Creates a [`Worker`] for another host thread of your own.
    ///
    /// # Errors
    ///
    /// [`HostError::TooManyWorkers`].
    pub fn host_worker(&self) -> Result<Worker, HostError> {
        let (registration, guard) = self.registry.reserve_index(Eid::HOST)?;
        Ok(self.host.worker(registration.index, Box::new(guard))?)
    }

    /// Creates a host worker for async tasks.
    ///
    /// # Errors
    ///
    /// [`HostError::TooManyWorkers`], and [`HostError::Os`] if no thread can be started.
    pub fn async_worker(&self) -> Result<AsyncWorker, HostError> {
        AsyncWorker::new(self.host_worker()?)
    }

    /// Runs `routine` as a host worker on a thread of the runtime's, which can be stopped and is
    /// joined at shutdown. If it panics, only that worker ends.
    ///
    /// ```
    /// use fastsgx_untrusted::{initialize, Mid};
    ///
    /// const LOG: Mid = Mid(7);
    ///
    /// let (runtime, _main) = initialize([])?;
    /// let logger = runtime.spawn_host_worker(|worker| loop {
    ///     let event = worker.recv(None, LOG)?;
    ///     println!("{} logged {}", event.from, event.value);
    /// })?;
    /// logger.stop();
    /// logger.join()?;
    /// # Ok::<(), fastsgx_untrusted::HostError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`HostError::TooManyWorkers`], and [`HostError::Os`] if no thread can be started.
    pub fn spawn_host_worker(
        &self,
        routine: impl FnOnce(&mut Worker) -> Result<(), Error> + Send + 'static,
    ) -> Result<WorkerHandle, HostError> {
        spawn_on_host(&self.registry, Arc::clone(&self.host), routine)
    }

    /// Like [`new_pool`](Self::new_pool) and with the same errors, for host workers that each run
    /// `routine`.
    pub fn spawn_host_pool(
        &self,
        workers: RangeInclusive<usize>,
        routine: impl Fn(&mut Worker) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Result<WorkerPool, HostError> {
        let (registry, host, routine) =
            (Arc::clone(&self.registry), Arc::clone(&self.host), Arc::new(routine));
        self.pool(Eid::HOST, workers, move || {
            let routine = Arc::clone(&routine);
            spawn_on_host(&registry, Arc::clone(&host), move |worker| routine(worker))
        })
    }

    /// Lets other processes [`attach`](crate::attach()) through a Unix socket, until shutdown.
    ///
    /// It takes a thread and one of [`Config::max_workers`]. It replaces a socket file that a dead
    /// server has left, and removes its own at shutdown. **Admitted processes can read and disturb
    /// every plain message**, as the host can.
    ///
    /// # Errors
    ///
    /// [`HostError::Limit`] unless [`Config::max_clients`] allows some; [`HostError::Socket`], also
    /// if the runtime listens already; [`HostError::TooManyWorkers`] and [`HostError::Os`].
    pub fn listen(&self, listener: Listener) -> Result<(), HostError> {
        self.registry.region.check_process()?;
        let mut acceptor = self.acceptor.lock().unwrap_or_else(PoisonError::into_inner);
        if acceptor.is_some() {
            return Err(SocketFault::AlreadyListening.at(&listener.path));
        }
        *acceptor = Some(Acceptor::start(listener, &self.registry, self.file.clone())?);
        Ok(())
    }

    /// Returns the counters of a domain.
    ///
    /// # Errors
    ///
    /// Those of [`Worker::counters`].
    pub fn counters(&self, eid: Eid) -> Result<Counters, Error> {
        self.registry.region.counters(eid)
    }

    /// Marks the end of every queue, and joins the runtime's threads.
    ///
    /// Workers receive what precedes the mark, and then get [`Error::Stopped`]. Every later send
    /// fails with `Stopped` too, and so does every unanswered call, so collect replies first.
    /// [`WorkerHandle::join`] reports how each worker ended, before or after this call.
    ///
    /// # Errors
    ///
    /// [`HostError::Stuck`] if workers have not returned after [`Config::shutdown_timeout`].
    pub fn shutdown(mut self) -> Result<Report, HostError> {
        self.end()?;
        let depth = |eid| Ok(self.counters(Eid(eid))?.queue_depth);
        Ok(Report {
            unreceived: (0..=self.enclaves.len() as u32).map(depth).sum::<Result<_, Error>>()?,
        })
    }

    fn end(&mut self) -> Result<(), HostError> {
        if std::mem::replace(&mut self.has_shut_down, true) {
            return Ok(());
        }
        let pools = std::mem::take(self.pools.get_mut().unwrap_or_else(PoisonError::into_inner));
        let acceptor = self.acceptor.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        if let Err(forked) = self.registry.region.check_process() {
            // The parent's threads may have been using any of this when it forked.
            std::mem::forget((
                Arc::clone(&self.host),
                std::mem::take(&mut self.enclaves),
                pools,
                acceptor,
            ));
            return Err(forked.into());
        }
        acceptor.into_iter().for_each(Acceptor::stop);
        pools.into_iter().for_each(Supervisor::stop);
        let workers = self.registry.shut_down(self.shutdown_timeout)?;
        if workers.is_empty() {
            // A worker that is stuck may be writing to a stream that is full.
            crate::sgx::drain_logs();
            Ok(())
        } else {
            Err(HostError::Stuck { workers })
        }
    }
}

fn spawn_on_host(
    registry: &Arc<Registry>,
    host: Arc<Domain>,
    routine: impl FnOnce(&mut Worker) -> Result<(), Error> + Send + 'static,
) -> Result<WorkerHandle, HostError> {
    WorkerHandle::spawn(registry, Eid::HOST, move |registration| {
        registration.registry.region.expect_server();
        match host.worker(registration.index, Box::new(())) {
            Ok(mut worker) => WorkerExit::of(move || routine(&mut worker)),
            Err(error) => WorkerExit::Returned(Err(error)),
        }
    })
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // Only `shutdown` can report an error.
        let _ = self.end();
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("enclaves", &self.enclaves.len()).finish_non_exhaustive()
    }
}
