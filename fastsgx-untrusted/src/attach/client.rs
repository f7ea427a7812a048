//! The client's side of attaching.

use std::fmt;
use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use fastsgx_common::internal::{Control, Domain, PROCESS_PAGE};
use fastsgx_trusted::internal::Entry;
use rustix::fs::{fcntl_get_seals, SealFlags};

use super::handshake::{self, Admission};
use super::liveness::LivenessMapping;
use super::socket::{self, HeldSocket};
use super::sys;
use crate::config::Idle;
use crate::enclave::Loaded;
use crate::platform::{HostPlatform, LONGEST_SLEEP};
use crate::registry::Registry;
use crate::sgx::Thread;
use crate::{AsyncWorker, Eid, Enclave, HostError, SocketFault, Worker, WorkerHandle};

/// How long dropping an attached enclave waits for its workers.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// A server's region, mapped in this process.
struct Mapped {
    region: Control,
    address: usize,
    platform: Arc<HostPlatform>,
    inheritance: Inheritance,
    shared: Option<File>,
}

impl Mapped {
    fn from(path: &Path) -> Result<Self, HostError> {
        Mapped::over(socket::connect(path), path, handshake::TIMEOUT)
    }

    fn over(
        socket: Result<UnixStream, SocketFault>,
        path: &Path,
        timeout: Duration,
    ) -> Result<Self, HostError> {
        let connect = || {
            let socket = socket?;
            socket.set_read_timeout(Some(timeout))?;
            let Admission { eid, region, liveness, shared } = handshake::receive(&socket)?;
            let len = region.metadata()?.len() as usize;
            // A mapping of a file that can shrink could fault.
            let is_sealed =
                fcntl_get_seals(&region).is_ok_and(|all| all.contains(SealFlags::SHRINK));
            if !(eid.is_client() && is_sealed && len.is_power_of_two() && len >= PROCESS_PAGE.end) {
                return Err(SocketFault::NoAnswer);
            }
            let liveness = LivenessMapping::map(&liveness)?;
            sys::send(&socket, &[1], &[]).map_err(|_| SocketFault::NoAnswer)?;
            Ok((eid, region, len, liveness, Arc::new(HeldSocket::new(socket)?), shared))
        };
        let (eid, file, len, liveness, socket, shared) =
            connect().map_err(|fault| fault.at(path))?;
        let inheritance = Inheritance { socket: Arc::clone(&socket), path: path.into() };
        // The mapping is dropped first, so the server can seal its file when the socket closes.
        let keep_alive = Box::new((liveness, socket));
        let (memory, address) =
            crate::sys::map_file(Some(&file), len, keep_alive).map_err(|error| match error {
                HostError::Os { source, .. } => {
                    HostError::Os { action: "map the server's region (raise `ulimit -v`)", source }
                }
                other => other,
            })?;
        let platform =
            Arc::new(HostPlatform::new(memory.clone(), Some(LONGEST_SLEEP), Idle::Sleep));
        let region = Control::join(memory, eid, platform.clone())?;
        Ok(Mapped { region, address, platform, inheritance, shared })
    }
}

/// Makes this process a domain of the runtime that [listens](crate::Runtime::listen) at `socket`,
/// and returns a [`Worker`] for this thread. It starts no thread.
///
/// ```
/// use fastsgx_untrusted::{attach, Config, Eid, Enclave, Listener, Mid};
///
/// # let socket = std::env::temp_dir().join(format!("fastsgx-doc-{}", std::process::id()));
/// // The server.
/// let doubler = Enclave::native(|worker| loop {
///     let request = worker.recv_request(None, None)?;
///     let twice = request.payload.to_vec().repeat(2);
///     worker.reply(request, &twice)?;
/// });
/// let (runtime, _main) = Config::default().max_clients(64).initialize([doubler])?;
/// runtime.new_worker(Eid(1))?;
/// runtime.listen(Listener::new(&socket))?;
///
/// // Any process of the same user.
/// let (_attachment, mut worker) = attach(&socket)?;
/// assert_eq!(worker.call(Eid(1), Mid(0), b"bon")?.to_vec(), b"bonbon");
/// # Ok::<(), fastsgx_untrusted::HostError>(())
/// ```
///
/// # Errors
///
/// [`HostError::Socket`]; [`HostError::TooManyWorkers`]; and [`HostError::Os`] if the region cannot
/// be mapped.
pub fn attach(socket: impl AsRef<Path>) -> Result<(Attachment, Worker), HostError> {
    Attachment::new(Mapped::from(socket.as_ref())?)
}

/// A client's socket, through which the processes that it forks can attach, with the credentials that
/// it had. They need neither the socket's path nor the right to connect, so `chroot` and `setuid` do no
/// harm. It outlasts its [`Attachment`], and is closed by `exec`.
#[derive(Clone, Debug)]
pub struct Inheritance {
    socket: Arc<HeldSocket>,
    /// For errors.
    path: Arc<Path>,
}

impl Inheritance {
    /// Like [`attach`], and it waits for the server for `timeout`, which must not be zero.
    ///
    /// # Errors
    ///
    /// Those of [`attach`], with [`SocketFault::Missing`] if the program has closed the descriptor.
    pub fn attach(&self, timeout: Duration) -> Result<(Attachment, Worker), HostError> {
        Attachment::new(Mapped::over(self.socket.connect_through(), &self.path, timeout)?)
    }
}

