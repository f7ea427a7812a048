//! An error from a start routine ends that worker and no other.

use test_support::*;

#[on_every_enclave]
fn join_gives_the_error() {
    for code in [0, 7, u32::MAX] {
        let mut rig = launch(config(), [script([Op::Fail(code)])]);
        assert_eq!(exit_code(rig.start(E1).handle), code);
    }
}

#[on_every_enclave]
fn join_gives_an_error_of_the_runtime_that_the_routine_passed_on() {
    let mut rig = launch(config(), [script([Op::Echo(Some(E3))])]);
    rig.post(E1, A, 0..1);
    let error = rig.start(E1).handle.join().unwrap_err();
    assert_matches!(error, HostError::Returned { error: Error::NoSuchEnclave(E3), .. });
}

#[on_every_enclave]
fn the_enclave_lives_on_while_it_has_another_worker() {
    let mut rig = launch(config(), [scripts([vec![Op::Echo(None)], vec![Op::Fail(1)]])]);
    rig.start(E1);
    assert_eq!(exit_code(rig.start(E1).handle), 1);
    assert_eq!(drain(&mut rig.host, E1, None), []);
    rig.ping(E1);
}

#[on_every_enclave]
fn the_last_workers_error_gives_peer_gone_until_a_new_worker_starts() {
    let mut rig = launch(config(), [scripts([vec![Op::Fail(1)], vec![Op::Echo(None)]])]);
    assert_eq!(exit_code(rig.start(E1).handle), 1);
    assert_recvs_fail(Some(E1), None, Fault::PeerGone(E1), |op| rig.perform(op));
    assert_eq!(drain(&mut rig.host, None, None), []);
    rig.post(E1, A, 5..6);
    rig.runtime.new_worker(E1).unwrap();
    assert_eq!(drain(&mut rig.host, E1, B), []);
    assert_eq!(rig.recv(E1, A).value, 6);
}

#[on_every_enclave]
fn what_the_worker_sent_comes_before_peer_gone() {
    let mut rig = launch(config(), [script([Op::Send(HOST, A, 4, Forever), Op::Fail(1)])]);
    assert_eq!(exit_code(rig.start(E1).handle), 1);
    assert_eq!(rig.recv(E1, A).value, 4);
    assert_eq!(rig.host.recv(E1, A).unwrap_err(), Error::PeerGone(E1));
}

#[on_every_enclave]
fn the_last_workers_error_wakes_receives_that_name_the_enclave() {
    let wait = Op::Recv(Some(E1), Some(A), Forever);
    let mut rig = launch(config(), [serving(), script([wait.clone(), Op::Serve])]);
    let failing = rig.start(E1);
    let in_enclave = [E2; 2].map(|eid| rig.start_asleep(eid));
    let on_host = rig.host_asleep(move |worker| perform(worker, &wait));
    rig.tell(&failing, &Op::Fail(1));
    assert_eq!(on_host(), Failed(Fault::PeerGone(E1)));
    for sleeper in &in_enclave {
        assert_eq!(rig.outcome(sleeper), Failed(Fault::PeerGone(E1)));
    }
}

#[on_every_enclave]
fn a_clean_end_is_no_failure() {
    let mut rig = launch(config(), [script([])]);
    rig.start(E1).handle.join().unwrap();
    assert_eq!(drain(&mut rig.host, E1, None), []);
}
