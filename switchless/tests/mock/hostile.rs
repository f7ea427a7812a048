//! The enclave's library against a host that passes any argument and rewrites any shared word.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::Arc;
use std::{ptr, slice, thread};

use fastrand::Rng;
use fastsgx_tswitchless::{Ecall, Library, Trts};
use switchless_common::{ControlBlock, Settings, Status, Width, MAX_POOL, PROTOCOL};

const SETTINGS: Settings = Settings {
    pool: 64,
    untrusted_workers: 1,
    trusted_workers: 1,
    retries_before_fallback: 3,
    retries_before_sleep: 3,
};
const RAN: Status = Status(0x71);
const FELL_BACK: Status = Status(0x72);
const POSTED: u64 = 1;

/// Stands for the enclave's memory. Nothing is mapped there, so any access ends the test.
const INSIDE: std::ops::Range<usize> = 1 << 60..1 << 61;
static FORBIDDEN_RUNS: AtomicU64 = AtomicU64::new(0);

extern "C" fn allowed(_: usize) -> Status {
    RAN
}

extern "C" fn forbidden(_: usize) -> Status {
    FORBIDDEN_RUNS.fetch_add(1, SeqCst);
    RAN
}

/// The table is all but the last, which looks like an ECALL that may run.
static ECALLS: [Ecall; 6] = [
    Ecall { stub: Some(allowed), is_private: 0, is_switchless: 1 },
    Ecall { stub: Some(forbidden), is_private: 1, is_switchless: 1 },
    Ecall { stub: Some(forbidden), is_private: 0, is_switchless: 0 },
    Ecall { stub: Some(forbidden), is_private: 1, is_switchless: 0 },
    Ecall { stub: None, is_private: 0, is_switchless: 1 },
    Ecall { stub: Some(forbidden), is_private: 0, is_switchless: 1 },
];

#[derive(Default)]
struct Runtime {
    has_crashed: Arc<AtomicBool>,
}

// SAFETY: whatever the tests pass that lies outside, and is sound, is mapped and is never freed.
unsafe impl Trts for Runtime {
    /// It wraps around, which the library must not rely on it to notice.
    fn is_outside(&self, address: usize, len: usize) -> bool {
        address.wrapping_add(len) <= INSIDE.start || address >= INSIDE.end
    }

    fn has_crashed(&self) -> bool {
        self.has_crashed.load(SeqCst)
    }

    fn ecalls(&self) -> &[Ecall] {
        &ECALLS[..5]
    }

    fn ocall(&self, _: u32, _: usize) -> Status {
        FELL_BACK
    }

    fn sdk_width(&self) -> Option<Width> {
        None
    }
}

/// A host that sets up the shared memory as the real one does, and then writes to it directly.
struct Host {
    board: &'static ControlBlock,
}

fn words<T>(address: *const T, len: usize) -> &'static [AtomicU64] {
    // SAFETY: each caller names shared memory, which is only atomic words and is never freed.
    unsafe { slice::from_raw_parts(address.cast(), len / 8) }
}

impl Host {
    fn new() -> Self {
        // SAFETY: zero is a value of each of a board's words.
        let board = Box::leak(unsafe { Box::<ControlBlock>::new_zeroed().assume_init() });
        board.handshake.protocol.store(PROTOCOL, Relaxed);
        board.handshake.set_settings(SETTINGS);
        [&board.ecalls, &board.ocalls].into_iter().for_each(|pool| pool.set_open(true));
        Host { board }
    }

    fn greet(&self, library: &Library<Runtime>) -> Status {
        library.init(ptr::from_ref(self.board) as usize)
    }

    /// Posts an ECALL, and returns the word in which its status will be. The tasks follow the counts.
    fn post(&self, task: usize, index: u64) -> &'static AtomicU64 {
        let first = ptr::from_ref(&self.board.ecalls.counts).wrapping_add(1);
        let [state, call, _, status] = words(first.wrapping_add(task), 32) else { unreachable!() };
        status.store(0, SeqCst);
        call.store(index, SeqCst);
        state.store(POSTED, SeqCst);
        status
    }

    /// Says how many tasks the enclave's workers must poll.
    fn set_used(&self, tasks: u64) {
        words(&self.board.ecalls, 24)[2].store(tasks, SeqCst);
    }

    /// The words that are in use, and their neighbours.
    fn targets(&self) -> Vec<&'static AtomicU64> {
        let lines = words(self.board, size_of::<ControlBlock>()).chunks(8);
        lines.filter(|line| line.iter().any(|word| word.load(Relaxed) != 0)).flatten().collect()
    }
}

fn scribble(rng: &mut Rng, targets: &[&AtomicU64]) {
    let word = rng.choice(targets).unwrap();
    let (old, roll) = (word.load(Relaxed), rng.u64(..));
    let values = [0, u64::MAX, roll, roll % 8, old ^ 1 << (roll % 64), INSIDE.start as u64];
    word.store(rng.choice(values).unwrap(), Relaxed);
}