/// This process's domain in the runtime of another process.
///
/// The domain lasts until this handle and all its workers, calls, requests and buffers of more than 64
/// bytes are dropped, or the process exits or calls `exec`. If the server dies, they fail with
/// [`PeerGone(Eid::HOST)`](crate::Error::PeerGone) within about a second. In a forked child they
/// fail with [`Forked`](crate::Error::Forked), and the child may attach for itself.
pub struct Attachment {
    registry: Arc<Registry>,
    domain: Arc<Domain>,
    inheritance: Inheritance,
    shared: Option<File>,
}

impl Attachment {
    fn new(mapped: Mapped) -> Result<(Self, Worker), HostError> {
        let Mapped { region, inheritance, shared, .. } = mapped;
        let domain = Domain::new(Arc::clone(&region.0))?;
        let registry = Registry::new(region, Arc::downgrade(&domain));
        let attachment = Attachment { registry, domain, inheritance, shared };
        let worker = attachment.worker()?;
        Ok((attachment, worker))
    }

    /// Returns the way for forked children to attach.
    pub fn inheritance(&self) -> &Inheritance {
        &self.inheritance
    }

    /// Returns the file from the server's [`Listener::share`](crate::Listener::share), once.
    pub fn take_shared_file(&mut self) -> Option<File> {
        self.shared.take()
    }

    /// Returns the address of the host's robust futex and what it holds, unless the host has died. At that
    /// death the kernel wakes one sleeper, which must wake the others. A forked child gets an error.
    #[doc(hidden)]
    #[inline]
    pub fn host_futex(&self) -> Result<Option<(*mut u64, u32)>, crate::Error> {
        self.registry.region.check_process()?;
        Ok(self.registry.region.host_futex())
    }

    /// Returns this client's eid.
    pub fn eid(&self) -> Eid {
        self.registry.region.eid()
    }

    /// Creates a [`Worker`] for another thread.
    ///
    /// # Errors
    ///
    /// [`HostError::TooManyWorkers`], which counts those of the server and of all its clients.
    pub fn worker(&self) -> Result<Worker, HostError> {
        let (registration, guard) = self.registry.reserve_index(self.eid())?;
        Ok(self.domain.worker(registration.index, Box::new(guard))?)
    }

    /// Creates a worker for async tasks.
    ///
    /// # Errors
    ///
    /// Those of [`Runtime::async_worker`](crate::Runtime::async_worker).
    pub fn async_worker(&self) -> Result<AsyncWorker, HostError> {
        AsyncWorker::new(self.worker()?)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if self.registry.region.check_process().is_err() && Arc::strong_count(&self.domain) > 1 {
            // Another of the parent's threads may have been changing it when it forked.
            std::mem::forget(Arc::clone(&self.domain));
        }
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment").field("eid", &self.eid()).finish_non_exhaustive()
    }
}

/// Loads an enclave in this process, as a domain of the runtime that listens at `socket`.
///
/// To talk to the enclave from this process, call [`attach`] as well.
///
/// # Errors
///
/// Those of [`attach`], and [`HostError::Load`].
pub fn attach_enclave(
    socket: impl AsRef<Path>,
    enclave: Enclave,
) -> Result<AttachedEnclave, HostError> {
    let Mapped { region, address, platform, .. } = Mapped::from(socket.as_ref())?;
    let enclave = enclave.load(&region, region.eid(), platform)?;
    Ok(AttachedEnclave { registry: Registry::new(region, Weak::new()), address, enclave })
}

/// An enclave of this process in the runtime of another. Dropping it stops its workers, waits up to
/// five seconds for them, and detaches.
#[must_use = "dropping it stops the enclave's workers"]
pub struct AttachedEnclave {
    registry: Arc<Registry>,
    /// The address of the region.
    address: usize,
    enclave: Loaded,
}

impl AttachedEnclave {
    /// Returns the enclave's eid.
    pub fn eid(&self) -> Eid {
        self.registry.region.eid()
    }

    /// Starts a thread that enters the enclave and runs its start routine.
    ///
    /// # Errors
    ///
    /// Those of [`Runtime::new_worker`](crate::Runtime::new_worker).
    pub fn new_worker(&self) -> Result<WorkerHandle, HostError> {
        let (region, len) = (self.address, self.registry.region.layout().bytes());
        let (eid, enclave) = (self.eid(), self.enclave.clone());
        WorkerHandle::spawn(&self.registry, eid, move |registration| {
            let entry = Entry { region, len, eid, worker_index: registration.index };
            enclave.run(entry, registration, Thread::Own)
        })
    }
}

impl Drop for AttachedEnclave {
    fn drop(&mut self) {
        if self.registry.shut_down(STOP_TIMEOUT).is_err() {
            // This is a forked child, and the enclave belongs to the parent.
            std::mem::forget(self.enclave.clone());
        }
    }
}

impl fmt::Debug for AttachedEnclave {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AttachedEnclave").field("eid", &self.eid()).finish_non_exhaustive()
    }
}
