//! `fork` while other threads are in the middle of calls, and may hold any of the runtime's locks.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;

use test_support::*;

use crate::fixtures::{assert_intact, echoing, round_trips, send_one};

const FORKS: u64 = 30;

#[in_own_process]
fn children_forked_under_traffic_neither_hang_nor_disturb_it() {
    let (runtime, mut host) = echoing(config().segment_slots(4));
    let (runtime, done) = (Arc::new(runtime), Arc::new(AtomicBool::new(false)));
    let started = Arc::new(Barrier::new(3));
    // Their filters keep the backlog's lock busy, and their new workers the worker registry's.
    let clients = [A, B].map(|mid| {
        let (runtime, done, started) = (runtime.clone(), done.clone(), started.clone());
        thread::spawn(move || {
            started.wait();
            while !done.load(SeqCst) {
                round_trips(&mut runtime.host_worker().unwrap(), mid, 0..4);
            }
        })
    });
    started.wait();

    for value in (0..FORKS).map(|fork| 2 * fork + 1) {
        send_one(&mut host, E1, C, value).unwrap();
        let held;
        (held, host) = in_child((host.recv(E1, C).unwrap(), host), |(held, mut host)| {
            assert_eq!(host.send(E1, C, 0), Err(Error::Forked));
            assert_eq!(host.recv(None, C).unwrap_err(), Error::Forked);
            assert!(matches!(runtime.host_worker(), Err(HostError::Runtime(Error::Forked))));
            drop((held, host));
            echoing(config()).0.shutdown().unwrap();
        });
        round_trips(&mut host, C, 0..4);
        assert_intact(held, value);
    }

    done.store(true, SeqCst);
    clients.into_iter().for_each(|client| client.join().unwrap());
    assert_eq!(Arc::into_inner(runtime).unwrap().shutdown().unwrap().unreceived, 0);
}

#[in_own_process]
fn a_child_does_not_wait_for_shared_state_that_the_parent_is_making() {
    let (runtime, host) = echoing(config());
    let (maker, step) = (runtime.host_worker().unwrap(), Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| maker.shared(|| [step.wait(), step.wait()].len()));
        step.wait();
        Fork::run(|| assert_eq!(*host.shared(|| 7usize), 7)).succeed();
        step.wait();
    });
    assert_eq!(*host.shared(|| 7usize), 2);
}

#[test]
fn a_program_that_the_host_starts_does_not_inherit_the_region() {
    let _running = echoing(config());
    let descriptors_of = |process: &str| {
        let list = Command::new("ls").args(["-l", &format!("/proc/{process}/fd/")]).output();
        String::from_utf8(list.unwrap().stdout).unwrap()
    };
    assert!(descriptors_of(&std::process::id().to_string()).contains("memfd:fastsgx"));
    assert!(!descriptors_of("self").contains("memfd:fastsgx"));
}
