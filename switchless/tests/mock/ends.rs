//! Enclaves that are destroyed, or crash, during calls.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::Arc;
use std::thread;

use fastsgx_uswitchless::Kind::{Trusted, Untrusted};
use fastsgx_uswitchless::RawConfig;
use switchless_common::Status;

use crate::sdk::{start, Process};
use crate::support::{config, only, wait_until, KINDS, NEVER};

#[test]
fn destroying_lets_the_accepted_call_finish_and_makes_waiting_ones_fall_back() {
    for kind in KINDS {
        let (process, enclave) = start(only(kind, 1), [NEVER, NEVER]);
        thread::scope(|scope| {
            enclave.with_busy_worker(kind, |_| {
                let waiting = scope.spawn(|| enclave.call(kind, || ()));
                let destroyer = scope.spawn(|| process.destroy(&enclave));
                assert!(!waiting.join().unwrap());
                assert!(!destroyer.is_finished());
            });
        });
        assert!(!enclave.call(kind, || ()));
        assert_eq!(enclave.counts(kind), [1, 2]);
    }
}

#[test]
fn a_session_is_freed_only_once_its_enclave_is_gone() {
    let process = Process::new();
    // No callbacks, because another board may come to lie where this one was.
    let config = RawConfig { callbacks: [None; 4], ..config([1, 1], [0, 0]) };
    let is_kept = {
        let enclave = process.create(config);
        (0..2).for_each(|_| process.destroy(&enclave));
        move |is_gone| {
            enclave.is_gone.store(is_gone, SeqCst);
            process.create(config);
            enclave.session.get().unwrap().strong_count() != 0
        }
    };
    assert!(is_kept(false));
    assert!(!is_kept(true));
}

#[test]
fn a_worker_may_destroy_its_own_enclave() {
    let (process, enclave) = start([1, 1], [NEVER, NEVER]);
    assert!(enclave.call(Untrusted, || process.destroy(&enclave)));
    assert!(!enclave.call(Trusted, || ()));
}

#[test]
fn after_a_crash_no_call_waits_for_a_worker() {
    for kind in KINDS {
        let (_process, enclave) = start(only(kind, 1), [NEVER, NEVER]);
        assert!(enclave.call(kind, || ()));
        enclave.has_crashed.store(true, SeqCst);
        wait_until(|| enclave.free_tcs.load(SeqCst) == 1000);
        assert_eq!(enclave.call_at(kind, 0, || Status::SUCCESS), Status::ENCLAVE_CRASHED);
    }
}

#[test]
fn a_call_that_crashes_the_enclave_gives_that_status() {
    let (_process, enclave) = start([0, 1], [NEVER, NEVER]);
    enclave.may_fault.store(true, SeqCst);
    let status = enclave.call_at(Trusted, 0, || {
        enclave.has_crashed.store(true, SeqCst);
        loop {
            thread::park();
        }
    });
    assert_eq!(status, Status::ENCLAVE_CRASHED);
}

#[test]
fn a_call_that_ends_its_thread_gives_that_status_and_later_ones_fall_back() {
    const PTHREAD_EXIT: Status = Status(9);
    let (process, enclave) = start([1, 1], [NEVER, NEVER]);
    enclave.may_fault.store(true, SeqCst);
    let inside = Arc::clone(&enclave);
    let caller = thread::spawn(move || {
        inside.call_at(Trusted, 0, || {
            inside.thread_exit.set(PTHREAD_EXIT).unwrap();
            loop {
                thread::park();
            }
        })
    });
    wait_until(|| caller.is_finished());
    assert_eq!(caller.join().unwrap(), PTHREAD_EXIT);
    assert!(process.machine.warnings.lock().unwrap().contains("pthread_exit"));
    assert!(!enclave.call(Trusted, || ()));
    assert!(enclave.call(Untrusted, || ()));
}
