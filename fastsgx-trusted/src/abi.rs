//! The one ECALL and the one OCALL. Each passes five words and returns one, as `fastsgx.edl` says.

pub mod storage;

use core::sync::atomic::AtomicU64;
use core::time::Duration;

use fastsgx_common::internal::{WorkerIndex, VERSION};
use fastsgx_common::{Eid, Error};

use crate::instance::{Entry, Refusal};

/// The ECALL returns this instead of the version if the start routine returned `Ok`, which saves each
/// visit an OCALL.
pub const ENDED_WELL: u64 = 1 << 63 | VERSION;

/// The arguments of either call.
pub type Words = [u64; 5];

/// The symbol that marks an image whose ECALL 0 is ours.
pub const STANDALONE_SYMBOL: &str = "fastsgx_standalone";

/// Starts a worker. It returns the enclave's layout version, and does nothing else if that is not
/// the host's. The first argument and the result mean this in every version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ecall {
    /// An opaque value that the host chooses. Every OCALL passes it back.
    pub host: u64,
    /// The region and the worker.
    pub entry: Entry,
}

impl Ecall {
    /// The arguments to pass.
    pub fn encode(self) -> Words {
        let Entry { region, len, eid, worker_index } = self.entry;
        [
            VERSION,
            self.host,
            region as u64,
            len as u64,
            u64::from(eid.0) << 32 | u64::from(worker_index.0),
        ]
    }

    pub(crate) fn decode([version, host, region, len, worker]: Words) -> Option<Self> {
        let (eid, worker_index) = (Eid((worker >> 32) as u32), WorkerIndex(worker as u32));
        let entry = Entry { region: region as usize, len: len as usize, eid, worker_index };
        (version == VERSION).then_some(Ecall { host, entry })
    }
}

/// How a worker's ECALL ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its start routine returned.
    Returned(Result<(), Error>),
    /// The enclave refused to start it.
    Refused(Refusal),
    /// It panicked and unwound, so the ECALL will return.
    Unwound,
}

/// What an enclave asks of its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ocall {
    /// `Platform::sleep`. Returns 1 if other threads wanted the core.
    Sleep(WorkerIndex, Option<Duration>),
    /// `Platform::wake`.
    Wake(WorkerIndex),
    /// `Platform::now`. It returns nanoseconds.
    Now,
    /// `Platform::yield_now`.
    Yield,
    /// Runs `cpuid` on the host. It returns one register: 0 to 3 stand for EAX, EBX, ECX and EDX.
    Cpuid {
        /// The input in EAX.
        leaf: u32,
        /// The input in ECX.
        subleaf: u32,
        /// The register to return.
        register: u8,
    },
    /// Returns the nanoseconds since 1970.
    WallTime,
    /// Returns how many cores the process may use.
    Cores,
    /// Returns the address of a new [`LogBuffer`].
    OpenLog,
    /// Makes the host read the log buffer.
    DrainLog,
    /// Makes this thread's storage buffer hold so many bytes, and returns its address.
    StorageBuffer(u64),
    /// Runs the [`storage`] request of this length in that buffer. It puts the answer there, and
    /// returns its length.
    Storage(u64),
    /// The next bytes of a panic's text, padded with zeros.
    Text([u8; 24]),
    /// Where a debug enclave that has panicked keeps four words for a backtrace: the address of
    /// `sgx_self_report`, RIP, RSP and RBP.
    Stack(u64),
    /// The worker has ended, and its ECALL is about to return.
    End(Outcome),
    /// The worker has panicked and cannot unwind. The host must never resume it.
    Abandon,
}

/// A ring of words in the host's memory, through which an enclave's text leaves it. Each text is a
/// word with its length above its [`TextKind`] in the low byte, and then its bytes, padded with zeros.
#[derive(Debug)]
#[repr(C)]
pub struct LogBuffer {
    /// How many words the enclave has written.
    pub written: AtomicU64,
    /// How many of them the host has read.
    pub read: AtomicU64,
    /// The finest `log::LevelFilter` that the host wants.
    pub level: AtomicU64,
    /// The ring.
    pub words: [AtomicU64; 1 << 14],
}

/// Where a text of the [`LogBuffer`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextKind {
    /// To `log`. The text is a level, a target and a message, with a zero byte between them.
    Record,
    /// To standard output.
    Stdout,
    /// To standard error.
    Stderr,
}

