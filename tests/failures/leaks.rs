//! Thousands of workers and runtimes leave no memory, thread, descriptor or mapping behind.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use test_support::*;

use crate::fixtures::{echo, echoing, round_trips, send_one};
use crate::process::status_bytes;

const WORKERS: usize = 2000;
const RUNTIMES: usize = 1000;

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Observed = Observed(|change| _ = HEAP_BYTES.fetch_add(change as usize, SeqCst));

/// Checks that `rounds` calls leave the process as a few first ones did. `settle` ends what a round
/// may leave for later.
fn assert_no_leak(
    rounds: usize,
    mut round: impl FnMut(usize),
    mut settle: impl FnMut() -> Resources,
) {
    (0..20).for_each(&mut round);
    let resources = settle();
    let (heap, region) = (HEAP_BYTES.load(SeqCst), status_bytes("RssShmem"));
    (0..rounds).for_each(round);
    settle();
    resources.assert_restored();
    let grown = HEAP_BYTES.load(SeqCst).saturating_sub(heap);
    assert!(grown < rounds, "the heap grew by {grown} bytes, a byte or more a round");
    // The kernel's count may lag by some pages. A segment or a page for each round is far more.
    let grown = status_bytes("RssShmem").saturating_sub(region);
    assert!(grown < rounds * PAGE / 8, "the region grew by {grown} bytes");
}

fn once_threads_are(threads: usize) -> Resources {
    eventually("the threads have ended", || Resources::now().threads == threads);
    Resources::now()
}

#[in_own_process]
fn the_gauges_see_a_runtime_that_is_kept() {
    let (before, heap) = (Resources::now(), HEAP_BYTES.load(SeqCst));
    let (_runtime, mut host) = echoing(config());
    host.send_bytes(HOST, A, 0, &vec![0; 1 << 20]).unwrap();
    let now = Resources::now();
    assert_eq!((now.threads, now.descriptors), (before.threads + 1, before.descriptors + 1));
    assert!(now.mappings > before.mappings && HEAP_BYTES.load(SeqCst) > heap);
    assert!(status_bytes("RssShmem") >= WORKERS * PAGE / 16);
}

#[in_own_process]
fn workers_that_end_in_every_way() {
    let once = Enclave::native(|worker| worker.send(HOST, B, 0));
    let failing = Enclave::native(|_| Err(Error::App(1)));
    let (runtime, mut host) = config().initialize([Enclave::native(echo), once, failing]).unwrap();
    let threads = Resources::now().threads;
    let round = |round| match round % 5 {
        0 => {
            let stopped = runtime.new_worker(E1).unwrap();
            round_trips(&mut runtime.host_worker().unwrap(), A, 0..2);
            stop_and_join(stopped);
        }
        1 => {
            drop(runtime.new_worker(E2).unwrap());
            host.recv(E2, B).unwrap();
        }
        2 => assert_eq!(exit_code(runtime.new_worker(E3).unwrap()), 1),
        3 => runtime.spawn_host_worker(|_| Ok(())).unwrap().join().unwrap(),
        _ => drop(
            runtime.spawn_host_worker(|_| resume_unwind(Box::new(()))).unwrap().join().unwrap_err(),
        ),
    };
    // A thread whose handle was dropped is joined when the next one starts.
    let settle = || {
        once_threads_are(threads);
        runtime.spawn_host_worker(|_| Ok(())).unwrap().join().unwrap();
        once_threads_are(threads)
    };
    assert_no_leak(WORKERS, round, settle);
}

#[in_own_process]
fn runtimes_that_end_in_every_way() {
    let threads = Resources::now().threads;
    let round = |round| {
        let panicking = Enclave::native(|_| resume_unwind(Box::new(())));
        let (runtime, mut host) = config().initialize([Enclave::native(echo), panicking]).unwrap();
        // One buffer stays in the backlog, one in a queue, and one outlives the runtime.
        for (to, mid) in [(HOST, A), (E2, A), (HOST, B)] {
            send_one(&mut host, to, mid, 1).unwrap();
        }
        let _held = host.recv(None, B).unwrap();
        host.shared(|| vec![0u8; PAGE]);
        let _handle = (round % 4 < 2).then(|| runtime.new_worker([E1, E2][round % 4]).unwrap());
        match round % 3 {
            0 => assert_eq!(runtime.shutdown().unwrap().unreceived, 2),
            1 => drop((runtime, host)),
            _ => drop((host, runtime)),
        }
    };
    assert_no_leak(RUNTIMES, round, || once_threads_are(threads));
}

#[in_own_process]
fn runtimes_that_fail_to_start() {
    let round = |_| {
        let too_long = Enclave::native(echo).startup_bytes(vec![0; 65_537]);
        config().initialize([Enclave::native(echo), too_long]).unwrap_err();
    };
    assert_no_leak(RUNTIMES, round, Resources::now);
}
