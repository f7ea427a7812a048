//! Defers signal handlers until their thread has finished its operation.
//!
//! A handler that left an operation by `longjmp` or cancellation would lose its token and its worker.
//! Blocking signals would take two system calls, which cost several times the operation. So an operation
//! only sets a flag. A signal that finds it set is recorded and blocks the further ones, and the operation
//! calls its handler at the end.

use std::arch::{asm, global_asm};
use std::cell::Cell;
use std::ffi::c_int;
use std::mem::{self, MaybeUninit};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{compiler_fence, AtomicBool, AtomicPtr, AtomicU64};
use std::{iter, ptr};

use fastsgx_semaphore::internal::{disable_cancellation, restore_cancellation};
use libc::{siginfo_t, sigset_t, ucontext_t, SA_NODEFER, SA_RESETHAND, SA_RESTART};

use crate::cleanup::with_cleanup;
use crate::glibc::{errno, glibc};

pub(crate) type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut ucontext_t);

/// A set of signals as the kernel has it, which is the first word of a `sigset_t`.
type Signals = u64;

/// The signals that an instruction or `abort` raises. Their thread cannot go on before the handler has run.
const SYNCHRONOUS: [c_int; 7] = {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP]
};

/// The signals that have ever had a handler which can be deferred.
static REGISTERED: AtomicU64 = AtomicU64::new(0);

/// A signal that the kernel has delivered, and whose handler has not run.
#[derive(Clone, Copy)]
struct Deferred {
    handler: Handler,
    signal: c_int,
    info: MaybeUninit<siginfo_t>,
    flags: c_int,
    /// The signals that are blocked while the handler runs.
    mask: Signals,
    /// The kernel can deliver several signals at once, before the first has blocked the others.
    earlier: *mut Deferred,
}

/// What a thread shares with its signal handlers.
struct Thread {
    is_busy: AtomicBool,
    latest: AtomicPtr<Deferred>,
    /// The signals that the deferred ones have blocked.
    blocked: AtomicU64,
}

// Rust's thread-local variables can call `malloc` in a shared library, which a signal handler must not.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".globl fastsgx_sem_thread",
    ".hidden fastsgx_sem_thread",
    ".balign 8",
    "fastsgx_sem_thread: .zero {len}",
    ".popsection",
    len = const size_of::<Thread>(),
);

/// Returns the word at this offset in the thread's control block.
#[inline]
fn control_word<const OFFSET: usize>() -> usize {
    let word;
    // SAFETY: glibc and Intel's SDK both have such a block.
    unsafe { asm!("mov {}, fs:[{}]", out(reg) word, const OFFSET, options(nostack, readonly)) };
    word
}

/// glibc's block holds its own address twice. A thread inside a simulated enclave has another kind.
fn is_in_simulated_enclave() -> bool {
    control_word::<0>() != control_word::<16>()
}

#[inline]
fn thread() -> &'static Thread {
    let offset: usize;
    // SAFETY: it reads where the loader has put the variable.
    unsafe {
        asm!("mov {}, [rip + fastsgx_sem_thread@GOTTPOFF]", out(reg) offset, options(nostack))
    };
    // SAFETY: it starts as zeros, and no caller passes it to another thread.
    unsafe { &*(control_word::<0>().wrapping_add(offset) as *const Thread) }
}

fn only(signal: c_int) -> Signals {
    1 << (signal - 1)
}

fn to_signals(set: &sigset_t) -> Signals {
    // SAFETY: a set starts with this word.
    unsafe { mem::transmute_copy(set) }
}

fn to_set(signals: Signals) -> sigset_t {
    let mut words = [0; size_of::<sigset_t>() / size_of::<Signals>()];
    words[0] = signals;
    // SAFETY: a set holds only these words.
    unsafe { mem::transmute(words) }
}

/// Changes the thread's signal mask, and returns the one before.
fn change_mask(how: c_int, signals: Signals) -> Signals {
    let mut before = to_set(0);
    // SAFETY: it reads one set, and writes another.
    unsafe { libc::pthread_sigmask(how, &to_set(signals), &mut before) };
    to_signals(&before)
}

/// Notes that a signal gets a handler. Returns whether that can be deferred.
pub(crate) fn register(signal: c_int) -> bool {
    let can_defer =
        (1..=Signals::BITS as c_int).contains(&signal) && !SYNCHRONOUS.contains(&signal);
    if can_defer {
        REGISTERED.fetch_or(only(signal), SeqCst);
    }
    can_defer
}

/// # Safety
///
/// The last three arguments are those that the kernel has passed to a signal handler.
pub(crate) unsafe fn run_or_defer(
    handler: Handler,
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut ucontext_t,
) {
    if !is_in_simulated_enclave() && thread().is_busy.load(Relaxed) {
        // SAFETY: the arguments are the kernel's.
        unsafe { defer(handler, signal, info, context) }
    } else {
        // SAFETY: as above.
        unsafe { handler(signal, info, context) }
    }
}

