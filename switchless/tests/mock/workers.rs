//! How workers start, sleep and end, and the callbacks that report it.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use fastsgx_uswitchless::Event;
use fastsgx_uswitchless::Kind::{Trusted, Untrusted};

use crate::sdk::start;
use crate::support::{only, wait_until, KINDS, NEVER};

#[test]
fn each_worker_reports_its_start_and_its_exit_with_the_final_counts() {
    let (process, enclave) = start([2, 3], [NEVER, NEVER]);
    enclave.call(Trusted, || (0..2).for_each(|_| _ = enclave.call(Untrusted, || ())));
    process.destroy(&enclave);
    assert_eq!(KINDS.map(|kind| enclave.events(kind, Event::Start).len()), [2, 3]);
    assert_eq!(enclave.events(Untrusted, Event::Exit), [[2, 0]; 2]);
    assert_eq!(enclave.events(Trusted, Event::Exit), [[1, 0]; 3]);
    assert_eq!(KINDS.map(|kind| enclave.events(kind, Event::Idle).len()), [0, 0]);
}

#[test]
fn with_no_workers_of_a_kind_each_call_is_reported_as_missed() {
    for (kind, other) in [(Trusted, Untrusted), (Untrusted, Trusted)] {
        let (_process, enclave) = start(only(other, 1), [NEVER, 0]);
        (0..3).for_each(|_| assert!(!enclave.call(kind, || ())));
        assert_eq!(enclave.events(kind, Event::Miss), [[0, 1], [0, 2], [0, 3]]);
    }
}

#[test]
fn an_idle_worker_stays_out_of_the_enclave_until_a_call_wakes_it() {
    let (_process, enclave) = start([0, 1], [NEVER, 100]);
    enclave.start();
    for round in 1..=3 {
        let naps = || enclave.events(Trusted, Event::Idle).len() as u64;
        thread::sleep(Duration::from_millis(20));
        wait_until(|| naps() >= round && naps() == enclave.worker_entries.load(SeqCst));
        let entries = naps();
        thread::sleep(Duration::from_millis(20));
        assert_eq!(enclave.worker_entries.load(SeqCst), entries);
        assert!(enclave.call(Trusted, || ()));
    }
}

#[test]
fn an_ocall_that_finds_the_workers_asleep_falls_back_and_wakes_one() {
    let (_process, enclave) = start([1, 0], [999_999, 0]);
    enclave.start();
    wait_until(|| enclave.events(Untrusted, Event::Idle).len() == 1);
    assert!(!enclave.call(Untrusted, || ()));
    wait_until(|| enclave.events(Untrusted, Event::Idle).len() == 2);
    while !enclave.call(Untrusted, || ()) {}
}

#[test]
fn an_ocall_that_never_falls_back_waits_for_a_sleeping_worker() {
    let (_process, enclave) = start([1, 0], [NEVER, 0]);
    enclave.start();
    for round in 1..=3 {
        wait_until(|| enclave.events(Untrusted, Event::Idle).len() >= round);
        assert!(enclave.call(Untrusted, || ()));
    }
}

#[test]
fn no_wake_up_is_lost_while_a_worker_falls_asleep() {
    for kind in KINDS {
        let (_process, enclave) = start(only(kind, 1), [NEVER, 1]);
        (0..300).for_each(|_| assert!(enclave.call(kind, || ())));
        assert!(!enclave.events(kind, Event::Idle).is_empty());
    }
}

#[test]
fn a_spare_worker_wakes_when_the_other_is_busy() {
    for (kind, retries) in [(Trusted, NEVER), (Untrusted, NEVER), (Untrusted, 0)] {
        let (_process, enclave) = start(only(kind, 2), [retries, 0]);
        enclave.start();
        wait_until(|| enclave.events(kind, Event::Idle).len() == 2);
        enclave.with_busy_worker(kind, |_| while !enclave.call(kind, || ()) {});
        assert_eq!(enclave.counts(kind)[0], 2);
    }
}

#[test]
fn workers_that_find_no_tcs_at_first_serve_once_there_is_one() {
    let (_process, enclave) = start([0, 1], [NEVER, 0]);
    enclave.free_tcs.store(0, SeqCst);
    enclave.start();
    enclave.free_tcs.store(2, SeqCst);
    assert!(!enclave.call(Trusted, || ()));
    assert!(enclave.call(Trusted, || ()));

    let is_asleep = || enclave.free_tcs.compare_exchange(2, 0, SeqCst, SeqCst).is_ok();
    wait_until(is_asleep);
    let entries = enclave.worker_entries.load(SeqCst);
    thread::scope(|scope| {
        scope.spawn(|| assert!(enclave.call(Trusted, || ())));
        wait_until(|| enclave.worker_entries.load(SeqCst) > entries + 1);
        enclave.free_tcs.fetch_add(1, SeqCst);
    });
}

#[test]
fn too_few_tcss_draw_one_warning() {
    for (workers, free_tcs) in [([1, 0], 0), ([0, 4], 1)] {
        let (process, enclave) = start(workers, [NEVER, NEVER]);
        enclave.free_tcs.store(free_tcs, SeqCst);
        enclave.start();
        wait_until(|| enclave.events(Trusted, Event::Idle).len() as u64 + 1 >= workers[1]);
        assert_eq!(process.machine.warnings.lock().unwrap().matches("raise TCSNum").count(), 1);
    }
}
