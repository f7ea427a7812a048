//! The results of switchless calls, and when they fall back.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicU8};
use std::thread;

use fastsgx_uswitchless::Kind::{Trusted, Untrusted};
use switchless_common::Status;

use crate::sdk::{start, Enclave, Process};
use crate::support::{config, only, wait_until, KINDS, NEVER};

#[test]
fn a_worker_runs_the_call_and_its_status_comes_back() {
    let (_process, enclave) = start([1, 1], [NEVER, NEVER]);
    for kind in KINDS {
        assert!(enclave.call(kind, || ()));
        for status in [0, 1, 0x400a, u32::MAX].map(Status) {
            assert_eq!(enclave.call_at(kind, 0, || status), status);
        }
        assert_eq!(enclave.counts(kind), [5, 0]);
    }
}

#[test]
fn a_worker_refuses_what_the_edl_does_not_offer() {
    let (_process, enclave) = start([1, 1], [NEVER, NEVER]);
    let refusals = [
        (Trusted, 1, Status::ECALL_NOT_ALLOWED),
        (Trusted, 2, Status::ECALL_NOT_ALLOWED),
        (Trusted, 3, Status::INVALID_FUNCTION),
        (Trusted, u32::MAX, Status::INVALID_FUNCTION),
        (Untrusted, 1, Status::OCALL_NOT_ALLOWED),
        (Untrusted, 2, Status::INVALID_FUNCTION),
    ];
    for (kind, index, refusal) in refusals {
        assert_eq!(enclave.call_at(kind, index, || Status::SUCCESS), refusal, "{kind:?} {index}");
    }
}

/// Calls back and forth, and returns how many of the calls workers ran.
fn descend(enclave: &Enclave, depth: usize) -> u64 {
    let below = AtomicU64::new(0);
    let go_on = || below.store(if depth > 1 { descend(enclave, depth - 1) } else { 0 }, SeqCst);
    u64::from(enclave.call(KINDS[depth % 2], go_on)) + below.load(SeqCst)
}

#[test]
fn nested_calls_take_further_workers_and_then_fall_back() {
    assert_eq!(descend(&start([2, 2], [NEVER, NEVER]).1, 4), 4);
    let (_process, enclave) = start([1, 1], [0, 0]);
    assert!(descend(&enclave, 6) <= 2);
    assert_eq!(KINDS.map(|kind| enclave.counts(kind).iter().sum::<u64>()), [3, 3]);
}

#[test]
fn without_the_feature_every_call_is_ordinary() {
    let process = Process::new();
    let enclave = process.create(None);
    assert_eq!(KINDS.map(|kind| enclave.call(kind, || ())), [false; 2]);
}

#[test]
fn enclaves_share_nothing() {
    let process = Process::new();
    let [first, second] = [(); 2].map(|()| process.create(config([0, 1], [NEVER, 0])));
    first.with_busy_worker(Trusted, |_| assert!(second.call(Trusted, || ())));
    process.destroy(&first);
    assert!(second.call(Trusted, || ()));
    assert_eq!([first.counts(Trusted), second.counts(Trusted)], [[1, 0], [2, 0]]);
}

#[test]
fn each_call_runs_once_although_callers_and_workers_race_for_it() {
    const CALLERS: usize = 80;
    const CALLS: usize = 100;
    for (kind, retries) in KINDS.into_iter().flat_map(|kind| [(kind, 1), (kind, 40)]) {
        let (process, enclave) = start(only(kind, 2), [retries, 2000]);
        let runs = Vec::from_iter((0..CALLERS * CALLS).map(|_| AtomicU8::new(0)));
        let by_workers = AtomicU64::new(0);
        enclave.start();
        thread::scope(|scope| {
            for own in runs.chunks(CALLS) {
                scope.spawn(|| {
                    for run in own.iter() {
                        let by_worker = enclave.call(kind, || _ = run.fetch_add(1, SeqCst));
                        by_workers.fetch_add(by_worker.into(), SeqCst);
                    }
                });
            }
        });
        process.destroy(&enclave);
        assert!(runs.iter().all(|run| run.load(SeqCst) == 1));
        let processed = by_workers.into_inner();
        assert_eq!(enclave.counts(kind), [processed, runs.len() as u64 - processed]);
    }
}

#[test]
fn callers_beyond_the_pool_fall_back_at_once() {
    for (kind, qwords) in [(Trusted, 0), (Untrusted, 1), (Trusted, 2)] {
        let (process, mut config) = (Process::new(), config(only(kind, 1), [NEVER, NEVER]));
        config.pool_qwords = qwords;
        let (enclave, pool) = (process.create(config), 64 * qwords.max(1));
        enclave.with_busy_worker(kind, |may_go| {
            thread::scope(|scope| {
                (0..pool + 2).for_each(|_| drop(scope.spawn(|| enclave.call(kind, || ()))));
                wait_until(|| enclave.counts(kind)[1] >= 3);
                may_go.store(true, SeqCst);
            });
        });
        assert_eq!(enclave.counts(kind), [pool, 3]);
    }
}

#[test]
fn withdrawn_calls_run_on_no_worker_and_later_ones_do() {
    for kind in KINDS {
        let (_process, enclave) = start(only(kind, 1), [20, NEVER]);
        let runs = AtomicU64::new(0);
        enclave.with_busy_worker(kind, |_| {
            (0..2000).for_each(|_| assert!(!enclave.call(kind, || _ = runs.fetch_add(1, SeqCst))));
        });
        while !enclave.call(kind, || ()) {}
        assert_eq!(runs.into_inner(), 2000);
    }
}

/// If each of the later calls waited for its retries, they would take hours.
#[test]
fn once_a_call_has_waited_in_vain_the_next_do_not_wait_until_a_worker_is_free() {
    for kind in KINDS {
        let (_process, enclave) = start(only(kind, 1), [5_000_000, NEVER]);
        enclave.with_busy_worker(kind, |_| {
            (0..100_000).for_each(|_| assert!(!enclave.call(kind, || ())));
        });
        while !enclave.call(kind, || ()) {}
    }
}
