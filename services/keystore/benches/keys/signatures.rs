//! Signatures of SHA-256 digests, by RSA with PKCS#1 v1.5 and by ECDSA.

use cryptoki_sys::{CKM_ECDSA, CKM_EDDSA, CKM_RSA_PKCS, CKO_PRIVATE_KEY, CK_MECHANISM};
use fastsgx_keystore_crypto::PrivateKey;
use fastsgx_keystore_protocol::{Signing, Source};
use test_support::keystore::installed::Need;
use test_support::keystore::{Backend, Key};

use crate::libcrypto::{Libcrypto, LIBCRYPTO};
use crate::module::mechanism;
use crate::timing::{Bench, Digest, Operation};

pub const NEEDS: &[Need] = &[LIBCRYPTO];

/// Each key, and the signatures of a turn. A quick run takes only the first two.
const KEYS: [(Key, u64); 5] =
    [(Key::RSA, 6), (Key::P256, 100), (Key::P384, 6), (Key::Rsa(3072), 3), (Key::Rsa(4096), 2)];

/// What precedes a SHA-256 digest in a PKCS#1 v1.5 signature (RFC 8017, 9.2).
const DIGEST_INFO: &[u8] =
    b"\x30\x31\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00\x04\x20";

/// Returns the mechanism for this kind of key, and what it takes.
pub fn to_sign(key: Key, digest: &Digest) -> (CK_MECHANISM, Vec<u8>) {
    match key {
        Key::Rsa(_) => (mechanism(CKM_RSA_PKCS, &()), [DIGEST_INFO, digest].concat()),
        Key::P256 | Key::P384 => (mechanism(CKM_ECDSA, &()), digest.into()),
        Key::Ed25519 => (mechanism(CKM_EDDSA, &()), digest.into()),
    }
}

pub fn run(backend: &Backend, is_quick: bool) {
    let keys = if is_quick { &KEYS[..2] } else { &KEYS };
    let bench = Bench::new(backend, &Vec::from_iter(keys.iter().map(|it| it.0)), is_quick);
    for &(key, each_turn) in keys {
        let token = &bench.token;
        token.openssl(&format!("pkcs8 -topk8 -nocrypt -in {key}.key -outform DER -out key.der"));
        let pkcs8 = token.take("key.der");
        let openssl = &Libcrypto::load(key, &pkcs8);
        let direct = PrivateKey::new(Source::Pkcs8(&pkcs8)).unwrap();
        let how = if matches!(key, Key::Rsa(_)) { Signing::Pkcs1(None) } else { Signing::Ecdsa };

        let mut signers = Vec::<(&str, Operation)>::new();
        for (name, module) in &bench.modules {
            let handle = module.find(key, CKO_PRIVATE_KEY);
            let sign = move |digest: &Digest| {
                let (how, data) = to_sign(key, digest);
                module.sign(how, handle, &data)
            };
            signers.push((name, Box::new(sign)));
        }
        let directly =
            |digest: &Digest| direct.sign(how, &to_sign(key, digest).1).unwrap().to_vec();
        signers.push(("OpenSSL", Box::new(|digest| openssl.sign(digest))));
        signers.push(("its library, called directly", Box::new(directly)));
        let judge = |digest: &Digest, signature: &[u8]| openssl.verifies(digest, signature);
        bench.compare(&format!("Signatures with {key}"), each_turn, signers, &judge);
    }
}
