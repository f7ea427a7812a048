//! A visitor runs the start routine on its caller's thread.

use std::{fs, thread};

use fastsgx_untrusted::Visitor;
use test_enclave::{PANIC_TEXT, REPORT};
use test_support::*;

/// What the visits so far have reported, other than their starts.
fn outcomes(rig: &mut Rig) -> Vec<Outcome> {
    let reports = std::iter::from_fn(|| rig.host.try_recv(E1, REPORT).unwrap());
    let outcomes = reports.map(|report| Outcome::decode(&report.buffer.unwrap().to_vec()).unwrap());
    outcomes.filter(|outcome| *outcome != Outcome::Started).collect()
}

fn assert_gone(visitor: &mut Visitor) {
    assert_matches!(visitor.visit(), Err(HostError::Runtime(Error::PeerGone(E1))));
}

#[on_every_enclave]
fn each_visit_takes_its_messages_and_keeps_the_shared_state() {
    let mut rig = launch(config().queue_capacity(8), [script([recv_mid(A), Op::Add(2)])]);
    let mut visitor = rig.runtime.visitor(E1).unwrap();
    for visit in 1..=3000 {
        rig.host.try_send(E1, A, visit).unwrap();
        visitor.visit().unwrap();
        assert_eq!(outcomes(&mut rig), [got(HOST, A, visit), Numbers(vec![2 * visit])]);
    }
}

#[on_every_enclave]
fn any_thread_can_visit_and_keeps_its_signal_mask() {
    let blocked = || {
        let status = fs::read_to_string("/proc/thread-self/status").unwrap();
        status.lines().find(|line| line.starts_with("SigBlk")).unwrap().to_owned()
    };
    let mut rig = launch(config(), [script([Op::Add(1)])]);
    let mut visitor = rig.runtime.visitor(E1).unwrap();
    let before = blocked();
    visitor.visit().unwrap();
    assert_eq!(blocked(), before);
    thread::spawn(move || visitor.visit().unwrap()).join().unwrap();
    assert_eq!(outcomes(&mut rig), [Numbers(vec![1]), Numbers(vec![2])]);
}

#[on_every_enclave]
fn an_error_ends_only_that_visit() {
    let mut rig = launch(config(), [scripts([vec![Op::Fail(7)], vec![Op::Add(1)]])]);
    let mut visitor = rig.runtime.visitor(E1).unwrap();
    assert_matches!(visitor.visit(), Err(HostError::Returned { error: Error::App(7), .. }));
    visitor.visit().unwrap();
    assert_eq!(outcomes(&mut rig), [Numbers(vec![1])]);
}

#[on_every_enclave]
fn a_panic_fails_the_enclave_and_gives_the_thread_back() {
    let mut rig = launch(config(), [scripts([vec![Op::Serve], vec![Op::Panic]])]);
    let resident = rig.start_asleep(E1);
    let mut visitor = rig.runtime.visitor(E1).unwrap();
    let error = visitor.visit().unwrap_err();
    assert_matches!(error, HostError::Panicked { .. });
    assert_mentions(error, &[PANIC_TEXT]);
    resident.handle.join().unwrap();
    assert_gone(&mut visitor);
    assert_failed(&mut rig, E1);
    rig.runtime.shutdown().unwrap();
}

#[on_every_enclave]
fn another_workers_panic_keeps_visitors_out() {
    let mut rig = launch(config(), [script([Op::Panic])]);
    let mut visitor = rig.runtime.visitor(E1).unwrap();
    panic_text(rig.start(E1).handle);
    assert_gone(&mut visitor);
}

#[on_every_enclave]
fn a_visitor_has_a_worker_index_until_it_is_dropped_and_may_outlive_its_runtime() {
    let rig = launch(config().max_workers(2), [ECHO]);
    assert_matches!(rig.runtime.visitor(E2), Err(HostError::Runtime(Error::NoSuchEnclave(E2))));
    let first = rig.runtime.visitor(E1).unwrap();
    assert_matches!(rig.runtime.visitor(E1), Err(HostError::TooManyWorkers { .. }));
    drop(first);
    let mut second = rig.runtime.visitor(E1).unwrap();
    rig.runtime.shutdown().unwrap();
    // The routine waits for messages, so only the shutdown can have ended it.
    second.visit().unwrap();
}

#[on_every_enclave]
fn a_visit_ends_the_peer_gone_of_a_workers_error_and_its_own_error_causes_one() {
    let visits = [vec![Op::Fail(1)], vec![], vec![Op::Fail(2)], vec![]];
    let mut rig = launch(config(), [scripts(visits)]);
    assert_eq!(exit_code(rig.start(E1).handle), 1);
    let mut visitor = rig.runtime.visitor(E1).unwrap();
    for fails in [false, true, false] {
        assert_eq!(visitor.visit().is_err(), fails);
        assert_eq!(rig.host.try_recv(E1, A).err(), fails.then_some(Error::PeerGone(E1)));
    }
}
