//! Intel's contenders: an enclave behind ordinary ECALLs or behind switchless calls.

mod map;
mod stubs;

use std::{fmt, ptr};

use baselines_enclave::DONE;
use maps_enclave::Setup;

use crate::kit::Kit;
use crate::player::{Counted, Counts};
use crate::Bench;
pub use map::IntelMap;
pub use stubs::Stubs;
use stubs::{c_path, Calls, Id, Status, WordCall, WorkerStats};

/// Intel's default for both kinds of retries. Each retry is one `pause` instruction.
const DEFAULT_RETRIES: u32 = 20_000;

/// How the host calls, and the settings that matter to that kind of call.
#[derive(Clone, Copy, PartialEq)]
pub enum Crossing {
    /// A bound TCS keeps its thread-local storage from one call to the next.
    Ecall { is_bound: bool },
    /// One worker in the enclave, and the retries until it sleeps and until a caller gives up on it.
    Switchless { before_sleep: u32, before_fallback: u32 },
}

impl Crossing {
    pub const ECALLS: [Self; 2] = [Self::Ecall { is_bound: true }, Self::Ecall { is_bound: false }];

    /// For two workers that share a CPU. One keeps it, and the other's calls soon become ECALLs.
    pub const HASTY: [Self; 2] = [Self::falling_back_after(500), Self::falling_back_after(100)];

    const fn falling_back_after(before_fallback: u32) -> Self {
        Self::Switchless { before_sleep: DEFAULT_RETRIES, before_fallback }
    }

    /// The settings under which workers serve the calls, when the host calls this many enclaves.
    pub fn switchless(bench: &Bench, enclaves: usize) -> Vec<Self> {
        let (sleeps, before_fallback): (&[u32], _) = match (bench.quick, enclaves) {
            // However busy the machine is, the workers then get their turn.
            (true, _) => (&[DEFAULT_RETRIES], 50 * DEFAULT_RETRIES),
            // A worker with a CPU of its own is fastest if it never sleeps within a turn.
            (false, 1) => (&[DEFAULT_RETRIES], DEFAULT_RETRIES),
            (false, _) => (&[DEFAULT_RETRIES, 100, 10, 1], DEFAULT_RETRIES),
        };
        sleeps
            .iter()
            .map(|&before_sleep| Self::Switchless { before_sleep, before_fallback })
            .collect()
    }
}

impl fmt::Display for Crossing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ecall { is_bound: true } => f.write_str("bound TCS"),
            Self::Ecall { is_bound: false } => f.write_str("unbound TCS"),
            Self::Switchless { before_sleep, before_fallback } => {
                write!(f, "sleep after {before_sleep} retries, fall back after {before_fallback}")
            }
        }
    }
}

/// A map of up to this many keys gets the image with a small heap, which loads much sooner.
const SMALL_KEYS: usize = 2_000;

/// One loaded enclave.
pub struct IntelEnclave {
    id: Id,
    stubs: &'static Stubs,
    pub calls: &'static Calls,
    /// The library's own counts, or null without a switchless worker.
    stats: *const WorkerStats,
    /// Calls made through `calls`.
    made: u64,
}

fn check(status: Status, action: &str) {
    assert!(status == 0, "cannot {action}: SGX status {status:#x}");
}

impl IntelEnclave {
    /// A switchless worker inherits the caller's CPUs.
    pub fn create(kit: &Kit, crossing: Crossing, keys: usize) -> Self {
        let stubs = kit.stubs;
        let (policy, [sleep, fallback], calls) = match crossing {
            Crossing::Ecall { is_bound: true } => ("bound", [0, 0], &stubs.ordinary),
            Crossing::Ecall { is_bound: false } => ("unbound", [0, 0], &stubs.ordinary),
            Crossing::Switchless { before_sleep, before_fallback } => {
                ("bound", [before_sleep, before_fallback], &stubs.switchless)
            }
        };
        let heap = if keys <= SMALL_KEYS { "small" } else { "large" };
        let image = c_path(&kit.image(&format!("intel-{policy}-{heap}")));
        let (mut id, mut stats) = (0, ptr::null());
        // SAFETY: the path is a C string, and only the main thread creates enclaves.
        let status =
            unsafe { (stubs.create)(image.as_ptr(), sleep, fallback, &mut id, &mut stats) };
        check(status, "create Intel's enclave");
        Self { id, stubs, calls, stats, made: 0 }
    }

    fn start(&mut self, setup: Setup) {
        let (bytes, mut answer) = (setup.encode(), !DONE);
        // SAFETY: the pointer and the length are those of `bytes`.
        let status =
            unsafe { (self.stubs.start)(self.id, &mut answer, bytes.as_ptr(), bytes.len()) };
        check(status, "start Intel's map");
        assert_eq!(answer, DONE, "Intel's enclave refused {setup:?}");
    }

    /// Makes one of `calls` through `stub`, and returns its answer.
    #[inline(always)]
    fn call(&mut self, stub: impl FnOnce(Id, &mut u64) -> Status) -> u64 {
        let mut answer = 0;
        self.made += 1;
        check(stub(self.id, &mut answer), "call Intel's enclave");
        answer
    }

    #[inline(always)]
    pub fn ask(&mut self, stub: WordCall, word: u64) -> u64 {
        self.call(|id, answer| stub(id, answer, word))
    }
}

impl Counted for IntelEnclave {
    fn counts(&self) -> Counts {
        if self.stats.is_null() {
            return Counts::default();
        }
        // SAFETY: the counts live as long as the enclave, and only its caller changes them.
        let WorkerStats { processed, missed } = unsafe { self.stats.read_unaligned() };
        assert_eq!(processed + missed, self.made, "some calls did not go the switchless way");
        Counts { processed, missed, ..Counts::default() }
    }
}

impl Drop for IntelEnclave {
    fn drop(&mut self) {
        // SAFETY: no call is under way, and the counts are not read again.
        check(unsafe { (self.stubs.destroy)(self.id) }, "destroy Intel's enclave");
    }
}
