//! The functions that this library hides, and glibc's `errno`.

use std::cell::Cell;
use std::ffi::{c_int, c_uint, c_void, CStr};
use std::sync::OnceLock;

use libc::{clockid_t, sem_t, sigaction, sighandler_t, timespec};

type Signal = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;

pub(crate) struct Glibc {
    pub(crate) init: unsafe extern "C" fn(*mut sem_t, c_int, c_uint) -> c_int,
    pub(crate) destroy: unsafe extern "C" fn(*mut sem_t) -> c_int,
    pub(crate) post: unsafe extern "C" fn(*mut sem_t) -> c_int,
    pub(crate) getvalue: unsafe extern "C" fn(*mut sem_t, *mut c_int) -> c_int,
    pub(crate) trywait: unsafe extern "C" fn(*mut sem_t) -> c_int,
    pub(crate) wait: unsafe extern "C-unwind" fn(*mut sem_t) -> c_int,
    pub(crate) timedwait: unsafe extern "C-unwind" fn(*mut sem_t, *const timespec) -> c_int,
    pub(crate) clockwait:
        unsafe extern "C-unwind" fn(*mut sem_t, clockid_t, *const timespec) -> c_int,
    pub(crate) sigaction: unsafe extern "C" fn(c_int, *const sigaction, *mut sigaction) -> c_int,
    pub(crate) signal: Signal,
    pub(crate) sysv_signal: Signal,
    pub(crate) sigset: Signal,
}

#[inline]
pub(crate) fn errno() -> &'static Cell<c_int> {
    // SAFETY: it takes no arguments.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: it is this thread's, and a `Cell` stays on its thread.
    unsafe { &*errno.cast() }
}

/// Stands for a function that an old glibc lacks.
extern "C" fn missing() -> c_int {
    errno().set(libc::ENOSYS);
    -1
}

/// # Safety
///
/// `F` is the type of that function.
unsafe fn next<F>(name: &CStr) -> F {
    // SAFETY: the name is a C string.
    let found = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    let found = if found.is_null() { missing as *mut c_void } else { found };
    // SAFETY: the caller vouches for the type.
    unsafe { std::mem::transmute_copy(&found) }
}

#[inline]
#[allow(clippy::multiple_unsafe_ops_per_block)]
pub(crate) fn glibc() -> &'static Glibc {
    static GLIBC: OnceLock<Glibc> = OnceLock::new();
    // SAFETY: each field has the type that glibc gives its function.
    GLIBC.get_or_init(|| unsafe {
        Glibc {
            init: next(c"sem_init"),
            destroy: next(c"sem_destroy"),
            post: next(c"sem_post"),
            getvalue: next(c"sem_getvalue"),
            trywait: next(c"sem_trywait"),
            wait: next(c"sem_wait"),
            timedwait: next(c"sem_timedwait"),
            clockwait: next(c"sem_clockwait"),
            sigaction: next(c"sigaction"),
            signal: next(c"signal"),
            sysv_signal: next(c"sysv_signal"),
            sigset: next(c"sigset"),
        }
    })
}
