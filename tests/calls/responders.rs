//! Methods that answer later, or forward a call.

use crate::fixtures::*;

const BROKER: BrokerClient = BrokerClient(E1);

#[on_every_enclave]
fn another_worker_answers_later_and_learns_who_still_waits() {
    let (mut rig, [first]) = running(config(), Op::Dispatch);
    let [kept, dropped, last] = [1, 2, 3].map(|n| BROKER.defer(n).start(&mut rig.host).unwrap());
    BROKER.defer(4).notify(&mut rig.host).unwrap();
    ValuesClient(E1).nothing().call(&mut rig.host).unwrap();
    stop_and_join(first.handle);
    assert!(!kept.is_ready());
    drop(dropped);
    rig.start(E1);
    let awaited = [true, false, true, false].map(|is_awaited| (is_awaited, is_awaited));
    assert_eq!(BROKER.release().call(&mut rig.host), Ok(awaited.into()));
    assert_eq!([last, kept].map(|call| call.collect(&mut rig.host)), [Ok(3), Ok(1)]);
}

#[on_every_enclave]
fn a_dropped_responder_leaves_the_call_unanswered() {
    let mut rig = services();
    assert_eq!(BROKER.forget().call(&mut rig.host), Err(Error::Unanswered));
    assert_eq!(BROKER.release().call(&mut rig.host), Ok(vec![]));
}

#[on_every_enclave]
fn a_deferred_call_fails_with_its_enclave() {
    let mut rig = services();
    let result = rig.host_asleep(|worker| BROKER.defer(1).call(worker));
    BROKER.panic().notify(&mut rig.host).unwrap();
    assert_eq!(result(), Err(Error::PeerGone(E1)));
}

#[on_every_enclave]
fn the_last_of_a_chain_answers_and_knows_the_first_caller() {
    let (mut rig, _) = running::<3>(config(), Op::Dispatch);
    rig.start_on_host([Op::Dispatch]);
    let long = [2, 3, 1, 0, 2].repeat(30);
    for (hops, last) in [(&[][..], 1), (&[2], 2), (&[2, 3], 3), (&[1, 0], 0), (&long, 2)] {
        assert_eq!(BROKER.relay(hops).call(&mut rig.host), Ok((last, HOST.0)));
    }
}

#[on_every_enclave]
fn a_forward_that_fails_gives_the_caller_its_error() {
    let (mut rig, _) = running::<2>(config(), Op::Dispatch);
    assert_eq!(BROKER.relay(&[2, 3]).call(&mut rig.host), Err(Error::NoSuchEnclave(E3)));
    BrokerClient(E2).panic().notify(&mut rig.host).unwrap();
    assert_eq!(BROKER.relay(&[2]).call(&mut rig.host), Err(Error::PeerGone(E2)));
    assert_eq!(BROKER.relay(&[]).call(&mut rig.host), Ok((1, 0)));
}
