//! Creating, entering and destroying one signed enclave.
//!
//! A worker that panics cannot unwind, and resuming it would abort the process. So its thread is
//! held in its last OCALL until the other workers are out. Then the enclave is destroyed, and the
//! SDK ends the held ECALL without going back in.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use fastsgx_common::internal::VERSION;
use fastsgx_trusted::internal::{Ecall, Entry, Outcome, Refusal, ENDED_WELL};

use super::output::{self, Output};
use super::status::{explain, OUT_OF_TCS};
use super::urts::{call_stub, Stub, Urts};
use super::{backtrace, image::Image, ocall, sdk::Mode};
use crate::platform::HostPlatform;
use crate::registry::Registration;
use crate::worker_exit::WorkerExit;
use crate::{sys, HostError};

/// How long to wait for a joined thread to disappear from `/proc`.
const THREAD_EXIT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Owner {
    /// The runtime created it, and destroys it.
    Runtime(&'static Urts),
    /// The application created it, and destroys it.
    Application(Stub),
}

/// Whose thread a worker runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Thread {
    /// The runtime's, which ends with the worker.
    Own,
    /// The user's, which must be left as it was.
    Borrowed,
}

#[derive(Default)]
struct Occupancy {
    /// Threads in an ECALL, other than those that are held.
    inside: usize,
    /// Whether a held thread waits for the others to leave. Notifying it costs a system call.
    is_awaited: bool,
    destroyed: bool,
    /// The `/proc` entries of threads that have left. A bound TCS is free once its entry is gone.
    exited: Vec<PathBuf>,
}

pub(crate) struct Signed {
    id: u64,
    owner: Owner,
    /// Its `TCSNum`, if known.
    threads: Option<u64>,
    /// In debug mode, the image for a backtrace. A build may replace the file meanwhile.
    image: Option<Vec<u8>>,
    occupancy: Mutex<Occupancy>,
    left: Condvar,
    /// Its log buffer, once it has asked for one.
    output: Arc<OnceLock<Arc<Output>>>,
    /// Keeps the region mapped for as long as the enclave exists.
    platform: Arc<HostPlatform>,
}

impl Signed {
    pub(crate) fn create(
        path: &Path,
        mode: Option<Mode>,
        debug: Option<bool>,
        platform: Arc<HostPlatform>,
    ) -> Result<Self, HostError> {
        let failed = |reason: String| HostError::Load { path: path.into(), status: None, reason };
        let image = Image::read(path).map_err(failed)?;
        let mode = mode.map_or_else(Mode::from_env, Ok).map_err(failed)?;
        image.check(mode).map_err(|reason| failed(reason.into()))?;
        let urts = Urts::get(mode).map_err(failed)?;
        let debug = debug.unwrap_or_else(|| Image::is_run_for_debugging(path));
        let id = urts.create(path, debug).map_err(|status| HostError::Load {
            path: path.into(),
            status: Some(status),
            reason: explain(status),
        })?;
        let mut signed = Self::new(id, Owner::Runtime(urts), image.threads, platform);
        signed.image = debug.then(|| fs::read(path).ok()).flatten();
        Ok(signed)
    }

    pub(crate) fn adopt(id: u64, stub: Stub, platform: Arc<HostPlatform>) -> Self {
        // The enclave may outlive the runtime, and still hold a `Buffer` or write to its log.
        std::mem::forget(Arc::clone(&platform));
        let signed = Self::new(id, Owner::Application(stub), None, platform);
        std::mem::forget(Arc::clone(&signed.output));
        signed
    }

    fn new(id: u64, owner: Owner, threads: Option<u64>, platform: Arc<HostPlatform>) -> Self {
        let (occupancy, left, output) = Default::default();
        Signed { id, owner, threads, image: None, occupancy, left, output, platform }
    }

