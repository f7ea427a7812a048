//! Defers signal handlers until their thread has finished its operation.
//!
//! A handler that left an operation by `longjmp` or cancellation would lose its token and its worker.
//! Blocking signals would take two system calls, which cost several times the operation. So an operation
//! only sets a flag. A signal that finds it set is recorded, and blocks every signal that has ever had a
//! handler. At its end the operation calls that handler, and unblocks them.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{compiler_fence, AtomicBool, AtomicPtr, AtomicU64};
use std::{mem, ptr};

use fastsgx_semaphore::internal::{disable_cancellation, restore_cancellation};
use libc::{siginfo_t, ucontext_t, SA_RESTART};

use crate::cleanup::with_cleanup;
use crate::deferred_signal::{Deferred, Handler};
use crate::glibc::errno;
use crate::signals::{self, action_of, change_mask, only, Signals};
use crate::thread_local;

/// The signals that an instruction or `abort` raises. Their thread cannot go on before the handler has run.
const SYNCHRONOUS: [c_int; 7] = {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP]
};

/// The signals that have ever had a handler which can be deferred.
static REGISTERED: AtomicU64 = AtomicU64::new(0);

/// What a thread shares with its signal handlers.
struct Thread {
    is_busy: AtomicBool,
    latest: AtomicPtr<Deferred>,
    /// The signals that the deferred ones have blocked.
    blocked: AtomicU64,
    /// The signals that have arrived since the last wait began, whether they were deferred or not.
    arrived: AtomicU64,
}

#[inline]
fn thread() -> &'static Thread {
    const { assert!(size_of::<Thread>() <= thread_local::LEN) };
    // SAFETY: zeros will do for its fields, and no caller passes it to another thread.
    unsafe { &*thread_local::address().cast() }
}

/// Notes that a signal gets a handler. Returns whether that can be deferred.
pub(crate) fn register(signal: c_int) -> bool {
    let can_defer = (1..=signals::LAST).contains(&signal) && !SYNCHRONOUS.contains(&signal);
    if can_defer {
        REGISTERED.fetch_or(only(signal), SeqCst);
    }
    can_defer
}

/// Notes that a signal has arrived, and defers it if its thread is in an operation. Returns whether it has.
///
/// # Safety
///
/// The last three arguments are those that the kernel has passed to a signal handler.
pub(crate) unsafe fn arrive(
    handler: Handler,
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut ucontext_t,
) -> bool {
    if thread_local::is_in_simulated_enclave() {
        return false;
    }
    thread().arrived.fetch_or(only(signal), SeqCst);
    let is_busy = thread().is_busy.load(Relaxed);
    if is_busy {
        // SAFETY: the arguments are the kernel's.
        unsafe { defer(handler, signal, info, context) };
    }
    is_busy
}

#[inline(never)]
unsafe fn defer(handler: Handler, signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: the kernel has made room for it, even if it has not filled it in.
    let deferred = Box::leak(Box::new(Deferred::new(handler, signal, unsafe { *info.cast() })));
    // The operation reads the list only after this handler has returned.
    deferred.earlier = thread().latest.swap(deferred, SeqCst);

    let resumed = context.wrapping_byte_add(mem::offset_of!(ucontext_t, uc_sigmask));
    // SAFETY: the kernel keeps there the mask with which the interrupted code goes on.
    let resumed = unsafe { &mut *resumed.cast::<Signals>() };
    let further = REGISTERED.load(SeqCst) & !*resumed;
    thread().blocked.fetch_or(further, SeqCst);
    *resumed |= further;
}

#[inline]
pub(crate) fn forget_arrivals() {
    thread().arrived.store(0, Relaxed);
}

/// Returns whether a signal has arrived since [`forget_arrivals`] that would have ended a blocking system
/// call. If that call `is_restartable`, one whose handler has `SA_RESTART` does not count.
pub(crate) fn has_interruption(is_restartable: bool) -> bool {
    let arrived = thread().arrived.swap(0, SeqCst);
    let interrupts = |signal| !is_restartable || action_of(signal).sa_flags & SA_RESTART == 0;
    arrived != 0 && (1..=signals::LAST).any(|it| arrived & only(it) != 0 && interrupts(it))
}

/// Runs an operation with signal handlers deferred and cancellation disabled.
///
/// The operation may own things, so it is never inlined into a function that a thread can unwind from.
#[inline]
pub(crate) fn uninterrupted<T: Copy>(run: impl FnOnce() -> T + Copy) -> T {
    #[inline(never)]
    extern "C" fn call<T, F: FnOnce() -> T>(run: F) -> T {
        run()
    }
    // A handler that has no stub can start an operation inside another, or before that has run its
    // deferred handlers. It can also jump out of one.
    let (thread, cancel_state) = (thread(), Cell::new(None));
    let was_busy = thread.is_busy.load(Relaxed);
    let is_outermost = !was_busy && thread.latest.load(Relaxed).is_null();
    let end = || {
        if let Some(state) = cancel_state.get() {
            restore_cancellation(state);
        }
        compiler_fence(SeqCst);
        thread.is_busy.store(was_busy, Relaxed);
        compiler_fence(SeqCst);
        if is_outermost && !thread.latest.load(Relaxed).is_null() {
            run_deferred(thread);
        }
    };
    let operate = || {
        thread.is_busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        cancel_state.set(Some(disable_cancellation()));
        let result = call(run);
        end();
        result
    };
    with_cleanup(operate, end)
}

#[cold]
fn run_deferred(thread: &Thread) {
    // With glibc, a call that a signal interrupts sets `errno` after the handler has run.
    let error = errno().get();
    let mask = change_mask(libc::SIG_BLOCK, 0) & !thread.blocked.swap(0, SeqCst);
    // SAFETY: `defer` has leaked the list, and the thread gives it up.
    unsafe { Deferred::run_all(thread.latest.swap(ptr::null_mut(), SeqCst), mask) };
    errno().set(error);
}
