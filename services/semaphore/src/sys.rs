//! The client's system calls: credentials, signal masks and thread cancellation.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::time::Duration;
use std::{ptr, thread};

use fastsgx_semaphore_trusted::wire::User;
use rustix::process::{getegid, geteuid, getgroups};

use crate::MAX_GROUPS;

extern "C" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

const PTHREAD_CANCEL_DISABLE: c_int = 1;

/// Returns this process's current credentials.
pub(crate) fn user() -> User {
    let groups = getgroups().unwrap_or_default();
    let groups = groups.iter().take(MAX_GROUPS).map(|group| group.as_raw()).collect();
    User { uid: geteuid().as_raw(), gid: getegid().as_raw(), groups }
}

/// Sleeps with signals blocked and cancellation disabled.
pub(crate) fn nap(time: Duration) {
    let _undisturbed = Undisturbed::begin();
    thread::sleep(time);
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
        let mut before: Undisturbed = unsafe { std::mem::zeroed() };
        let mut all = before.signals;
        // SAFETY: it writes one set.
        unsafe { libc::sigfillset(&mut all) };
        // SAFETY: it reads one set, and writes another.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before.signals) };
        // SAFETY: it writes one number.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut before.cancel_state) };
        before
    }

    /// Returns whether dropping the guard runs a handler that would have ended a blocking system call.
    /// If that call `is_restartable`, a handler with `SA_RESTART` does not count.
    pub fn has_interruption(&self, is_restartable: bool) -> bool {
        let mut pending = self.signals;
        // SAFETY: it writes one set.
        unsafe { libc::sigpending(&mut pending) };
        // SAFETY: it reads one set.
        let has = |set, signal| unsafe { libc::sigismember(set, signal) } == 1;
        let mut arrived =
            (1..=libc::SIGRTMAX()).filter(|&it| has(&pending, it) && !has(&self.signals, it));
        arrived.any(|signal| {
            // SAFETY: it holds only numbers and an optional function.
            let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
            // SAFETY: it changes no action, and writes one.
            unsafe { libc::sigaction(signal, ptr::null(), &mut action) };
            let is_handled = ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction);
            let restarts = is_restartable && action.sa_flags & libc::SA_RESTART != 0;
            is_handled && !restarts
        })
    }
}

impl Drop for Undisturbed {
    fn drop(&mut self) {
        // SAFETY: it takes a state that it has given, and writes one number.
        unsafe { pthread_setcancelstate(self.cancel_state, &mut 0) };
        // SAFETY: it reads one set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.signals, ptr::null_mut()) };
    }
}
