//! A message whose send returned `Ok` is received once, by one worker of its domain.

use test_support::*;

#[on_every_enclave]
fn every_mid_and_value_is_the_users() {
    let mut rig = with_echo(config());
    for mid in [0, 1, 1 << 28, 1 << 31, u32::MAX].map(Mid) {
        for value in [0, 1, 1 << 32, 1 << 63, u64::MAX - 1, u64::MAX] {
            rig.host.send(E1, mid, value).unwrap();
            let reply = Seen::from(&rig.recv(E1, mid));
            assert_eq!(Got(vec![reply]), got(E1, mid, value.wrapping_add(1)));
        }
    }
}

#[on_every_enclave]
fn a_message_waits_for_the_first_worker() {
    let mut rig = launch(config(), [ECHO]);
    rig.post(E1, A, 0..1000);
    assert_eq!(drain(&mut rig.host, None, None), []);
    rig.runtime.new_worker(E1).unwrap();
    for value in 1..=1000 {
        assert_eq!(rig.recv(None, None).value, value);
    }
}

#[on_every_enclave]
fn one_of_several_workers_takes_each_message() {
    let mut rig = launch(config(), [ECHO]);
    let workers = [E1; 3].map(|eid| rig.runtime.new_worker(eid).unwrap());
    rig.post(E1, A, 0..5000);
    let mut replies = Vec::from_iter((0..5000).map(|_| rig.recv(E1, A).value));
    replies.sort_unstable();
    assert_eq!(replies, Vec::from_iter(1..=5000));
    for worker in workers {
        stop_and_join(worker);
    }
    assert_eq!(drain(&mut rig.host, None, None), []);
}

#[on_every_enclave]
fn only_the_destination_sees_a_message() {
    let (mut rig, [first, second]) = serving_enclaves(config());
    let any = Op::Recv(None, None, Never);
    rig.post(E2, A, 7..8);
    assert_eq!(rig.perform(&any), Got(vec![]));
    assert_eq!(rig.ask(&first, &any), Got(vec![]));
    assert_eq!(rig.ask(&second, &any), got(HOST, A, 7));
    assert_eq!(rig.ask(&second, &any), Got(vec![]));
}

#[on_every_enclave]
fn enclaves_talk_directly() {
    let mut rig = launch(config(), [E2, E3, HOST].map(|next| script([Op::Echo(Some(next))])));
    let _relays = [E1, E2, E3].map(|eid| rig.start(eid));
    let before = rig.counters(HOST).received;
    rig.post(E1, A, 0..1);
    let token = rig.recv(None, None);
    assert_eq!((token.from, token.value), (E3, 3));
    assert_eq!(rig.counters(HOST).received, before + 1);
}

#[on_every_enclave]
fn a_domain_can_send_to_itself() {
    let (mut rig, [worker]) = serving_enclaves(config());
    assert_eq!(rig.ask(&worker, &Op::Send(E1, A, 1, Forever)), Done);
    assert_eq!(rig.ask(&worker, &recv_mid(A)), got(E1, A, 1));
    rig.post(HOST, A, 2..3);
    assert_eq!(rig.perform(&recv_mid(A)), got(HOST, A, 2));
}

#[on_every_enclave]
fn a_message_outlives_its_sender() {
    let mut rig = launch(config(), [script([Op::SendBytes(HOST, A, 5, PAGE, Forever)])]);
    rig.start(E1).handle.join().unwrap();
    assert_eq!(rig.recv(E1, A).buffer.unwrap().to_vec(), payload(5, PAGE));
}

#[on_every_enclave]
fn an_unknown_eid_is_refused() {
    let (mut rig, [worker]) = serving_enclaves(config());
    // The third would be the first enclave if an eid were cut to 28 bits.
    for eid in [E2, Eid(64), Eid((1 << 28) + 1), Eid(u32::MAX)] {
        let fault = Fault::NoSuchEnclave(eid);
        assert_sends_fail(eid, fault, |op| rig.perform(op));
        assert_sends_fail(eid, fault, |op| rig.ask(&worker, op));
        assert_recvs_fail(Some(eid), None, fault, |op| rig.perform(op));
        assert_recvs_fail(Some(eid), None, fault, |op| rig.ask(&worker, op));
    }
}

#[on_every_enclave]
fn only_an_enclave_takes_a_new_worker() {
    let rig = launch(config(), [ECHO]);
    for eid in [HOST, E2, Eid(u32::MAX)] {
        let error = rig.runtime.new_worker(eid).unwrap_err();
        assert_matches!(error, HostError::Runtime(Error::NoSuchEnclave(named)) if named == eid);
    }
}

#[on_every_enclave]
fn two_runtimes_are_apart() {
    let [mut first, mut second] = [(); 2].map(|()| launch(config(), [ECHO]));
    first.post(E1, A, 0..3);
    second.runtime.new_worker(E1).unwrap();
    second.ping(E1);
    assert_eq!(first.runtime.shutdown().unwrap().unreceived, 3);
    second.ping(E1);
    assert_eq!(drain(&mut second.host, None, None), []);
}
