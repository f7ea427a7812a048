//! A panic fails its enclave and nothing else.

use test_enclave::PANIC_TEXT;
use test_support::*;

const GONE: Fault = Fault::PeerGone(E1);

#[on_every_enclave]
fn join_gives_the_cause() {
    let mut rig = launch(config(), [script([Op::Panic])]);
    let handle = rig.start(E1).handle;
    let id = handle.id();
    let error = handle.join().unwrap_err();
    let HostError::Panicked { worker, message, .. } = &error else {
        panic!("{error:?}");
    };
    assert_eq!(*worker, id);
    assert!(message.as_ref().unwrap().contains(PANIC_TEXT), "{error:?}");
    assert!(error.to_string().contains(PANIC_TEXT), "{error}");
}

#[on_every_enclave]
fn the_enclaves_other_workers_stop() {
    let waits = [Op::Serve, Op::Send(E2, A, 0, Forever), Op::Serve];
    let mut rig = launch(config().queue_capacity(4), [scripts(waits.map(|op| vec![op])), ECHO]);
    rig.post(E2, A, 0..4);
    let [receiver, sender, culprit] = [E1; 3].map(|eid| rig.start_asleep(eid));
    rig.crash(culprit);
    receiver.handle.join().unwrap();
    sender.handle.join().unwrap();
}

#[on_every_enclave]
fn the_host_and_other_enclaves_live_on() {
    let mut rig = launch(config(), [serving(), ECHO]);
    rig.runtime.new_worker(E2).unwrap();
    let culprit = rig.start(E1);
    rig.crash(culprit);
    rig.ping(E2);
    assert_eq!(drain(&mut rig.host, None, None), []);
}

#[on_every_enclave]
fn a_failed_enclave_takes_no_message_and_no_worker() {
    let (mut rig, [culprit, peer]) = serving_enclaves(config());
    rig.post(E1, A, 0..3);
    rig.crash(culprit);
    assert_failed(&mut rig, E1);
    assert_sends_fail(E1, GONE, |op| rig.ask(&peer, op));
    assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 3);
}

#[on_every_enclave]
fn receives_that_name_it_give_peer_gone_once_nothing_matching_remains() {
    let (mut rig, [culprit]) = serving_enclaves(config());
    assert_eq!(rig.ask(&culprit, &Op::SendBytes(HOST, A, 1, PAGE, Never)), Done);
    rig.tell(&culprit, &Op::Send(HOST, B, 2, Never));
    rig.crash(culprit);
    assert_eq!(rig.recv(E1, B).value, 2);
    assert_recvs_fail(Some(E1), Some(B), GONE, |op| rig.perform(op));
    assert_eq!(Seen::from(&rig.recv(E1, None)).len, Some(PAGE));
    assert_eq!(rig.recv(E1, None).mid, test_enclave::REPORT);
    assert_recvs_fail(Some(E1), None, GONE, |op| rig.perform(op));
}

#[on_every_enclave]
fn waiting_receives_and_sends_wake_up() {
    let waits = [
        Op::Recv(Some(E1), Some(A), Forever),
        Op::RecvBatch(Some(E1), Some(B), 4, WAITING[1]),
        Op::Send(E1, A, 0, Forever),
        Op::SendBytes(E1, A, 0, PAGE, Forever),
    ];
    let programs = [
        script([Op::BusyUntil(E3, 1), Op::Panic]),
        scripts(waits.clone().map(|op| vec![op, Op::Serve])),
        ECHO,
    ];
    let mut rig = launch(config().queue_capacity(4).buffer_quota(PAGE), programs);
    rig.post_bytes(E1, A, 0..1, PAGE);
    rig.post(E1, A, 1..4);
    let in_enclave = [E2; 4].map(|eid| rig.start_asleep(eid));
    rig.start(E1);
    let on_host = waits.map(|op| rig.host_asleep(move |worker| perform(worker, &op)));
    rig.post(E3, A, 0..1);
    for sleeper in on_host {
        assert_eq!(sleeper(), Failed(GONE));
    }
    for sleeper in &in_enclave {
        assert_eq!(rig.outcome(sleeper), Failed(GONE));
    }
}

#[on_every_enclave]
fn a_receive_that_does_not_name_it_keeps_waiting() {
    let mut rig = launch(config(), [serving(), script([recv_mid(A)])]);
    let (culprit, sleeper) = (rig.start(E1), rig.start_asleep(E2));
    rig.crash(culprit);
    rig.post(E2, A, 0..1);
    assert_eq!(rig.outcome(&sleeper), got(HOST, A, 0));
}
