//! Hostile quotes, certificates and collateral, for a verifier.

use std::sync::LazyLock;
use std::time::SystemTime;

use fastsgx_attest::{
    ra_tls, Collateral, DevelopmentAuthority, Evidence, Policy, Refusal, Verified, Verifier,
};
use rcgen::{CertificateParams, CustomExtension, KeyPair, PublicKeyData};

/// The parts of a genuine certificate, so that an input can reach each parser by changing one.
struct Genuine {
    key: KeyPair,
    evidence: Evidence,
    verified: Verified,
}

static GENUINE: LazyLock<Genuine> = LazyLock::new(|| {
    let (key, authority) = (
        KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
        DevelopmentAuthority::insecure().unwrap(),
    );
    let mut report = [0; 432];
    report[48] = 5;
    report[320..384].copy_from_slice(&ra_tls::report_data(&key.subject_public_key_info()));
    let evidence = Evidence {
        quote: authority.quote(&report).unwrap(),
        collateral: authority.collateral().ok(),
    };
    Genuine { verified: verifier().verify(&evidence, SystemTime::now()).unwrap(), key, evidence }
});

fn verifier() -> Verifier {
    Verifier::new(Policy::new().any_enclave().allow_debug()).allow_insecure_development()
}

/// Each four bytes of `edits` set, insert or remove one byte of `bytes`, or cut them.
fn edit(bytes: &mut Vec<u8>, edits: &[u8]) {
    for &[operation, low, high, byte] in edits.as_chunks().0 {
        // Most of what we parse ourselves is at the two ends.
        let at = usize::from(u16::from_le_bytes([low, high])) >> (operation >> 4);
        let at = at % (bytes.len() + 1);
        let at = if operation & 8 == 0 { at } else { bytes.len() - at };
        match operation & 7 {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, byte),
            _ if at == bytes.len() => {}
            2 => _ = bytes.remove(at),
            _ => bytes[at] = byte,
        }
    }
}

/// The first byte chooses what the others change. It returns the verifier's refusal, and panics if that
/// accepts anything but what the genuine evidence shows.
pub fn run(input: &[u8]) -> Option<Refusal> {
    let (part, edits) = input.split_first().map_or((0, input), |(part, edits)| (part % 5, edits));
    let Genuine { key, evidence, verified } = &*GENUINE;
    let mut evidence = evidence.clone();
    match part {
        0 => edit(&mut evidence.quote, edits),
        1 => {
            let mut json = evidence.collateral.take()?.to_json().into_bytes();
            edit(&mut json, edits);
            evidence.collateral = Collateral::from_json(&String::from_utf8_lossy(&json)).ok();
        }
        _ => {}
    }
    let mut params = CertificateParams::default();
    for (index, (id, mut content)) in
        (2..).zip(ra_tls::extensions(&key.subject_public_key_info(), &evidence))
    {
        edit(&mut content, if index == part { edits } else { &[] });
        params.custom_extensions.push(CustomExtension::from_oid_content(id, content));
    }
    let mut der = params.self_signed(key).unwrap().der().to_vec();
    edit(&mut der, if part == 4 { edits } else { &[] });
    let outcome = verifier().verify_certificate(&der, SystemTime::now());
    outcome.map(|accepted| assert_eq!(&accepted, verified)).err()
}
