//! The client's system calls: credentials, signal masks and thread cancellation.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr;

use fastsgx_semaphore_trusted::wire::User;
use rustix::process::{getegid, geteuid, getgroups};

use crate::MAX_GROUPS;

extern "C-unwind" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

const PTHREAD_CANCEL_DISABLE: c_int = 1;

/// Returns this process's current credentials.
pub(crate) fn user() -> User {
    let groups = getgroups().unwrap_or_default();
    let groups = groups.iter().take(MAX_GROUPS).map(|group| group.as_raw()).collect();
    User { uid: geteuid().as_raw(), gid: getegid().as_raw(), groups }
}

/// Keeps this thread from being cancelled, and returns the state to restore.
#[inline]
pub fn disable_cancellation() -> c_int {
    let mut before = 0;
    // SAFETY: it writes one number.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut before) };
    before
}

/// Undoes [`disable_cancellation`]. A thread with asynchronous cancellation may unwind from here.
#[inline]
pub fn restore_cancellation(state: c_int) {
    // SAFETY: it writes one number.
    unsafe { pthread_setcancelstate(state, &mut 0) };
}

/// A guard that blocks signals and disables cancellation, so that its thread can take a lock that a
/// signal handler may also need.
#[allow(missing_debug_implementations)]
pub struct Undisturbed {
    signals: libc::sigset_t,
    cancel_state: c_int,
}

impl Undisturbed {
    /// Blocks signals and disables cancellation until the guard is dropped.
    pub fn begin() -> Self {
        // SAFETY: it holds only numbers.
        let mut signals: libc::sigset_t = unsafe { std::mem::zeroed() };
        let mut all = signals;
        // SAFETY: it writes one set.
        unsafe { libc::sigfillset(&mut all) };
        // SAFETY: it reads one set, and writes another.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut signals) };
        Undisturbed { signals, cancel_state: disable_cancellation() }
    }
}

impl Drop for Undisturbed {
    fn drop(&mut self) {
        restore_cancellation(self.cancel_state);
        // SAFETY: it reads one set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.signals, ptr::null_mut()) };
    }
}
