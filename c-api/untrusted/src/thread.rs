//! The calling thread's worker, which C's calls do not name.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::LazyLock;
use std::{io, ptr};

use fastsgx_c_common::Code;
use fastsgx_untrusted::Worker;

use crate::error::Error;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    None,
    Host,
    Enclave,
}

thread_local! {
    static ROLE: Cell<Role> = const { Cell::new(Role::None) };
    /// It is null during a call, so a signal handler that interrupts one finds no worker.
    static WORKER: Cell<*mut Worker> = const { Cell::new(ptr::null_mut()) };
}

/// Owns each host thread's worker. Unlike a destructor of `thread_local!`, its own does not run in
/// `exit`, so the handlers of `atexit` can still send and receive.
static OWNER: LazyLock<Result<libc::pthread_key_t, i32>> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: it writes one key, and `register` gives that key only boxed workers.
    match unsafe { libc::pthread_key_create(&mut key, Some(unregister)) } {
        0 => Ok(key),
        errno => Err(errno),
    }
});

unsafe extern "C" fn unregister(worker: *mut c_void) {
    ROLE.set(Role::None);
    WORKER.set(ptr::null_mut());
    // SAFETY: `register` made the box, and nothing else points to it now.
    drop(unsafe { Box::from_raw(worker.cast::<Worker>()) });
}

/// Gives this thread a host worker until it ends.
pub fn register(worker: Worker) -> Result<(), Error> {
    let failed = |errno| Error {
        code: Code::Other,
        text: format!("cannot keep a thread's worker: {}", io::Error::from_raw_os_error(errno)),
    };
    let (key, worker) = (OWNER.map_err(failed)?, Box::into_raw(Box::new(worker)));
    // SAFETY: the key exists, and its destructor takes a boxed worker.
    let errno = unsafe { libc::pthread_setspecific(key, worker.cast()) };
    if errno != 0 {
        // SAFETY: the key has not taken the box.
        unsafe { unregister(worker.cast()) };
        return Err(failed(errno));
    }
    ROLE.set(Role::Host);
    WORKER.set(worker);
    Ok(())
}

/// Lends this thread a native enclave's worker while `routine` runs.
pub fn run_in_enclave<T>(worker: &mut Worker, routine: impl FnOnce() -> T) -> T {
    ROLE.set(Role::Enclave);
    WORKER.set(worker);
    let result = routine();
    WORKER.set(ptr::null_mut());
    result
}

pub fn is_registered() -> bool {
    ROLE.get() == Role::Host
}

pub fn is_in_enclave() -> bool {
    ROLE.get() == Role::Enclave
}

/// Returns `None` if the thread has no worker.
pub fn with_worker<T>(call: impl FnOnce(&mut Worker) -> T) -> Option<T> {
    // SAFETY: the worker is this thread's alone, and it is taken out meanwhile.
    let worker = unsafe { WORKER.replace(ptr::null_mut()).as_mut() }?;
    let result = call(worker);
    WORKER.set(worker);
    Some(result)
}