    fn lock(&self) -> MutexGuard<'_, Occupancy> {
        self.occupancy.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs one worker on this thread, until it ends.
    pub(crate) fn run(
        self: &Arc<Self>,
        entry: Entry,
        registration: &Registration,
        thread: Thread,
    ) -> WorkerExit {
        // In simulation, a handler would run on the enclave's stack with its thread-local storage.
        let mask = sys::block_signals();
        let mut attempt = self.enter(entry, registration);
        if attempt.0 == Err(OUT_OF_TCS) {
            self.await_exited();
            attempt = self.enter(entry, registration);
        }
        if thread == Thread::Own {
            output::drain_all();
        }
        match thread {
            Thread::Borrowed => mask.restore(),
            Thread::Own if attempt.0 != Err(OUT_OF_TCS) => self.record_exit(),
            Thread::Own => {}
        }
        match attempt {
            (Ok(ENDED_WELL), _) => WorkerExit::Returned(Ok(())),
            (Ok(version), _) if version != VERSION => {
                WorkerExit::Refused(Refusal::Version(version))
            }
            (Ok(_), Some(Outcome::Returned(result))) => WorkerExit::Returned(result),
            (Ok(_), Some(Outcome::Refused(refusal))) => WorkerExit::Refused(refusal),
            (Ok(_), Some(Outcome::Unwound) | None) => {
                WorkerExit::Panicked { message: None, backtrace: None }
            }
            (Err(status), _) => {
                let reason = match (status, self.threads) {
                    (OUT_OF_TCS, Some(threads)) => {
                        format!("its TCSNum is {threads} and {}", explain(status))
                    }
                    _ => explain(status),
                };
                WorkerExit::Sgx { status, reason, is_fatal: status != OUT_OF_TCS }
            }
        }
    }

    fn enter(
        self: &Arc<Self>,
        entry: Entry,
        registration: &Registration,
    ) -> (Result<u64, u32>, Option<Outcome>) {
        let words = Ecall { host: Arc::as_ptr(&self.platform) as u64, entry }.encode();
        let (this, held) = (Arc::clone(self), registration.clone());
        let mut occupancy = self.lock();
        if occupancy.destroyed {
            // A panic destroyed the enclave after this worker registered. Refuse as it would have.
            return (Ok(VERSION), Some(Outcome::Refused(Refusal::Failed)));
        }
        occupancy.inside += 1;
        drop(occupancy);
        let hold = Box::new(move |message, registers| this.hold(&held, message, registers));
        let output = (entry.eid, Arc::clone(&self.output));
        let attempt = ocall::during(hold, output, || match self.owner {
            Owner::Runtime(urts) => urts.ecall(self.id, words),
            Owner::Application(stub) => call_stub(stub, self.id, words),
        });
        let mut occupancy = self.lock();
        occupancy.inside -= 1;
        if occupancy.is_awaited {
            self.left.notify_all();
        }
        attempt
    }

    fn record_exit(&self) {
        let exited = &mut self.lock().exited;
        exited.retain(|task| task.exists());
        exited.push(format!("/proc/self/task/{}", sys::thread_id()).into());
    }

    fn await_exited(&self) {
        let (exited, start) = (self.lock().exited.clone(), Instant::now());
        while exited.iter().any(|task| task.exists()) && start.elapsed() < THREAD_EXIT_TIMEOUT {
            thread::sleep(Duration::from_micros(50));
        }
    }

    /// Runs in the last OCALL of a worker that has panicked.
    fn hold(&self, registration: &Registration, message: Option<String>, registers: Option<u64>) {
        let stack = self.image.as_ref().zip(registers);
        let backtrace = stack.and_then(|(image, registers)| backtrace::capture(image, registers));
        let exit = WorkerExit::Panicked { message, backtrace };
        let Owner::Runtime(urts) = self.owner else {
            // Only the application may destroy this enclave, so the thread stays here for good.
            registration.abandon(exit, false);
            loop {
                thread::park();
            }
        };
        registration.abandon(exit, true);
        let mut occupancy = self.lock();
        occupancy.inside -= 1;
        occupancy.is_awaited = true;
        self.left.notify_all();
        let is_occupied = |occupancy: &mut Occupancy| occupancy.inside != 0 && !occupancy.destroyed;
        occupancy =
            self.left.wait_while(occupancy, is_occupied).unwrap_or_else(PoisonError::into_inner);
        if !std::mem::replace(&mut occupancy.destroyed, true) {
            urts.destroy(self.id);
        }
        occupancy.inside += 1;
    }
}

impl Drop for Signed {
    fn drop(&mut self) {
        output::drain_all();
        // Each worker's thread holds a reference, so none is inside.
        if let (Owner::Runtime(urts), false) = (self.owner, self.lock().destroyed) {
            urts.destroy(self.id);
        }
    }
}
