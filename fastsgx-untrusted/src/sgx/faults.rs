//! Letting a simulated enclave go on after it has handled a fault, as it does for each `cpuid`.
//!
//! The simulator's handler for `SIGSEGV` passes the fault to the enclave, with three defects:
//!
//! - It takes the processor's flags from the wrong field of the signal's context.
//! - It needs a large signal stack, but gives one only to the thread that created the first enclave.
//! - While a thread is inside, the simulator points two words of glibc's thread control block at
//!   the enclave's thread data. The handler enters again, which saves those as the host's values.

#![allow(unsafe_code)]

use std::arch::asm;
use std::ffi::{c_int, c_void};
use std::sync::{Once, OnceLock};
use std::{mem, ptr};

use libc::{siginfo_t, ucontext_t};

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

static SIMULATORS_HANDLER: OnceLock<Handler> = OnceLock::new();

/// The start of glibc's thread control block.
#[repr(C)]
struct ControlBlock {
    /// The base of thread-local variables. It is the block's own address, outside an enclave.
    base: usize,
    /// The first word of the dynamic thread vector, which outside an enclave is a small counter.
    generation: *mut usize,
}

fn control_block() -> *mut ControlBlock {
    let block;
    // SAFETY: the block's third word holds its address, and the simulator leaves that alone.
    unsafe { asm!("mov {}, fs:[16]", out(reg) block, options(nostack, readonly, preserves_flags)) };
    block
}

fn generation() -> *mut usize {
    // SAFETY: the block lives as long as its thread.
    unsafe { (*control_block()).generation }
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let (block, user) = (control_block(), context.cast::<ucontext_t>());
    #[allow(clippy::multiple_unsafe_ops_per_block)]
    // SAFETY: the kernel passes a context, the block is this thread's, and both get their values
    // back. The simulator's handler gets the arguments that the kernel would have given it.
    unsafe {
        let (base, flags) = ((*block).base, (*user).uc_flags);
        (*block).base = block as usize;
        (*user).uc_flags = (*user).uc_mcontext.gregs[libc::REG_EFL as usize] as _;
        if let Some(handler) = SIMULATORS_HANDLER.get() {
            handler(signal, info, context);
        }
        ((*block).base, (*user).uc_flags) = (base, flags);
    }
}

/// Puts `on_fault` before the handler that the simulator has installed.
fn wrap_handler() {
    // SAFETY: zeros are a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    // SAFETY: it only fills in `action`.
    unsafe { libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action) };
    if action.sa_flags & libc::SA_SIGINFO == 0 || action.sa_sigaction <= libc::SIG_IGN {
        return;
    }
    // SAFETY: with that flag, a handler has this signature.
    let handler = unsafe { mem::transmute::<usize, Handler>(action.sa_sigaction) };
    if SIMULATORS_HANDLER.set(handler).is_ok() {
        action.sa_sigaction = on_fault as Handler as usize;
        // SAFETY: the new handler has the same signature.
        unsafe { libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut()) };
    }
}

/// A thread's stack for signal handlers.
struct SignalStack(Vec<u8>);

impl SignalStack {
    fn install() -> Self {
        let mut stack = SignalStack(Vec::with_capacity(64 << 10));
        let (ss_sp, ss_size) = (stack.0.as_mut_ptr().cast(), stack.0.capacity());
        // SAFETY: `drop` takes the memory back from the kernel before it is freed.
        unsafe {
            libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags: 0, ss_size }, ptr::null_mut())
        };
        stack
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        let none = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: it leaves the ending thread with no signal stack.
        unsafe { libc::sigaltstack(&none, ptr::null_mut()) };
    }
}

thread_local! {
    static STACK: SignalStack = SignalStack::install();
}

/// Prepares its thread for faults during one ECALL of the simulator.
pub(super) struct FaultGuard {
    generation: usize,
}

impl FaultGuard {
    /// Creates the guard. The simulator has installed its handler by now.
    pub(super) fn enter() -> Self {
        static WRAP: Once = Once::new();
        WRAP.call_once(wrap_handler);
        let _ = STACK.try_with(|_| ());
        // SAFETY: glibc gives each thread a vector.
        FaultGuard { generation: unsafe { *generation() } }
    }
}

impl Drop for FaultGuard {
    /// The simulator's handler needs the enclave's value of the second word, so that one is mended
    /// only now. Until then glibc takes the address for a counter that is up to date.
    fn drop(&mut self) {
        // SAFETY: as in `enter`.
        if unsafe { *generation() } > u32::MAX as usize {
            // SAFETY: the vector is this thread's own, and has not changed since.
            unsafe { *generation() = self.generation };
        }
    }
}
