//! Stand-ins for the SDK's runtimes, which call the libraries at the moments that Intel's do.
//!
//! The arguments of every call are a closure, which the stub on the other side runs.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::{fmt, ptr, thread};

use fastsgx_tswitchless::{Ecall, Trts};
use fastsgx_uswitchless::{EnclaveId, Event, Kind, Ocall, RawConfig, Session, Urts};
use switchless_common::{Counts, Status, Width};

use crate::support::{self, is_worker, wait_until};

type Job<'a> = &'a (dyn Fn() -> Status + Sync);

extern "C" fn stub(arguments: usize) -> Status {
    // SAFETY: each caller passes the address of a `Job`, and waits until the call has ended.
    unsafe { (*(arguments as *const Job))() }
}

/// Switchless, then ordinary, then switchless but private.
const ECALLS: [Ecall; 3] = [
    Ecall { stub: Some(stub), is_private: 0, is_switchless: 1 },
    Ecall { stub: Some(stub), is_private: 0, is_switchless: 0 },
    Ecall { stub: Some(stub), is_private: 1, is_switchless: 1 },
];
const OCALLS: [Ocall; 2] = [Some(stub), None];

/// One enclave, and what both runtimes know of it.
pub struct Enclave {
    trusted: fastsgx_tswitchless::Library<Inside>,
    pub session: OnceLock<Weak<Session<Machine>>>,
    board: AtomicU64,
    pub free_tcs: AtomicIsize,
    pub has_crashed: AtomicBool,
    /// A worker's ECALL returns as soon as the enclave crashes, even from the middle of a call.
    pub may_fault: AtomicBool,
    /// With `may_fault`, it also returns this as soon as it is set, as after `pthread_exit`.
    pub thread_exit: OnceLock<Status>,
    pub is_gone: AtomicBool,
    pub sdk_width: OnceLock<Width>,
    /// What `sl_init_switchless` gives, if the enclave has another library.
    pub foreign_init: OnceLock<Status>,
    pub worker_entries: AtomicU64,
}

struct Inside(Weak<Enclave>);

impl Inside {
    fn enclave(&self) -> Arc<Enclave> {
        self.0.upgrade().unwrap()
    }
}

// SAFETY: only the real host library gives it addresses.
unsafe impl Trts for Inside {
    fn is_outside(&self, _: usize, _: usize) -> bool {
        true
    }

    fn has_crashed(&self) -> bool {
        self.enclave().has_crashed.load(SeqCst)
    }

    fn ecalls(&self) -> &[Ecall] {
        &ECALLS
    }

    fn ocall(&self, _: u32, arguments: usize) -> Status {
        self.enclave().session().inspect(|session| session.on_ocall());
        stub(arguments)
    }

    fn sdk_width(&self) -> Option<Width> {
        self.enclave().sdk_width.get().copied()
    }
}

impl Enclave {
    pub fn session(&self) -> Option<Arc<Session<Machine>>> {
        self.session.get().map(|session| session.upgrade().expect("the session was freed early"))
    }

    /// An ordinary ECALL.
    fn enter(&self, run: impl FnOnce() -> Status) -> Result<Status, Status> {
        if self.has_crashed.load(SeqCst) {
            return Err(Status::ENCLAVE_CRASHED);
        }
        let status = (self.free_tcs.fetch_sub(1, SeqCst) > 0).then(run);
        self.free_tcs.fetch_add(1, SeqCst);
        status.ok_or(Status::OUT_OF_TCS)
    }

    /// What precedes every ECALL of the application's.
    pub fn start(&self) {
        self.session().inspect(|session| session.on_first_ecall(&OCALLS));
    }

    /// A switchless call to workers of this kind.
    pub fn call_at(&self, kind: Kind, index: u32, job: impl Fn() -> Status + Sync) -> Status {
        let job: Job = &job;
        let arguments = ptr::from_ref(&job) as usize;
        self.start();
        if kind == Kind::Untrusted {
            return self.trusted.ocall(index, arguments);
        }
        let status = self.session().and_then(|session| session.ecall(index, arguments));
        status.unwrap_or_else(|| self.enter(job).unwrap_or_else(|failure| failure))
    }

    /// Runs `job` through a switchless call, and returns whether a worker ran it.
    #[track_caller]
    pub fn call(&self, kind: Kind, job: impl Fn() + Sync) -> bool {
        let caller = thread::current().id();
        let status = self.call_at(kind, 0, || {
            job();
            Status(0x70 + u32::from(thread::current().id() != caller))
        });
        assert!(matches!(status.0, 0x70 | 0x71), "{status:?}");
        status.0 == 0x71
    }

    /// Runs `meanwhile` while a call keeps one worker busy.
    pub fn with_busy_worker(&self, kind: Kind, meanwhile: impl FnOnce(&AtomicBool)) {
        let (is_held, may_go) = (AtomicBool::new(false), AtomicBool::new(false));
        let hold = || {
            is_held.fetch_or(is_worker(), SeqCst);
            wait_until(|| !is_worker() || may_go.load(SeqCst));
        };
        thread::scope(|scope| {
            scope.spawn(|| while !self.call(kind, hold) {});
            wait_until(|| is_held.load(SeqCst));
            meanwhile(&may_go);
            may_go.store(true, SeqCst);
        });
    }

