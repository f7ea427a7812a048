//! The functions that install signal handlers. They put a stub in front of each handler, so that a signal
//! which arrives during an operation can be [deferred](crate::deferral).
//!
//! Each handler function has a stub of its own for good, and only its address is replaced. So the kernel
//! alone knows each signal's action, whichever thread, `vfork` child or internal caller of glibc changes it.

use std::arch::global_asm;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use libc::{sighandler_t, siginfo_t, ucontext_t, SIG_ERR};

use crate::deferral;
use crate::deferred_signal::Handler;
use crate::glibc::glibc;

/// A program's further handler functions are installed as they are.
const MAX_HANDLERS: usize = 1024;
const STUB_LEN: usize = 16;
/// The last of the small numbers that stand for no function.
const SIG_HOLD: sighandler_t = 2;

/// The handler of each stub, or zero.
static HANDLERS: [AtomicUsize; MAX_HANDLERS] = [const { AtomicUsize::new(0) }; MAX_HANDLERS];

// Each stub passes two more arguments to `on_signal`: its index, and the address above its return address.
global_asm!(
    ".pushsection .text",
    ".globl fastsgx_sem_stubs",
    ".hidden fastsgx_sem_stubs",
    ".balign {len}",
    "fastsgx_sem_stubs:",
    ".cfi_startproc",
    ".set .Lindex, 0",
    ".rept {count}",
    "endbr64",
    "mov ecx, offset .Lindex",
    "jmp 2f",
    ".balign {len}",
    ".set .Lindex, .Lindex + 1",
    ".endr",
    "2: lea r8, [rsp + 8]",
    "jmp {on_signal}",
    ".cfi_endproc",
    ".popsection",
    len = const STUB_LEN,
    count = const MAX_HANDLERS,
    on_signal = sym on_signal,
);

extern "C" {
    fn fastsgx_sem_stubs();
}

fn first_stub() -> sighandler_t {
    fastsgx_sem_stubs as *const () as sighandler_t
}

/// On x86-64 the kernel passes all three arguments to any handler, even without `SA_SIGINFO`, and puts the
/// context just above the return address. Code that has got a stub from glibc directly may call it with less.
unsafe extern "C-unwind" fn on_signal(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut ucontext_t,
    stub: usize,
    above: *mut ucontext_t,
) {
    // SAFETY: a stub is installed only once its entry holds a handler.
    let handler = unsafe { std::mem::transmute::<usize, Handler>(HANDLERS[stub].load(SeqCst)) };
    // SAFETY: the arguments are the kernel's.
    let is_deferred =
        context == above && unsafe { deferral::arrive(handler, signal, info, context) };
    if !is_deferred {
        // SAFETY: the arguments are those that the caller meant for this handler.
        unsafe { handler(signal, info, context) }
    }
}

/// Returns what to install for a program's handler.
fn wrap(signal: c_int, handler: sighandler_t) -> sighandler_t {
    if handler <= SIG_HOLD || handler == SIG_ERR || !deferral::register(signal) {
        return handler;
    }
    let handler = unwrap(handler);
    let claim = |entry: &AtomicUsize| {
        entry.compare_exchange(0, handler, SeqCst, SeqCst).err().is_none_or(|old| old == handler)
    };
    HANDLERS.iter().position(claim).map_or(handler, |stub| first_stub() + stub * STUB_LEN)
}

/// Returns the program's handler for what is installed.
fn unwrap(installed: sighandler_t) -> sighandler_t {
    let stub = installed.wrapping_sub(first_stub()) / STUB_LEN;
    HANDLERS.get(stub).map_or(installed, |handler| handler.load(SeqCst))
}

#[no_mangle]
pub unsafe extern "C-unwind" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the caller passes an action, or null.
    let new = unsafe { new.as_ref() }
        .map(|new| libc::sigaction { sa_sigaction: wrap(signal, new.sa_sigaction), ..*new });
    let new = new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the arguments are the caller's, but for the handler.
    let result = unsafe { (glibc().sigaction)(signal, new, old) };
    // SAFETY: the caller passes room for an action, or null.
    if let (0, Some(old)) = (result, unsafe { old.as_mut() }) {
        old.sa_sigaction = unwrap(old.sa_sigaction);
    }
    result
}

/// Defines functions like `signal`, whose calls of `sigaction` stay inside glibc.
macro_rules! like_signal {
    ($($name:ident => $theirs:ident,)*) => {$(
        #[no_mangle]
        pub unsafe extern "C-unwind" fn $name(signal: c_int, handler: sighandler_t) -> sighandler_t {
            // SAFETY: the arguments are the caller's, but for the handler.
            unwrap(unsafe { (glibc().$theirs)(signal, wrap(signal, handler)) })
        }
    )*};
}

like_signal! {
    signal => signal,
    bsd_signal => signal,
    ssignal => signal,
    sysv_signal => sysv_signal,
    __sysv_signal => sysv_signal,
    sigset => sigset,
}
