//! Locks, channels and thread-local values.

use std_enclave::WORKERS;
use test_support::*;

use crate::{enclave, run};

#[on_every_enclave]
fn locks_exclude_and_wake() {
    for case in
        ["allocations", "mutex", "rwlock", "condvar", "channels", "once_lock", "park", "timeouts"]
    {
        run(case, WORKERS);
    }
}

#[on_every_enclave]
fn each_worker_has_new_thread_locals_and_drops_them_at_its_end() {
    let (runtime, mut host) = config().initialize([enclave("thread_locals")]).unwrap();
    // There are more workers than TCSs, so each TCS is used again.
    for earlier in 0..3 * WORKERS as u64 {
        runtime.new_worker(E1).unwrap().join().unwrap();
        assert_eq!(host.recv(E1, None).unwrap().value, 2 * earlier);
    }
}

#[on_signed_enclaves]
fn each_visit_is_a_new_thread() {
    let (runtime, mut host) = config().initialize([enclave("thread_locals")]).unwrap();
    let mut visitor = runtime.visitor(E1).unwrap();
    for earlier in 0..3 {
        visitor.visit().unwrap();
        assert_eq!(host.recv(E1, None).unwrap().value, 2 * earlier);
    }
}

#[on_signed_enclaves]
fn an_uncontended_lock_makes_no_exit() {
    run("uncontended", 1);
}

/// Starts workers, and returns once all have gone to sleep, one for a message and the rest for a lock.
fn block() -> (Runtime, Worker, [WorkerHandle; WORKERS]) {
    let (runtime, host) = config().initialize([enclave("blocked")]).unwrap();
    let workers = [E1; WORKERS].map(|eid| runtime.new_worker(eid).unwrap());
    let counters = || host.counters(E1).unwrap();
    eventually("the workers sleep and make no more exits", || {
        let before = counters();
        std::thread::sleep(std::time::Duration::from_millis(50));
        before.sleeps >= WORKERS as u64 && counters().exits == before.exits
    });
    (runtime, host, workers)
}

#[on_signed_enclaves]
fn a_blocked_lock_sleeps_until_it_is_released() {
    let (_runtime, mut host, workers) = block();
    host.send(E1, A, 0).unwrap();
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

#[on_signed_enclaves]
fn a_panic_ends_those_that_wait_for_its_lock() {
    let (runtime, mut host, workers) = block();
    host.send(E1, A, 1).unwrap();
    assert_eq!(workers.into_iter().filter_map(panic_text).count(), 1);
    runtime.shutdown().unwrap();
}