#[test]
fn a_board_that_is_not_wholly_outside_is_never_touched() {
    let (host, library) = (Host::new(), Library::new(Runtime::default()));
    let misaligned = ptr::from_ref(host.board) as usize + 8;
    for address in [0, misaligned, INSIDE.start, INSIDE.start - 128, INSIDE.end - 128, !127] {
        assert_eq!(library.init(address), Status::INVALID_PARAMETER, "{address:#x}");
        assert_eq!(library.run_worker(), Status::UNEXPECTED);
        assert_eq!(library.ocall(0, 0), FELL_BACK);
    }
    assert_eq!(host.greet(&library), Status::SUCCESS);
    assert_eq!(Host::new().greet(&library), Status::UNEXPECTED);
}

#[test]
fn another_protocol_is_refused() {
    let (host, library) = (Host::new(), Library::new(Runtime::default()));
    host.board.handshake.protocol.store(PROTOCOL + 1, Relaxed);
    assert_eq!(host.greet(&library), Status::INVALID_VERSION);
    assert_eq!(library.run_worker(), Status::UNEXPECTED);
}

#[test]
fn no_size_of_the_pool_leads_outside_it() {
    for pool in [0, 513, u64::MAX] {
        let (host, library) = (Host::new(), Library::new(Runtime::default()));
        host.board.handshake.set_settings(Settings { pool, ..SETTINGS });
        assert_eq!(host.greet(&library), Status::SUCCESS);
        assert_eq!(library.ocall(0, 0), FELL_BACK);
    }
}

#[test]
fn only_a_public_switchless_ecall_runs_whatever_the_task_and_the_index() {
    let (host, library) = (Host::new(), Library::new(Runtime::default()));
    assert_eq!(host.greet(&library), Status::SUCCESS);
    let refused = (1..5).map(|index| (index, Status::ECALL_NOT_ALLOWED));
    let unknown = [5, 1 << 32, 1 << 60, u64::MAX].map(|index| (index, Status::INVALID_FUNCTION));
    for (index, expected) in refused.chain(unknown).chain([(0, RAN)]) {
        for (task, used) in [(0, 1), (511, 512), (511, 513), (7, u64::MAX)] {
            host.set_used(used);
            let status = host.post(task, index);
            assert_eq!(library.run_worker(), Status::SUCCESS);
            assert_eq!(Status(status.load(SeqCst) as u32), expected, "index {index}");
        }
    }
    assert_eq!(FORBIDDEN_RUNS.load(SeqCst), 0);
}

/// Attaches and makes some traffic, so that there are words in use.
fn busy_enclave(runtime: Runtime) -> (Host, Library<Runtime>) {
    let (host, library) = (Host::new(), Library::new(runtime));
    assert_eq!(host.greet(&library), Status::SUCCESS);
    host.set_used(1);
    for _ in 1..20 {
        let status = host.post(0, 0);
        assert_eq!([library.run_worker(), library.ocall(0, 0)], [Status::SUCCESS, FELL_BACK]);
        assert_eq!(status.load(SeqCst), RAN.0.into());
    }
    (host, library)
}

#[test]
fn rewritten_words_neither_hold_the_enclave_nor_run_a_forbidden_ecall() {
    for seed in 0..40 {
        let (host, library) = busy_enclave(Runtime::default());
        let (targets, mut rng) = (host.targets(), Rng::with_seed(seed));
        for _ in 0..100 {
            host.post(rng.usize(..MAX_POOL), rng.u64(..7));
            scribble(&mut rng, &targets);
            assert_eq!(library.run_worker(), Status::SUCCESS, "seed {seed}");
            assert_eq!(library.ocall(0, 0), FELL_BACK, "seed {seed}");
        }
    }
    assert_eq!(FORBIDDEN_RUNS.load(SeqCst), 0);
}

#[test]
fn words_that_change_during_calls_run_no_forbidden_ecall() {
    for seed in 0..10 {
        let has_crashed = Arc::new(AtomicBool::new(false));
        let (host, library) = busy_enclave(Runtime { has_crashed: Arc::clone(&has_crashed) });
        let (targets, mut rng) = (host.targets(), Rng::with_seed(seed));
        thread::scope(|scope| {
            scope.spawn(|| {
                while !has_crashed.load(SeqCst) {
                    library.run_worker();
                }
            });
            // The host may leave an OCALL unanswered, as it may an ordinary one. A crash ends that.
            scope.spawn(|| while library.ocall(0, 0) != Status::ENCLAVE_CRASHED {});
            for sequence in 20..20_000 {
                let status = host.post(0, 0);
                // The index changes while a worker may be checking it.
                words(ptr::from_ref(status).wrapping_sub(2), 8)[0].store(rng.u64(..7), SeqCst);
                if sequence % 100 == 0 {
                    scribble(&mut rng, &targets);
                }
            }
            has_crashed.store(true, SeqCst);
        });
    }
    assert_eq!(FORBIDDEN_RUNS.load(SeqCst), 0);
}
