//! A peer that runs a handshake of its own, and shows evidence that is not for it.

use std::sync::Arc;

use fastsgx_common::internal::Reports;
use fastsgx_trusted::channel::{Policy, Session};
use fastsgx_trusted::{Error, Fault, Identity, Objection};
use hostile_harness::processor::{Image, Processor};

use test_support::assert_matches;

use crate::foreign::{report_data, Foreign, Last};
use crate::pair::{fault, policy, responder, Pair, ALICE, BOB};

type Forge<'a> = &'a dyn Fn(&Foreign) -> Vec<u8>;

/// What Bob says to the evidence that `forge` makes for a handshake.
fn show(policy: &Policy, forge: impl FnOnce(&Foreign) -> Vec<u8>) -> Result<Identity, Error> {
    let mut bob = responder(Some(BOB), policy, 1);
    let mut impostor = Foreign::hello(&mut bob, &BOB.target(), None);
    let evidence = forge(&impostor);
    let outcome = impostor.prove(&mut bob, &evidence);
    assert_eq!(bob.peer().is_some(), outcome.is_ok());
    outcome.map(|_| *bob.peer().unwrap())
}

fn rejected<T>(why: Objection) -> Result<T, Error> {
    Err(Fault::PeerNotAccepted(why).into())
}

fn report(by: Image, target: Image, hash: &[u8], role: &str) -> Vec<u8> {
    by.create(&target.target(), &report_data(hash, role)).unwrap().into()
}

#[test]
fn only_a_report_for_this_enclave_role_and_handshake_passes() {
    let genuine = |foreign: &Foreign| report(ALICE, BOB, &foreign.hash, "initiator");
    assert_matches!(show(&policy(), genuine), Ok(Identity::Sgx(peer)) if peer.mr_enclave == [0xa1; 32]);

    let other_machine = Image { machine: 1, ..ALICE };
    let forgeries: [(&str, Forge<'_>); 7] = [
        ("Bob's own, sent back", &|foreign| foreign.evidence.clone()),
        ("of the other role", &|foreign| report(ALICE, BOB, &foreign.hash, "responder")),
        ("of another handshake", &|_| report(ALICE, BOB, &[7; 32], "initiator")),
        ("for another enclave", &|foreign| report(ALICE, ALICE, &foreign.hash, "initiator")),
        ("from another machine", &|foreign| report(other_machine, BOB, &foreign.hash, "initiator")),
        ("cut short", &|foreign| genuine(foreign)[..431].into()),
        ("with a byte more", &|foreign| [&genuine(foreign)[..], &[0]].concat()),
    ];
    for (what, forge) in forgeries {
        let outcome = show(&policy().allow_insecure_native().allow_debug(), forge);
        assert_eq!(outcome, rejected(Objection::BadReport), "a report {what}");
    }
}

/// The relay has a handshake with each side, and shows one the report that the other made for it.
#[test]
fn a_relay_cannot_pass_a_report_on() {
    let mut alice = responder(Some(ALICE), &policy(), 2);
    let stolen = Foreign::hello(&mut alice, &BOB.target(), None).evidence;
    assert!(BOB.verify(stolen[..].try_into().unwrap()));
    assert_eq!(show(&policy(), |_| stolen), rejected(Objection::BadReport));
}

#[test]
fn a_peer_with_no_report_is_never_more_than_the_stand_in() {
    assert_eq!(show(&policy(), |_| Vec::new()), rejected(Objection::NotAttested));
    assert_eq!(
        show(&policy().allow_insecure_native(), |_| Vec::new()),
        Ok(Identity::InsecureNative)
    );
}

#[test]
fn a_native_side_believes_no_report() {
    let mut native = responder(None, &policy().allow_insecure_native(), 3);
    let mut foreign = Foreign::hello(&mut native, &ALICE.target(), None);
    assert!(foreign.evidence.is_empty());
    let evidence = report(ALICE, BOB, &foreign.hash, "initiator");
    assert_eq!(foreign.prove(&mut native, &evidence), rejected(Objection::BadReport));
}

#[test]
fn ends_with_different_contexts_do_not_meet() {
    let mut pair = Pair::new(4);
    pair.0[1] = Session::respond_on(Arc::new(Processor::new(Some(BOB), 5)), &policy(), b"another");
    pair.exchange(|_, _| {});
    assert_eq!(pair.faults(), [Some(Fault::Forged), Some(Fault::RejectedByPeer)]);
}

#[test]
fn another_instance_of_the_peer_cannot_reset_a_channel() {
    let (Pair([_, mut bob]), Pair([mut twin, _])) = (Pair::open(6), Pair::open(7));
    twin.reset().unwrap();
    assert_eq!(bob.open(b"", &mut twin.take_outgoing().unwrap()), Err(Fault::Forged.into()));
}

#[test]
fn a_reset_cannot_be_reflected_or_replayed() {
    let mut pair = Pair::open(8);
    let Pair([mut same_alice, _]) = Pair::open(8);
    pair.0[0].reset().unwrap();
    let mut frames = Vec::new();
    pair.exchange(|_, frame| frames.push(frame.clone()));
    assert!(pair.0.iter().all(Session::is_open));

    assert_eq!(same_alice.open(b"", &mut frames[0].clone()), Err(Fault::Forged.into()));
    assert_eq!(pair.0[1].open(b"", &mut frames[0]), Err(Fault::Forged.into()));
    assert_eq!(fault(&mut pair.0[1]), Some(Fault::Forged));
}

#[test]
fn a_reset_cannot_change_the_peer() {
    let mut bob = responder(Some(BOB), &policy(), 9);
    let (_, last) = Foreign::connect(&mut bob, [ALICE, BOB], None);
    let (carol, known) = (Image::new(0xca), bob.peer().copied());
    let mut reset = Foreign::hello(&mut bob, &carol.target(), Some(&last));
    let evidence = report(carol, BOB, &reset.hash, "initiator");
    assert_eq!(reset.prove(&mut bob, &evidence), rejected(Objection::UnknownEnclave));
    assert_eq!(bob.peer().copied(), known);
}

/// A responder chooses the secret, so it could give one channel's to another.
#[test]
fn the_secret_alone_does_not_allow_a_reset() {
    let mut bob = responder(Some(BOB), &policy(), 10);
    let (_, last) = Foreign::connect(&mut bob, [ALICE, BOB], None);
    let (_, mut hello) =
        Foreign::first_message(&ALICE.target(), Some(&Last { hash: vec![7; 32], ..last }));
    assert_eq!(bob.open(b"", &mut hello), Err(Fault::Forged.into()));
}

#[test]
fn a_long_hello_is_refused_before_it_is_copied() {
    let (_, mut hello) = Foreign::first_message(&ALICE.target(), None);
    hello.resize(1 << 20, 0);
    let mut bob = responder(Some(BOB), &policy(), 11);
    let largest = crate::wiping::largest_freed_by(|| {
        assert_eq!(bob.open(b"", &mut hello), Err(Fault::Forged.into()));
    });
    assert!(largest < 4096, "{largest}");
}
