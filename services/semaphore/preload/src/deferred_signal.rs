//! A signal that the kernel has delivered, and whose handler the library calls later as the kernel would.

use std::arch::asm;
use std::cell::Cell;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;

use libc::{siginfo_t, ucontext_t, SA_NODEFER, SA_RESETHAND};

use crate::cleanup::with_cleanup;
use crate::signals::{action_of, change_mask, discard_pending, only, to_set, to_signals, Signals};

pub(crate) type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut ucontext_t);

#[derive(Clone, Copy)]
pub(crate) struct Deferred {
    handler: Handler,
    signal: c_int,
    /// The kernel fills it in only for a handler with `SA_SIGINFO`.
    info: MaybeUninit<siginfo_t>,
    flags: c_int,
    /// The signals that are blocked while the handler runs.
    mask: Signals,
    /// The signal that was deferred before this one, as a leaked box, or null. The kernel can deliver several
    /// at once, before the first has blocked the others.
    pub(crate) earlier: *mut Deferred,
}

impl Deferred {
    pub(crate) fn new(handler: Handler, signal: c_int, info: MaybeUninit<siginfo_t>) -> Self {
        let libc::sigaction { sa_flags: flags, sa_mask, .. } = action_of(signal);
        let mask = to_signals(&sa_mask) | if flags & SA_NODEFER == 0 { only(signal) } else { 0 };
        Deferred { handler, signal, info, flags, mask, earlier: ptr::null_mut() }
    }

    /// Runs the handlers of a list, each earlier one as if it had interrupted the next, and ends with the
    /// signal mask `before`. The whole list is freed before the first runs, since that may not return.
    ///
    /// # Safety
    ///
    /// `latest` is null, or a leaked box that the caller gives up.
    pub(crate) unsafe fn run_all(latest: *mut Deferred, before: Signals) {
        #[inline(never)]
        unsafe fn unbox(deferred: *mut Deferred) -> Deferred {
            // SAFETY: the caller gives it up.
            *unsafe { Box::from_raw(deferred) }
        }
        if latest.is_null() {
            change_mask(libc::SIG_SETMASK, before);
            return;
        }
        // SAFETY: the caller gives it up.
        let deferred = unsafe { unbox(latest) };
        deferred.merge_repetitions();
        let (is_due, after) = (Cell::new(true), Cell::new(before));
        let call_once = || {
            if is_due.take() {
                after.set(deferred.call(before));
            }
        };
        let run = || {
            // SAFETY: the list is given up as a whole.
            unsafe { Deferred::run_all(deferred.earlier, before | deferred.mask) };
            call_once();
        };
        // Later signals can come once the mask is open. If their handler jumps, this one still runs.
        with_cleanup(run, call_once);
        change_mask(libc::SIG_SETMASK, after.get());
    }

    /// A handler of System V's `signal` must install itself again before its signal comes again. So the
    /// repetitions are merged with this signal, as the kernel does with those of a pending one.
    fn merge_repetitions(&self) {
        const SYSTEM_V: c_int = SA_RESETHAND | SA_NODEFER;
        if self.flags & SYSTEM_V == SYSTEM_V && self.signal < libc::SIGRTMIN() {
            discard_pending(self.signal);
        }
    }

    /// Calls the handler, and returns the signal mask in its context, which it may have changed.
    fn call(mut self, before: Signals) -> Signals {
        let mut context = MaybeUninit::<ucontext_t>::zeroed();
        // SAFETY: it writes one context.
        unsafe { libc::getcontext(context.as_mut_ptr()) };
        // SAFETY: as above.
        let context = unsafe { context.assume_init_mut() };
        context.uc_sigmask = to_set(before);
        // The handler gets the default floating-point modes, and its own exception flags.
        let (mut saved, default) = ([0u32; 8], 0x1f80u32);
        // SAFETY: the state of the x87 takes 28 bytes, and that of SSE the last four.
        unsafe {
            asm!("fnstenv [{0}]", "stmxcsr [{0} + 28]", "fninit", "ldmxcsr [{1}]", in(reg) &mut saved, in(reg) &default)
        };
        // SAFETY: the arguments are like the kernel's.
        unsafe { (self.handler)(self.signal, self.info.as_mut_ptr(), context) };
        // SAFETY: it restores what was saved above.
        unsafe { asm!("fldenv [{0}]", "ldmxcsr [{0} + 28]", in(reg) &saved) };
        to_signals(&context.uc_sigmask)
    }
}