impl Ocall {
    /// The arguments to pass. `host` is the word of the ECALL, or zero for a call that needs no runtime.
    pub fn encode(self, host: u64) -> Words {
        let (op, [a, b, c]) = match self {
            Ocall::Sleep(worker_index, timeout) => {
                let nanos = timeout.and_then(|timeout| timeout.as_nanos().try_into().ok());
                (0, [worker_index.0.into(), nanos.unwrap_or(u64::MAX), 0])
            }
            Ocall::Wake(worker_index) => (1, [worker_index.0.into(), 0, 0]),
            Ocall::Now => (2, [0; 3]),
            Ocall::Yield => (3, [0; 3]),
            Ocall::Text(text) => {
                let word = |word: usize| core::array::from_fn(|byte| text[8 * word + byte]);
                (4, [0, 1, 2].map(word).map(u64::from_le_bytes))
            }
            Ocall::Stack(address) => (30, [address, 0, 0]),
            Ocall::Abandon => (5, [0; 3]),
            Ocall::Cpuid { leaf, subleaf, register } => {
                (16, [leaf.into(), subleaf.into(), register.into()])
            }
            Ocall::WallTime => (17, [0; 3]),
            Ocall::Cores => (18, [0; 3]),
            Ocall::OpenLog => (19, [0; 3]),
            Ocall::DrainLog => (20, [0; 3]),
            Ocall::StorageBuffer(len) => (21, [len, 0, 0]),
            Ocall::Storage(len) => (22, [len, 0, 0]),
            Ocall::End(Outcome::Unwound) => (6, [0; 3]),
            Ocall::End(Outcome::Returned(Ok(()))) => (7, [0; 3]),
            Ocall::End(Outcome::Returned(Err(error))) => (8, error.to_words()),
            Ocall::End(Outcome::Refused(refusal)) => match refusal {
                Refusal::Invalid(error) => (9, error.to_words()),
                Refusal::Version(version) => (10, [version, 0, 0]),
                Refusal::Malformed => (11, [0; 3]),
                Refusal::NotOutside => (12, [0; 3]),
                Refusal::SecondRegion => (13, [0; 3]),
                Refusal::SmallHeap => (14, [0; 3]),
                Refusal::Failed => (15, [0; 3]),
            },
        };
        [host, op, a, b, c]
    }

    /// Reads the arguments after the first, which is the host's own word.
    pub fn decode([_, op, a, b, c]: Words) -> Option<Self> {
        let refused = |refusal| Ocall::End(Outcome::Refused(refusal));
        Some(match op {
            0 => Ocall::Sleep(
                WorkerIndex(a as u32),
                (b != u64::MAX).then(|| Duration::from_nanos(b)),
            ),
            1 => Ocall::Wake(WorkerIndex(a as u32)),
            2 => Ocall::Now,
            3 => Ocall::Yield,
            4 => Ocall::Text(core::array::from_fn(|at| [a, b, c][at / 8].to_le_bytes()[at % 8])),
            5 => Ocall::Abandon,
            6 => Ocall::End(Outcome::Unwound),
            7 => Ocall::End(Outcome::Returned(Ok(()))),
            8 => Ocall::End(Outcome::Returned(Err(Error::from_words([a, b, c])?))),
            9 => refused(Refusal::Invalid(Error::from_words([a, b, c])?)),
            10 => refused(Refusal::Version(a)),
            11 => refused(Refusal::Malformed),
            12 => refused(Refusal::NotOutside),
            13 => refused(Refusal::SecondRegion),
            14 => refused(Refusal::SmallHeap),
            15 => refused(Refusal::Failed),
            16 => Ocall::Cpuid { leaf: a as u32, subleaf: b as u32, register: c as u8 },
            17 => Ocall::WallTime,
            18 => Ocall::Cores,
            19 => Ocall::OpenLog,
            20 => Ocall::DrainLog,
            21 => Ocall::StorageBuffer(a),
            22 => Ocall::Storage(a),
            30 => Ocall::Stack(a),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ocall_survives_the_crossing() {
        let calls = (0..32).flat_map(|op| (0..32).map(move |a| [0, op, a, 3, 1 << 20]));
        let decoded: alloc::vec::Vec<_> = calls.filter_map(Ocall::decode).collect();
        // Twenty-two operations take any first word, and two take the 18 kinds of error.
        assert_eq!(decoded.len(), 22 * 32 + 2 * 18);
        for call in decoded {
            assert_eq!(Ocall::decode(call.encode(9)), Some(call));
        }
    }

    #[test]
    fn a_timeout_past_the_range_of_a_word_is_endless() {
        let sleep = Ocall::Sleep(WorkerIndex(1), Some(Duration::MAX));
        assert_eq!(Ocall::decode(sleep.encode(0)), Some(Ocall::Sleep(WorkerIndex(1), None)));
    }

    #[test]
    fn an_ecall_of_another_version_is_not_read() {
        let entry = Entry { region: 4096, len: 8192, eid: Eid(2), worker_index: WorkerIndex(5) };
        let mut words = Ecall { host: 7, entry }.encode();
        assert_eq!(Ecall::decode(words), Some(Ecall { host: 7, entry }));
        words[0] += 1;
        assert_eq!(Ecall::decode(words), None);
    }
}
