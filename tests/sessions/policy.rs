//! Whom each rule accepts, on either side of a handshake.

use fastsgx_trusted::channel::Policy;
use fastsgx_trusted::{Fault, Identity, Objection, Objection::*};
use hostile_harness::processor::Image;

use crate::pair::{initiator, responder, Pair};

const JUDGE: Image = Image { mr_signer: 9, ..Image::new(2) };
const PEER: Image = Image { mr_signer: 3, product: 0x102, version: 0x304, ..Image::new(1) };
const SIBLING: Image = Image { mr_signer: JUDGE.mr_signer, ..PEER };
const DEBUG_PEER: Image = Image { is_debug: true, ..PEER };

/// What `JUDGE` makes of `peer`. It must be the same in both roles, and the peer must be told.
fn judge(policy: &Policy, peer: Option<Image>) -> Result<Identity, Objection> {
    let lenient = Policy::new().enclave([2; 32]).allow_insecure_native();
    let pairs = [
        Pair([initiator(Some(JUDGE), policy, 1), responder(peer, &lenient, 1)]),
        Pair([initiator(peer, &lenient, 2), responder(Some(JUDGE), policy, 2)]),
    ];
    let verdicts = Vec::from_iter(pairs.into_iter().enumerate().map(|(side, mut pair)| {
        pair.exchange(|_, _| {});
        let faults = pair.faults();
        let Some(Fault::PeerNotAccepted(objection)) = faults[side] else {
            assert_eq!(faults, [None, None]);
            return Ok(*pair.0[side].peer().unwrap());
        };
        assert_eq!(faults[1 - side], Some(Fault::RefusedByPeer(objection)));
        assert_eq!(pair.0.each_ref().map(|session| session.peer()), [None, None]);
        Err(objection)
    }));
    assert_eq!(verdicts[0], verdicts[1]);
    verdicts[0]
}

#[test]
fn each_rule_accepts_only_what_it_names() {
    let new = Policy::new;
    let cases = [
        (new(), PEER, Err(UnknownEnclave)),
        (new().allow_debug().allow_insecure_native(), DEBUG_PEER, Err(UnknownEnclave)),
        (new().enclave([1; 32]), PEER, Ok(())),
        (new().enclave([3; 32]), PEER, Err(UnknownEnclave)),
        (new().enclave([1; 32]), DEBUG_PEER, Err(DebugEnclave)),
        (new().enclave([1; 32]).allow_debug(), DEBUG_PEER, Ok(())),
        (new().signer([3; 32], 0x102, 0x304), PEER, Ok(())),
        (new().signer([3; 32], 0x102, 0), PEER, Ok(())),
        (new().signer([3; 32], 0x102, 0x305), PEER, Err(OldVersion)),
        (new().signer([3; 32], 0x201, 0), PEER, Err(UnknownEnclave)),
        (new().signer([1; 32], 0x102, 0), PEER, Err(UnknownEnclave)),
        (new().signer([3; 32], 0x102, 0), DEBUG_PEER, Err(DebugEnclave)),
        (new().signer([3; 32], 0x102, 0x305).enclave([1; 32]), PEER, Ok(())),
        (new().signer([3; 32], 7, 0).signer([4; 32], 0x102, 0), PEER, Err(UnknownEnclave)),
        (new().own_signer(0x102, 0), PEER, Err(UnknownEnclave)),
        (new().own_signer(0x102, 0x304), SIBLING, Ok(())),
        (new().own_signer(0x102, 0x305), SIBLING, Err(OldVersion)),
    ];
    for (policy, peer, expected) in cases {
        assert_eq!(judge(&policy, Some(peer)).map(drop), expected, "{policy:?} and {peer:?}");
    }
}

#[test]
fn no_rule_accepts_an_enclave_with_unsafe_attributes() {
    let [init, mode64bit, provision_key, launch_key, kss] = [0x01, 0x04, 0x10, 0x20, 0x80];
    let usual = init | mode64bit;
    let policy = Policy::new().enclave([1; 32]).any_enclave().allow_debug().allow_insecure_native();
    let verdict = |attributes| judge(&policy, Some(Image { attributes, ..PEER })).map(drop);
    for attributes in [init, mode64bit, usual | provision_key, usual | launch_key] {
        assert_eq!(verdict(attributes), Err(BadAttributes), "{attributes:#x}");
    }
    assert_eq!([verdict(usual), verdict(usual | kss)], [Ok(()); 2]);
}

#[test]
fn the_identity_is_the_reports_and_survives_as_bytes() {
    let identity = judge(&Policy::new().enclave([1; 32]).allow_debug(), Some(DEBUG_PEER)).unwrap();
    let Identity::Sgx(peer) = identity else { panic!("{identity:?}") };
    assert_eq!((peer.mr_enclave, peer.mr_signer), ([1; 32], [3; 32]));
    assert_eq!((peer.product, peer.version, peer.is_debug), (0x102, 0x304, true));

    assert_eq!(identity.to_bytes()[64..], [2, 1, 4, 3, 2, 0, 0, 0]);
    assert_eq!(Identity::from_bytes(&identity.to_bytes()), Some(identity));
    assert_eq!(Identity::from_bytes(&[0; 72]), Some(Identity::InsecureNative));
    assert_eq!(Identity::from_bytes(&[3; 72]), None);
}

#[test]
fn a_native_peer_passes_no_rule_but_its_own() {
    let all_zeros = Policy::new().enclave([0; 32]).signer([0; 32], 0, 0).allow_debug();
    assert_eq!(judge(&all_zeros, None), Err(NotAttested));
    assert_eq!(judge(&Policy::new().allow_insecure_native(), None), Ok(Identity::InsecureNative));
}