#[inline(never)]
unsafe fn defer(handler: Handler, signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: it holds only numbers and an optional function.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    // SAFETY: it changes no action, and writes one.
    unsafe { (glibc().sigaction)(signal, ptr::null(), &mut action) };
    let flags = action.sa_flags;
    let mask = to_signals(&action.sa_mask) | if flags & SA_NODEFER == 0 { only(signal) } else { 0 };
    // SAFETY: the kernel has made room for it, even if it has not filled it in.
    let info = unsafe { *info.cast() };
    let earlier = ptr::null_mut();
    let deferred = Box::leak(Box::new(Deferred { handler, signal, info, flags, mask, earlier }));
    // The operation reads the list only after this handler has returned.
    deferred.earlier = thread().latest.swap(deferred, SeqCst);

    let resumed = context.wrapping_byte_add(mem::offset_of!(ucontext_t, uc_sigmask));
    // SAFETY: the kernel keeps there the mask with which the interrupted code goes on.
    let resumed = unsafe { &mut *resumed.cast::<Signals>() };
    let further = REGISTERED.load(SeqCst) & !*resumed;
    thread().blocked.fetch_or(further, SeqCst);
    *resumed |= further;
}

/// Returns whether a handler is deferred that would have ended a blocking system call. If that call
/// `is_restartable`, a handler with `SA_RESTART` does not count.
pub(crate) fn has_interruption(is_restartable: bool) -> bool {
    // SAFETY: the list lives until the operation ends.
    let follow = |next: *mut Deferred| unsafe { next.as_ref() };
    iter::successors(follow(thread().latest.load(SeqCst)), |deferred| follow(deferred.earlier))
        .any(|deferred| !is_restartable || deferred.flags & SA_RESTART == 0)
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
    // A handler that has no stub can start an operation inside another, or jump out of one.
    let (thread, cancel_state) = (thread(), Cell::new(None));
    let was_busy = thread.is_busy.load(Relaxed);
    let end = || {
        if let Some(state) = cancel_state.get() {
            restore_cancellation(state);
        }
        compiler_fence(SeqCst);
        thread.is_busy.store(was_busy, Relaxed);
        compiler_fence(SeqCst);
    };
    let operate = || {
        thread.is_busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        cancel_state.set(Some(disable_cancellation()));
        let result = call(run);
        end();
        result
    };
    let result = with_cleanup(operate, end);
    if !was_busy && !thread.latest.load(Relaxed).is_null() {
        run_deferred(thread);
    }
    result
}

#[cold]
fn run_deferred(thread: &Thread) {
    let mask = change_mask(libc::SIG_BLOCK, 0) & !thread.blocked.swap(0, SeqCst);
    run_handlers(thread.latest.swap(ptr::null_mut(), SeqCst), mask);
}

/// Runs the handlers of a list, each earlier one as if it had interrupted the next, and ends with the signal
/// mask `before`. The whole list is freed before the first runs, since that may not return.
fn run_handlers(latest: *mut Deferred, before: Signals) {
    if latest.is_null() {
        change_mask(libc::SIG_SETMASK, before);
        return;
    }
    let Deferred { handler, signal, mut info, mask, earlier, .. } = take(latest);
    run_handlers(earlier, before | mask);
    let mut context = MaybeUninit::<ucontext_t>::zeroed();
    // SAFETY: it writes one context.
    unsafe { libc::getcontext(context.as_mut_ptr()) };
    // SAFETY: as above.
    let context = unsafe { context.assume_init_mut() };
    context.uc_sigmask = to_set(before);
    // SAFETY: the arguments are like the kernel's.
    unsafe { handler(signal, info.as_mut_ptr(), context) };
    change_mask(libc::SIG_SETMASK, to_signals(&context.uc_sigmask));
}

#[inline(never)]
fn take(deferred: *mut Deferred) -> Deferred {
    // SAFETY: `defer` has leaked it, and it is off the thread's list.
    let deferred = *unsafe { Box::from_raw(deferred) };
    if deferred.flags & SA_RESETHAND != 0 && deferred.signal < libc::SIGRTMIN() {
        discard_pending(deferred.signal);
    }
    deferred
}

/// Merges the repetitions of a signal with the deferred one, as the kernel does with a pending one. They
/// would else get the default action, before a one-shot handler could install itself again.
fn discard_pending(signal: c_int) {
    let (set, zero) = (only(signal), libc::timespec { tv_sec: 0, tv_nsec: 0 });
    let (call, no_info) = (libc::SYS_rt_sigtimedwait, ptr::null::<siginfo_t>());
    let before = errno().get();
    // SAFETY: it reads one set and one time. Unlike glibc's function, it is no cancellation point.
    while unsafe { libc::syscall(call, &set, no_info, &zero, size_of::<Signals>()) } > 0 {}
    errno().set(before);
}
