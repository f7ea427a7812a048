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
mod edge;
pub mod edl;
#[cfg(feature = "log")]
pub mod output;
#[cfg(feature = "seal")]
mod seal;
pub mod standalone;

use alloc::sync::Arc;
use core::marker::PhantomData;
use core::time::Duration;

use fastsgx_common::internal::{Cpu, Platform, Reports, Sealing, WorkerIndex, VERSION};
use fastsgx_common::{Error, Worker};

use crate::abi::{Ecall, Ocall, Outcome, Words, ENDED_WELL};
pub use edge::Edge;
use edge::{is_outside, INSTANCE};

/// A start routine.
pub type Main = fn(&mut Worker) -> Result<(), Error>;

extern "C" {
    fn sgx_read_rand(bytes: *mut u8, len: usize) -> u32;
}

/// The ECALL. `run` returns `None` if it caught a panic.
pub fn serve<E: Edge>(
    words: Words,
    run: impl FnOnce(&mut Worker) -> Option<Result<(), Error>>,
) -> u64 {
    let Some(Ecall { host, entry }) = Ecall::decode(words) else { return VERSION };
    #[cfg(feature = "log")]
    output::install_logger::<E>();
    let platform = Arc::new(Host::<E> { word: host, edge: PhantomData });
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
    E::ocall(Ocall::End(outcome).encode(host));
    VERSION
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
