//! Sets of signals, and what the kernel knows about them.

use std::ffi::c_int;
use std::{mem, ptr};

use libc::sigset_t;

use crate::glibc::glibc;

/// A set of signals as the kernel has it, which is the first word of a `sigset_t`.
pub(crate) type Signals = u64;

pub(crate) const LAST: c_int = Signals::BITS as c_int;

pub(crate) fn only(signal: c_int) -> Signals {
    1 << (signal - 1)
}

pub(crate) fn to_signals(set: &sigset_t) -> Signals {
    // SAFETY: a set starts with this word.
    unsafe { mem::transmute_copy(set) }
}

pub(crate) fn to_set(signals: Signals) -> sigset_t {
    let mut words = [0; size_of::<sigset_t>() / size_of::<Signals>()];
    words[0] = signals;
    // SAFETY: a set holds only these words.
    unsafe { mem::transmute(words) }
}

/// Changes the thread's signal mask, and returns the one before.
pub(crate) fn change_mask(how: c_int, signals: Signals) -> Signals {
    let mut before = to_set(0);
    // SAFETY: it reads one set, and writes another.
    unsafe { libc::pthread_sigmask(how, &to_set(signals), &mut before) };
    to_signals(&before)
}

pub(crate) fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: it holds only numbers and an optional function.
    let mut action = unsafe { mem::zeroed() };
    // SAFETY: it changes no action, and writes one.
    unsafe { (glibc().sigaction)(signal, ptr::null(), &mut action) };
    action
}

pub(crate) fn discard_pending(signal: c_int) {
    let (set, zero) = (only(signal), libc::timespec { tv_sec: 0, tv_nsec: 0 });
    let (call, no_info) = (libc::SYS_rt_sigtimedwait, ptr::null::<libc::siginfo_t>());
    // SAFETY: it reads one set and one time. Unlike glibc's function, it is no cancellation point.
    while unsafe { libc::syscall(call, &set, no_info, &zero, size_of::<Signals>()) } > 0 {}
}
