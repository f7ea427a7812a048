//! What a domain needs from the operating system and from the processor.

use alloc::vec::Vec;
use core::time::Duration;

use crate::layout::WorkerIndex;

/// Whether other threads wanted a sleeper's core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpu {
    /// None did, so spinning costs no one.
    Spare,
    /// Some did, so spinning keeps them waiting.
    Crowded,
}

/// An `sgx_report_t`.
pub type Report = [u8; 432];
/// An `sgx_target_info_t`, which names the enclave that can verify a report.
pub type TargetInfo = [u8; 512];
/// What an enclave vouches for in a report.
pub type ReportData = [u8; 64];

/// Local attestation, by the processor.
pub trait Reports {
    /// Creates a report of this enclave.
    fn create(&self, target: &TargetInfo, data: &ReportData) -> Option<Report>;
    /// Returns whether this processor made `report` for this enclave.
    fn verify(&self, report: &Report) -> bool;
}

/// The `ISVSVN`, `CONFIGSVN` and `CPUSVN` of a sealing key, and then its 32-byte `KEYID`.
pub type KeyName = [u8; 52];

/// Why the host's answer to a storage request was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExchangeError {
    /// The host named an impossible address or length.
    BadAnswer,
    /// The heap has no room for the answer.
    OutOfMemory,
}

/// Sealing keys, and the host's folder for sealed values.
pub trait Sealing {
    /// Returns whether anyone can derive the keys. Only the host's own platform says so.
    fn is_insecure(&self) -> bool;
    /// Returns the current versions, as a [`KeyName`] starts with them.
    fn versions(&self) -> Option<[u8; 20]>;
    /// Derives a key of this signer and product, and perhaps of this build alone. It fails for
    /// versions that are later than the current ones.
    fn derive_key(&self, name: &KeyName, is_of_build: bool, key: &mut [u8; 16]) -> bool;
    /// Passes a storage request to the host, and returns its answer.
    fn exchange(&self, request: &[u8]) -> Result<Vec<u8>, ExchangeError>;
}

/// Sleeping, waking and time, which the host provides, so that every answer is only a hint. Random
/// bytes and reports are different: an enclave has them from the processor, with no exit.
pub trait Platform: Send + Sync {
    /// Blocks until another thread wakes the worker through its futex word, or `timeout` passes. It
    /// may return early.
    fn sleep(&self, worker: WorkerIndex, timeout: Option<Duration>) -> Cpu;
    /// Wakes the thread that is parked on the worker's futex word.
    fn wake(&self, worker: WorkerIndex);
    /// Returns the time since some fixed moment.
    fn now(&self) -> Duration;
    /// Lets another thread have the core.
    fn yield_now(&self);
    /// Fills `bytes`, which may be empty, with secret random bytes, and returns whether it could.
    fn fill_random(&self, bytes: &mut [u8]) -> bool;
    /// Returns the processor's reports, inside an SGX enclave.
    fn reports(&self) -> Option<&dyn Reports>;
    /// Returns the means to seal. Without them, sealing fails.
    fn sealing(&self) -> Option<&dyn Sealing>;
}