    fn counts_of(&self, kind: Kind) -> &Counts {
        let _alive = self.session();
        // SAFETY: the session, and so its board, is kept until the enclave is gone.
        let board =
            unsafe { &*(self.board.load(SeqCst) as *const switchless_common::ControlBlock) };
        &if kind == Kind::Trusted { &board.ecalls } else { &board.ocalls }.counts
    }

    /// Processed and missed calls.
    pub fn counts(&self, kind: Kind) -> [u64; 2] {
        let Counts { processed, missed, .. } = self.counts_of(kind);
        [processed.load(SeqCst), missed.load(SeqCst)]
    }

    /// The counts that each callback for `event` saw.
    pub fn events(&self, kind: Kind, event: Event) -> Vec<[u64; 2]> {
        support::events(self.counts_of(kind), kind, event)
    }
}

/// The untrusted runtime of one test.
#[derive(Clone, Default)]
pub struct Machine {
    enclaves: Arc<Mutex<Vec<Arc<Enclave>>>>,
    pub warnings: Arc<Mutex<String>>,
}

impl Machine {
    fn enclave(&self, id: EnclaveId) -> Arc<Enclave> {
        Arc::clone(&self.enclaves.lock().unwrap()[id.0 as usize])
    }
}

impl Urts for Machine {
    fn init_switchless(&self, id: EnclaveId, board: usize) -> Result<Status, Status> {
        let enclave = self.enclave(id);
        enclave.board.store(board as u64, SeqCst);
        let foreign = enclave.foreign_init.get().copied();
        enclave.enter(|| foreign.unwrap_or_else(|| enclave.trusted.init(board)))
    }

    fn run_worker(&self, id: EnclaveId) -> Result<Status, Status> {
        let enclave = self.enclave(id);
        enclave.worker_entries.fetch_add(1, SeqCst);
        if enclave.may_fault.load(SeqCst) {
            let inside = Arc::clone(&enclave);
            thread::spawn(move || inside.trusted.run_worker());
            wait_until(|| enclave.has_crashed.load(SeqCst) || enclave.thread_exit.get().is_some());
            enclave.thread_exit.get().copied().map_or(Ok(()), Err)?;
        }
        enclave.enter(|| enclave.trusted.run_worker())
    }

    fn is_gone(&self, id: EnclaveId) -> bool {
        self.enclave(id).is_gone.load(SeqCst)
    }

    fn warn(&self, message: fmt::Arguments<'_>) {
        self.warnings.lock().unwrap().push_str(&message.to_string());
    }
}

/// A process with the host's library. That is leaked, so that the log of callbacks never sees a
/// board's address twice.
pub struct Process {
    pub machine: Machine,
    pub library: &'static fastsgx_uswitchless::Library<Machine>,
}

impl Process {
    pub fn new() -> Self {
        let machine = Machine::default();
        let library = Box::leak(Box::new(fastsgx_uswitchless::Library::new(machine.clone())));
        Process { machine, library }
    }

    /// With `None`, the enclave is created without the switchless feature.
    pub fn create(&self, config: impl Into<Option<RawConfig<u64>>>) -> Arc<Enclave> {
        let enclave = Arc::new_cyclic(|this| Enclave {
            trusted: fastsgx_tswitchless::Library::new(Inside(this.clone())),
            session: OnceLock::new(),
            board: AtomicU64::new(0),
            free_tcs: AtomicIsize::new(1000),
            has_crashed: AtomicBool::new(false),
            may_fault: AtomicBool::new(false),
            thread_exit: OnceLock::new(),
            is_gone: AtomicBool::new(false),
            sdk_width: OnceLock::new(),
            foreign_init: OnceLock::new(),
            worker_entries: AtomicU64::new(0),
        });
        let mut enclaves = self.machine.enclaves.lock().unwrap();
        let id = EnclaveId(enclaves.len() as u64);
        enclaves.push(Arc::clone(&enclave));
        drop(enclaves);
        if let Some(config) = config.into() {
            let session = self.library.create(id, &config.check().unwrap()).unwrap();
            enclave.session.get_or_init(|| Arc::downgrade(&session));
        }
        enclave
    }

    /// The first step of `sgx_destroy_enclave`. Other threads may go on calling.
    pub fn destroy(&self, enclave: &Enclave) {
        enclave.session.get().inspect(|session| self.library.destroy(session.as_ptr()));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let enclaves = self.machine.enclaves.lock().unwrap().clone();
        enclaves.iter().for_each(|enclave| self.destroy(enclave));
    }
}

/// A new process with one enclave, whose settings are as for [`support::config`].
pub fn start(workers: [u64; 2], retries: [u64; 2]) -> (Process, Arc<Enclave>) {
    let process = Process::new();
    let enclave = process.create(support::config(workers, retries));
    (process, enclave)
}
