//! An enclave to load, and a loaded one.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use fastsgx_common::internal::{Control, MAX_STARTUP_LEN};
use fastsgx_trusted::internal::{Entry, Instance};

use crate::platform::HostPlatform;
use crate::registry::Registration;
use crate::sgx::{generated_stub, Signed, Stub, Thread};
use crate::storage::Folder;
use crate::worker_exit::WorkerExit;
use crate::{Eid, Error, HostError, Mode, Worker};

type StartRoutine = dyn Fn(&mut Worker) -> Result<(), Error> + Send + Sync;

#[derive(Clone)]
enum Source {
    Native(Arc<StartRoutine>),
    Image(PathBuf),
    Adopted(u64, Stub),
}

/// An enclave to pass to [`initialize`](crate::initialize). All kinds mix in one runtime.
#[derive(Clone)]
#[must_use]
pub struct Enclave {
    source: Source,
    mode: Option<Mode>,
    debug: Option<bool>,
    startup_bytes: Vec<u8>,
    storage: Option<PathBuf>,
}

impl Enclave {
    /// An enclave that runs as ordinary threads of this process. It needs no SGX, and **protects
    /// nothing**. Each of its workers calls `start_routine`.
    pub fn native(
        start_routine: impl Fn(&mut Worker) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Source::Native(Arc::new(start_routine)))
    }

    /// An SGX enclave, from an image that `cargo fastsgx build` has made.
    ///
    /// It runs on hardware unless [`mode`](Self::mode) or `SGX_MODE=SIM` asks for simulation, and
    /// never falls back from one to the other. Simulation needs Intel's SDK, in `SGX_SDK` or in
    /// `/opt/intel/sgxsdk`; hardware needs only the package `libsgx-urts`.
    ///
    /// ```no_run
    /// use fastsgx_untrusted::{initialize, Eid, Enclave};
    ///
    /// let (runtime, main) = initialize([Enclave::signed("vault.signed.so")])?;
    /// runtime.new_worker(Eid(1))?;
    /// # Ok::<(), fastsgx_untrusted::HostError>(())
    /// ```
    pub fn signed(image: impl Into<PathBuf>) -> Self {
        Self::new(Source::Image(image.into()))
    }

    /// An SGX enclave that this program has created itself, by its `sgx_enclave_id_t`.
    ///
    /// Its EDL imports `fastsgx.edl`, and the program links the stubs generated from that EDL; if
    /// not, the linker misses `fastsgx_ecall`. Its other ECALLs keep working. It stays yours:
    /// destroy it after [`shutdown`](crate::Runtime::shutdown). It can join one runtime in its
    /// life, whose region then stays mapped until the process ends.
    ///
    /// An enclave of any other EDL needs [`adopt_with_stub`](Self::adopt_with_stub).
    #[inline]
    pub fn adopt(enclave_id: u64) -> Self {
        Self::new(Source::Adopted(enclave_id, generated_stub()))
    }

    /// Like [`adopt`](Self::adopt), for a program with enclaves of several EDLs. Generate each EDL's
    /// stubs with `sgx_edger8r --use-prefix`, and pass that enclave's `PREFIX_fastsgx_ecall`.
    ///
    /// # Safety
    ///
    /// `stub` was generated from the EDL that this enclave was built with.
    #[allow(unsafe_code)]
    pub unsafe fn adopt_with_stub(
        enclave_id: u64,
        stub: unsafe extern "C" fn(u64, *mut u64, u64, u64, u64, u64, u64) -> u32,
    ) -> Self {
        Self::new(Source::Adopted(enclave_id, stub))
    }

    fn new(source: Source) -> Self {
        Enclave { source, mode: None, debug: None, startup_bytes: Vec::new(), storage: None }
    }

    /// Where a [`signed`](Self::signed) enclave runs, whatever `SGX_MODE` says. Other kinds of
    /// enclave ignore this and [`debug`](Self::debug).
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = Some(mode);
        self
    }

    /// Whether a [`signed`](Self::signed) enclave runs in debug mode. By default it does so only
    /// under `cargo fastsgx run --debug`, and only if that command built the image.
    ///
    /// A debug enclave reports the text and the backtrace of a panic, and **the host can read all
    /// its memory**.
    pub fn debug(mut self, debug: bool) -> Self {
        self.debug = Some(debug);
        self
    }

    /// Up to 64 KiB that each of its workers can read with [`Worker::startup_bytes`].
    ///
    /// ```
    /// use fastsgx_untrusted::{initialize, Eid, Enclave, Mid};
    ///
    /// let enclave = Enclave::native(|worker| {
    ///     let len = worker.startup_bytes().len();
    ///     worker.send(Eid::HOST, Mid(0), len as u64)
    /// });
    /// let (runtime, mut main) = initialize([enclave.startup_bytes("role=keys")])?;
    /// runtime.new_worker(Eid(1))?;
    /// assert_eq!(main.recv(None, None)?.value, 9);
    /// # Ok::<(), fastsgx_untrusted::HostError>(())
    /// ```
    pub fn startup_bytes(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.startup_bytes = bytes.into();
        self
    }

    /// The folder in which an enclave of any kind keeps the values of its sealed storage,
    /// `fastsgx_trusted::seal::Storage`.
    ///
    /// Loading the enclave creates the folder if need be, and locks it for as long as the enclave is
    /// loaded. That fails with [`HostError::Storage`] if another enclave has it, in any process.
    pub fn storage(mut self, folder: impl Into<PathBuf>) -> Self {
        self.storage = Some(folder.into());
        self
    }

    pub(crate) fn is_adopted(&self) -> bool {
        matches!(self.source, Source::Adopted(..))
    }

    /// Loads the enclave as the domain `eid` of a region.
    pub(crate) fn load(
        self,
        region: &Control,
        eid: Eid,
        platform: Arc<HostPlatform>,
    ) -> Result<Loaded, HostError> {
        let (name, value) = ("startup_bytes", self.startup_bytes.len());
        let too_long = HostError::Limit { name, value, limit: MAX_STARTUP_LEN };
        region.write_startup(eid, &self.startup_bytes).map_err(|_| too_long)?;
        let open = |path: PathBuf| match Folder::open(&path) {
            Ok(folder) => Ok(Arc::new(folder)),
            Err(source) => Err(HostError::Storage { path, source }),
        };
        let folder = self.storage.map(open).transpose()?;
        let platform = match &folder {
            Some(folder) => Arc::new(platform.with_storage(folder)),
            None => platform,
        };
        let kind = match self.source {
            Source::Native(start_routine) => Kind::Native(Arc::new(Native {
                start_routine,
                instance: Instance::new(),
                platform,
            })),
            Source::Image(path) => {
                Kind::Signed(Arc::new(Signed::create(&path, self.mode, self.debug, platform)?))
            }
            Source::Adopted(id, stub) => Kind::Signed(Arc::new(Signed::adopt(id, stub, platform))),
        };
        Ok(Loaded { kind, _folder: folder })
    }
}

