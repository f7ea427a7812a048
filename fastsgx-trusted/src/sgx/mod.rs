//! Running inside a real enclave, on Intel's trusted runtime or on Teaclave's.
//!
//! Whatever names a symbol of the SDK is generic or inline. It is therefore compiled only into a
//! crate that uses it, and a host that links this crate needs no SDK.

#![allow(unsafe_code)]

#[cfg(feature = "report")]
mod attest;
pub mod bare;
#[cfg(target_arch = "x86_64")]
pub mod cpuid;
pub mod edl;
#[cfg(feature = "log")]
pub mod output;
#[cfg(feature = "seal")]
mod seal;
pub mod standalone;

use alloc::sync::Arc;
use core::marker::PhantomData;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use core::time::Duration;

use fastsgx_common::internal::{Cpu, Platform, Reports, Sealing, WorkerIndex, VERSION};
use fastsgx_common::{Error, Worker};

use crate::abi::{Ecall, Ocall, Outcome, Words, ENDED_WELL};
use crate::instance::Instance;

/// A start routine.
pub type Main = fn(&mut Worker) -> Result<(), Error>;

/// Each loaded copy of an image has its own statics, so this is one instance.
static INSTANCE: Instance = Instance::new();
/// Whether a worker has panicked and was abandoned.
static PANICKED: AtomicBool = AtomicBool::new(false);

extern "C" {
    fn sgx_is_outside_enclave(address: usize, len: usize) -> i32;
    fn sgx_read_rand(bytes: *mut u8, len: usize) -> u32;
    fn abort() -> !;
}

/// Whether all of the bytes lie outside this enclave. A fence must follow the branch on the answer.
#[inline]
fn is_outside(address: usize, len: usize) -> bool {
    // SAFETY: it only compares numbers.
    unsafe { sgx_is_outside_enclave(address, len) == 1 }
}

/// The `T` at an address that the host chose, if that is aligned and lies outside the enclave.
///
/// # Safety
///
/// `T` consists of atomic words.
#[inline]
unsafe fn outside<'a, T>(address: usize) -> Option<&'a T> {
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

    /// The ECALL. `run` returns `None` if it caught a panic.
    fn serve(words: Words, run: impl FnOnce(&mut Worker) -> Option<Result<(), Error>>) -> u64 {
        let Some(Ecall { host, entry }) = Ecall::decode(words) else { return VERSION };
        #[cfg(feature = "log")]
        output::install_logger::<Self>();
        let platform = Arc::new(Host::<Self> { word: host, edge: PhantomData });
        // SAFETY: all Rust objects lie in the enclave. A host that unmaps the region makes the
        // enclave fault, which it can do to any page.
        let outcome = match unsafe { INSTANCE.enter(entry, is_outside, platform) } {
            Ok(mut worker) => run(&mut worker).map_or(Outcome::Unwound, Outcome::Returned),
            Err(refusal) => Outcome::Refused(refusal),
        };
        match outcome {
            Outcome::Returned(Ok(())) => return ENDED_WELL,
            Outcome::Unwound => INSTANCE.fail(),
            _ => {}
        }
        Self::ocall(Ocall::End(outcome).encode(host));
        VERSION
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

/// The platform of a signed enclave: each call that needs the host is an OCALL.
struct Host<E> {
    word: u64,
    edge: PhantomData<fn(E)>,
}

impl<E: Edge> Platform for Host<E> {
    fn sleep(&self, worker_index: WorkerIndex, timeout: Option<Duration>) -> Cpu {
        match E::ocall(Ocall::Sleep(worker_index, timeout).encode(self.word)) {
            0 => Cpu::Spare,
            _ => Cpu::Crowded,
        }
    }

    fn wake(&self, worker_index: WorkerIndex) {
        E::ocall(Ocall::Wake(worker_index).encode(self.word));
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(E::ocall(Ocall::Now.encode(0)))
    }

    fn yield_now(&self) {
        E::yield_now();
    }

    fn fill_random(&self, bytes: &mut [u8]) -> bool {
        // SAFETY: it writes exactly these bytes. The SDK refuses a length of zero.
        bytes.is_empty() || unsafe { sgx_read_rand(bytes.as_mut_ptr(), bytes.len()) == 0 }
    }

    /// An enclave that uses no reports does not link that part of the SDK.
    fn reports(&self) -> Option<&dyn Reports> {
        #[cfg(feature = "report")]
        return Some(self);
        #[cfg(not(feature = "report"))]
        None
    }

    fn sealing(&self) -> Option<&dyn Sealing> {
        #[cfg(feature = "seal")]
        return Some(self);
        #[cfg(not(feature = "seal"))]
        None
    }
}
