//! The process's one runtime, from `fastsgx_initialize` to `fastsgx_shutdown`.

use std::process;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use fastsgx_c_common::Code;
use fastsgx_untrusted::{Enclave, Runtime};

use crate::error::Error;
use crate::thread;
use crate::waiter::Waiters;

pub struct Running {
    pub runtime: Runtime,
    pub waiters: Waiters,
}

enum State {
    New,
    Running(Box<Running>),
    ShutDown,
}

static STATE: Mutex<State> = Mutex::new(State::New);
/// The process that has begun to initialize, or zero.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// A forked child may inherit the lock in any state, so the process is checked first.
fn lock() -> Result<MutexGuard<'static, State>, Code> {
    match OWNER.load(SeqCst) {
        0 => Err(Code::NotInitialized),
        owner if owner != process::id() => Err(Code::Forked),
        _ => Ok(STATE.lock().unwrap_or_else(PoisonError::into_inner)),
    }
}

/// A signed enclave cannot link the host's calls, and so a native one must not make them.
fn require_host() -> Result<(), Code> {
    (!thread::is_in_enclave()).then_some(()).ok_or(Code::HostOnly)
}

/// Starts the runtime. It holds no lock meanwhile, since a native enclave's constructors may call us.
pub fn initialize(enclaves: impl FnOnce() -> Result<Vec<Enclave>, Error>) -> Result<(), Error> {
    require_host()?;
    match OWNER.compare_exchange(0, process::id(), SeqCst, SeqCst) {
        Ok(_) => {}
        Err(owner) if owner == process::id() => return Err(Code::AlreadyInitialized.into()),
        Err(_) => return Err(Code::Forked.into()),
    }
    let start = || {
        let (runtime, main) = fastsgx_untrusted::initialize(enclaves()?)?;
        thread::register(main)?;
        *lock()? = State::Running(Box::new(Running { runtime, waiters: Waiters::new() }));
        Ok(())
    };
    start().inspect_err(|_| OWNER.store(0, SeqCst))
}

pub fn with(call: impl FnOnce(&Running) -> Result<(), Error>) -> Result<(), Error> {
    require_host()?;
    match &*lock()? {
        State::New => Err(Code::NotInitialized.into()),
        State::Running(running) => call(running),
        State::ShutDown => Err(Code::Stopped.into()),
    }
}

pub fn shutdown() -> Result<(), Error> {
    with(|_| Ok(()))?;
    let State::Running(running) = std::mem::replace(&mut *lock()?, State::ShutDown) else {
        return Err(Code::Stopped.into());
    };
    running.runtime.shutdown()?;
    running.waiters.finish()
}

/// Returns the error for a send or a receive on a thread that has no worker.
pub fn why_no_worker() -> Code {
    match lock().as_deref() {
        Ok(State::New | State::Running(_)) => Code::NotAWorker,
        Ok(State::ShutDown) => Code::Stopped,
        Err(&code) => code,
    }
}
