//! Reports with an enclave's own data.

use fastsgx_common::internal::Reports;
use fastsgx_trusted::report::{self, ReportError};
use fastsgx_trusted::Identity;
use hostile_harness::processor::Image;
use test_support::{config, Signing};

use crate::model::{Model, IMAGE};
use crate::stage::*;

const DATA: [u8; 64] = *b"sixty-four bytes of the enclave's own, all of which must arrive.";

/// What a handshake puts in its report, as `docs/channels.md` says.
fn handshake_data(role: &str) -> [u8; 64] {
    let data = [&[7; 32], format!("FastSGX channel 1 {role}\0\0\0\0\0").as_bytes()].concat();
    data.try_into().unwrap()
}

#[test]
fn a_report_gives_its_target_alone_the_identity_and_the_data() {
    let [maker, verifier, other] = [1, 2, 3].map(|build| Model::new(Image::new(build)).worker());
    let made = report::create(&maker, &report::own_target(&verifier).unwrap(), &DATA).unwrap();
    assert_eq!(report::verify(&verifier, &made), Ok((report::own_identity(&maker).unwrap(), DATA)));
    assert_eq!(report::verify(&other, &made), Err(ReportError::NotAuthentic));
    for at in [48, 64, 128, 256, 258, 320, 383, 431] {
        let mut changed = made;
        changed[at] ^= 2;
        assert_eq!(report::verify(&verifier, &changed), Err(ReportError::NotAuthentic));
    }
}

#[test]
fn a_report_of_a_handshake_is_neither_made_nor_accepted() {
    let worker = Model::new(IMAGE).worker();
    for data in ["initiator", "responder"].map(handshake_data) {
        assert_eq!(report::create(&worker, &IMAGE.target(), &data), Err(ReportError::Reserved));
        let genuine = IMAGE.create(&IMAGE.target(), &data).unwrap();
        assert_eq!(report::verify(&worker, &genuine), Err(ReportError::Reserved));
    }
}

#[test]
fn an_enclave_with_unusual_attributes_is_refused() {
    let worker = Model::new(IMAGE).worker();
    for attributes in [0x01, 0x04, 0x15, 0x25] {
        let made = Image { attributes, ..IMAGE }.create(&IMAGE.target(), &DATA).unwrap();
        assert_eq!(report::verify(&worker, &made), Err(ReportError::BadAttributes));
    }
}

#[test]
fn a_native_report_passes_only_natively_and_as_insecure() {
    let ((_runtime, native), enclave) =
        (config().initialize([]).unwrap(), Model::new(IMAGE).worker());
    let made = report::create(&native, &IMAGE.target(), &DATA).unwrap();
    assert_eq!(report::verify(&native, &made), Ok((Identity::InsecureNative, DATA)));
    assert_eq!(report::verify(&enclave, &made), Err(ReportError::InsecureNative));
    let made = report::create(&enclave, &report::own_target(&native).unwrap(), &DATA).unwrap();
    assert_eq!(report::verify(&native, &made), Err(ReportError::NeedsEnclave));
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn signed_enclaves_verify_each_other_and_no_native_one() {
    let theirs =
        Signing { key: "theirs", product: 9, heap: 9 << 20, is_debug: true, ..USUAL }.sign();
    let [mut maker, mut verifier, mut native] =
        [theirs.enclave.clone(), USUAL.sign().enclave, native()].map(Stage::new);
    let target = verifier.run(PUPPET.own_target()).unwrap();
    let mut made = maker.run(PUPPET.create(&target, &DATA)).unwrap();
    let (identity, data) = verifier.run(PUPPET.verify(&made)).unwrap();
    theirs.assert_is(&identity);
    assert_eq!(data, DATA);

    assert_eq!(maker.run(PUPPET.verify(&made)), Err("NotAuthentic".into()));
    made[383] ^= 1;
    assert_eq!(verifier.run(PUPPET.verify(&made)), Err("NotAuthentic".into()));
    let made = native.run(PUPPET.create(&target, &DATA)).unwrap();
    assert_eq!(verifier.run(PUPPET.verify(&made)), Err("InsecureNative".into()));
    // The host may name any target.
    let made = maker.run(PUPPET.create(&[0xff; 512], &DATA)).unwrap();
    assert_eq!(verifier.run(PUPPET.verify(&made)), Err("NotAuthentic".into()));
}
