//! The enclave's edge: what lies outside it, and the ways to leave it.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::abi::{Ocall, Words};
use crate::instance::Instance;

/// Each loaded copy of an image has its own statics, so this is one instance.
pub(super) static INSTANCE: Instance = Instance::new();
/// Whether a worker has panicked and was abandoned.
pub(super) static PANICKED: AtomicBool = AtomicBool::new(false);

extern "C" {
    fn sgx_is_outside_enclave(address: usize, len: usize) -> i32;
    fn abort() -> !;
}

/// Whether all of the bytes lie outside this enclave. A fence must follow the branch on the answer.
#[inline]
pub(super) fn is_outside(address: usize, len: usize) -> bool {
    // SAFETY: it only compares numbers.
    unsafe { sgx_is_outside_enclave(address, len) == 1 }
}

/// The `T` at an address that the host chose, if that is aligned and lies outside the enclave.
///
/// # Safety
///
/// `T` consists of atomic words.
#[inline]
pub(super) unsafe fn outside<'a, T>(address: usize) -> Option<&'a T> {
    if address == 0 || address % 8 != 0 || !is_outside(address, core::mem::size_of::<T>()) {
        return None;
    }
    // The fence follows the check, so that the processor cannot use the address speculatively.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE2.
    unsafe {
        core::arch::x86_64::_mm_lfence();
    }
    // SAFETY: the words are aligned, hold no Rust object, and are only accessed atomically.
    Some(unsafe { &*(address as *const T) })
}

/// The mechanism for ECALLs and OCALLs: an EDL's generated stubs, or our own.
pub trait Edge: Sized + 'static {
    /// Makes the OCALL. Returns zero if that fails, which the host could have answered anyway.
    fn ocall(words: Words) -> u64;

    /// Makes an OCALL that needs no runtime, and counts it as an exit.
    fn exit(call: Ocall) -> u64 {
        INSTANCE.count_exit(Self::yield_now);
        Self::ocall(call.encode(0))
    }

    /// Abandons this thread if another has panicked, and so may hold a lock for ever.
    fn abandon_after_panic() {
        if PANICKED.load(SeqCst) {
            Self::abandon();
        }
    }

    /// Lets another thread have the core, while this one waits for a lock.
    fn yield_now() {
        Self::abandon_after_panic();
        Self::ocall(Ocall::Yield.encode(0));
    }

    /// Leaves the enclave for good, after a panic that cannot unwind.
    fn abandon() -> ! {
        INSTANCE.fail();
        Self::ocall(Ocall::Abandon.encode(0));
        // An honest host resumes only a thread that is not one of its workers.
        // SAFETY: it only ends the enclave.
        unsafe { abort() }
    }
}