impl fmt::Debug for Enclave {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::Native(_) => f.write_str("Enclave::native(..)"),
            Source::Image(path) => write!(f, "Enclave::signed({path:?})"),
            Source::Adopted(id, _) => write!(f, "Enclave::adopt({id})"),
        }
    }
}

/// An enclave that workers can enter.
#[derive(Clone)]
pub(crate) struct Loaded {
    kind: Kind,
    /// It stays locked for as long as the enclave is loaded.
    _folder: Option<Arc<Folder>>,
}

#[derive(Clone)]
enum Kind {
    Native(Arc<Native>),
    Signed(Arc<Signed>),
}

impl Loaded {
    /// Unloads an instance that no thread is in, before a restart.
    pub(crate) fn unload(self) {
        if let Kind::Native(native) = &self.kind {
            native.instance.detach();
        }
    }

    /// Runs one worker on this thread, until it ends.
    pub(crate) fn run(
        &self,
        entry: Entry,
        registration: &Registration,
        thread: Thread,
    ) -> WorkerExit {
        match &self.kind {
            Kind::Native(native) => native.run(entry),
            Kind::Signed(signed) => signed.run(entry, registration, thread),
        }
    }
}

pub(crate) struct Native {
    start_routine: Arc<StartRoutine>,
    instance: Instance,
    platform: Arc<HostPlatform>,
}

impl Native {
    fn run(&self, entry: Entry) -> WorkerExit {
        // A native enclave's only private memory is its `Instance`.
        let own = std::slice::from_ref(&self.instance).as_ptr_range();
        let is_outside =
            |start, len| own.end as usize <= start || start + len <= own.start as usize;
        #[allow(unsafe_code)]
        // SAFETY: the entry names this runtime's region, which the platform keeps mapped.
        let entered = unsafe { self.instance.enter(entry, is_outside, Arc::clone(&self.platform)) };
        let exit = match entered {
            Ok(mut worker) => WorkerExit::of(move || (self.start_routine)(&mut worker)),
            Err(refusal) => WorkerExit::Refused(refusal),
        };
        if let WorkerExit::Panicked { .. } = exit {
            self.instance.fail();
        }
        exit
    }
}
