//! Certificates in the interoperable RA-TLS format.

use std::time::SystemTime;

use fastsgx_attest::{ra_tls, DevelopmentAuthority, Policy, Refusal, Verified, Verifier};
use rcgen::{CertificateParams, CustomExtension, KeyPair, PublicKeyData};
use ring::digest::{digest, SHA256, SHA384};
use test_support::assert_matches;

use crate::development::evidence;
use crate::real::{july, lenient, SAMPLE};

fn certificate(key: &KeyPair, extensions: Vec<(&[u64], Vec<u8>)>) -> Vec<u8> {
    let mut params = CertificateParams::default();
    params
        .custom_extensions
        .extend(extensions.into_iter().map(|(id, it)| CustomExtension::from_oid_content(id, it)));
    params.self_signed(key).unwrap().der().to_vec()
}

fn verify(der: &[u8]) -> Result<Verified, Refusal> {
    let verifier =
        Verifier::new(Policy::new().allow_insecure_native()).allow_insecure_development();
    verifier.verify_certificate(der, SystemTime::now())
}

fn native_evidence(data: &[u8]) -> fastsgx_attest::Evidence {
    let mut report = [0; 432];
    report[320..][..data.len()].copy_from_slice(data);
    evidence(&DevelopmentAuthority::insecure().unwrap(), &report)
}

#[test]
fn a_quote_binds_one_key() {
    let [key, other] = [(); 2].map(|()| KeyPair::generate().unwrap());
    let public = key.subject_public_key_info();
    let evidence = native_evidence(&ra_tls::report_data(&public));
    assert!(verify(&certificate(&key, ra_tls::extensions(&public, &evidence))).is_ok());

    // A thief can keep the claims, or write new ones for its own key.
    for claimed in [public, other.subject_public_key_info()] {
        let stolen = certificate(&other, ra_tls::extensions(&claimed, &evidence));
        assert_eq!(verify(&stolen), Err(Refusal::UnboundKey));
    }
    assert_eq!(verify(&certificate(&key, vec![])), Err(Refusal::NoQuote));
    assert_matches!(verify(b"junk"), Err(Refusal::Malformed { .. }));
}

/// The bytes are written out from the format's specification.
#[test]
fn another_hash_and_a_nonce_are_understood() {
    let key = KeyPair::generate().unwrap();
    let public = key.subject_public_key_info();
    let hash = digest(&SHA384, &public);
    let claims =
        [b"\xa2\x65nonce\x41\x07\x6bpubkey-hash\x58\x34\x82\x07\x58\x30", hash.as_ref()].concat();
    let evidence = native_evidence(digest(&SHA256, &claims).as_ref());
    let len = (evidence.quote.len() as u16).to_be_bytes();
    let mut extensions = ra_tls::extensions(&public, &evidence);
    extensions[0] = (
        &[2, 23, 133, 5, 4, 9],
        [&b"\xd9\xea\x60\x82\x59"[..], &len, &evidence.quote, &[0x58, claims.len() as u8], &claims]
            .concat(),
    );
    assert!(verify(&certificate(&key, extensions)).is_ok());
}

#[test]
fn real_collateral_survives_the_certificate() {
    let key = KeyPair::generate().unwrap();
    let der = certificate(&key, ra_tls::extensions(&key.subject_public_key_info(), &SAMPLE));
    let checks = lenient().examine_certificate(&der, july(1)).unwrap().checks;
    let refusals = Vec::from_iter(checks.into_iter().filter_map(|(_, result)| result.err()));
    assert_eq!(refusals, [Refusal::UnboundKey]);
}
