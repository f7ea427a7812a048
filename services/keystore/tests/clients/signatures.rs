//! Every kind of signature, made through pkcs11-tool and verified by OpenSSL.

use test_support::keystore::installed::{OPENSSL, P11TOOL};
use test_support::keystore::{assert_fails, Backend, Key, Token};

use crate::{On, Tests, ALL, BOTH};

/// Each hash, as OpenSSL and a mechanism's name have it, and its length.
const HASHES: [(&str, usize); 5] =
    [("SHA1", 20), ("SHA224", 28), ("SHA256", 32), ("SHA384", 48), ("SHA512", 64)];

pub const MESSAGE: &str = "A message to sign.\n";

pub fn list(tests: &mut Tests) {
    tests.add("signatures::longer_rsa_keys", BOTH, &[], longer_rsa_keys);
    tests.add("signatures::rsa_pkcs1", BOTH, &[], rsa_pkcs1);
    tests.add("signatures::rsa_pss", BOTH, &[], rsa_pss);
    tests.add("signatures::ecdsa_of_a_digest", BOTH, &[], ecdsa_of_a_digest);
    // SoftHSM 2.6 lacks these mechanisms.
    tests.add("signatures::ecdsa_of_a_message", &[On::Native], &[], ecdsa_of_a_message);
    tests.add("signatures::eddsa", ALL, &[P11TOOL], eddsa);
    tests.add("signatures::in_parts", BOTH, &[], in_parts);
}

/// Signs the file `input` into the file `signature`.
#[track_caller]
fn sign(token: &Token, key: Key, input: &str, mechanism: &str) {
    let files = format!("-i {input} -o signature --signature-format openssl");
    token.user(&format!("--sign --id {} {files} -m {mechanism}", key.id()));
}

/// Has OpenSSL verify the file `signature` of the file `message`, and removes the first.
#[track_caller]
pub fn verify(token: &Token, key: Key, hash: &str, options: &str) {
    let check = format!("dgst -{hash} {options} -verify {key}.pub -signature signature message");
    assert_eq!(token.openssl(&check), "Verified OK\n");
    token.take("signature");
}

/// The hash that goes with a key. Ed25519 takes the message itself.
pub fn usual_hash(key: Key) -> &'static str {
    match key {
        Key::P384 => "SHA384",
        _ => "SHA256",
    }
}

/// The options of `openssl pkeyutl` for the usual signature of the file `message`.
pub fn usual_input(key: Key) -> String {
    match key {
        Key::Ed25519 => "-rawin -in message".into(),
        _ => format!("-rawin -in message -digest {}", usual_hash(key)),
    }
}

/// Does as [`verify`] for the most usual signature of the key's kind.
#[track_caller]
pub fn verify_usual(token: &Token, key: Key) {
    let files = format!("-pubin -inkey {key}.pub -sigfile signature");
    let said = token.openssl(&format!("pkeyutl -verify {files} {}", usual_input(key)));
    assert_eq!(said, "Signature Verified Successfully\n");
    token.take("signature");
}

/// OpenSSL's options for exactly these PSS parameters.
pub fn pss(mask_hash: &str, salt_bytes: usize) -> String {
    let salt = format!("-sigopt rsa_pss_saltlen:{salt_bytes}");
    format!("-sigopt rsa_padding_mode:pss -sigopt rsa_mgf1_md:{mask_hash} {salt}")
}

/// Writes the files `message` and `digest`.
pub fn write_digest(token: &Token, hash: &str) {
    token.write("message", MESSAGE);
    token.openssl(&format!("dgst -{hash} -binary -out digest message"));
}

/// Checks that the key signs, in the most usual way for its kind.
#[track_caller]
pub fn assert_signs(token: &Token, key: Key) {
    write_digest(token, usual_hash(key));
    match key {
        Key::Rsa(_) => sign(token, key, "message", "SHA256-RSA-PKCS"),
        Key::P256 | Key::P384 => sign(token, key, "digest", "ECDSA"),
        Key::Ed25519 => sign(token, key, "message", "EDDSA"),
    }
    verify_usual(token, key);
}

fn rsa_pkcs1(backend: &Backend) {
    let (token, key) = (Token::with(backend, &[Key::RSA]), Key::RSA);
    token.write("message", MESSAGE);
    for (hash, _) in HASHES {
        sign(&token, key, "message", &format!("{hash}-RSA-PKCS"));
        verify(&token, key, hash, "");
    }

    // OpenSSL's own signature gives the input of the mechanisms that neither hash nor pad.
    token.openssl(&format!("dgst -SHA256 -sign {key}.key -out theirs message"));
    for (padding, mechanism) in [("pkcs1", "RSA-PKCS"), ("none", "RSA-X-509")] {
        token.openssl(&format!(
            "pkeyutl -verifyrecover -inkey {key}.key -pkeyopt rsa_padding_mode:{padding}
             -in theirs -out encoded"
        ));
        sign(&token, key, "encoded", mechanism);
        verify(&token, key, "SHA256", "");
    }
}

fn rsa_pss(backend: &Backend) {
    let (token, key) = (Token::with(backend, &[Key::RSA]), Key::RSA);
    for (hash, length) in HASHES {
        write_digest(&token, hash);
        sign(&token, key, "message", &format!("{hash}-RSA-PKCS-PSS"));
        verify(&token, key, hash, &pss(hash, length));
        let named = hash.replace("SHA1", "SHA-1");
        sign(&token, key, "digest", &format!("RSA-PKCS-PSS --hash-algorithm {named}"));
        verify(&token, key, hash, &pss(hash, length));
    }
    // No salt, and the longest that fits.
    for salt in [0, 256 - 32 - 2] {
        sign(&token, key, "message", &format!("SHA256-RSA-PKCS-PSS --salt-len {salt}"));
        verify(&token, key, "SHA256", &pss("SHA256", salt));
    }
}

fn longer_rsa_keys(backend: &Backend) {
    let keys = [Key::Rsa(3072), Key::Rsa(4096)];
    let token = Token::with(backend, &keys);
    for key in keys {
        assert_signs(&token, key);
        sign(&token, key, "message", "SHA512-RSA-PKCS-PSS");
        verify(&token, key, "SHA512", &pss("SHA512", 64));
    }
}

/// Digests that are shorter and longer than the curve's order, too.
fn ecdsa_of_a_digest(backend: &Backend) {
    let token = Token::with(backend, &Key::NIST);
    for (hash, _) in HASHES {
        write_digest(&token, hash);
        for key in Key::NIST {
            sign(&token, key, "digest", "ECDSA");
            verify(&token, key, hash, "");
        }
    }
}

fn ecdsa_of_a_message(backend: &Backend) {
    let token = Token::with(backend, &[Key::P256]);
    for message in [MESSAGE.into(), MESSAGE.repeat(500)] {
        token.write("message", message);
        for (hash, _) in HASHES {
            sign(&token, Key::P256, "message", &format!("ECDSA-{hash}"));
            verify(&token, Key::P256, hash, "");
        }
    }
}

/// The signature is deterministic, so it must be the same as OpenSSL's.
fn eddsa(backend: &Backend) {
    let (token, key) = (Token::with(backend, &[Key::Ed25519]), Key::Ed25519);
    for message in ["x".into(), MESSAGE.repeat(50)] {
        token.write("message", message);
        sign(&token, key, "message", "EDDSA");
        token.openssl(&format!("pkeyutl -sign -inkey {key}.key {} -out theirs", usual_input(key)));
        assert_eq!(token.take("signature"), token.take("theirs"));
    }
}

/// pkcs11-tool gives a long file to `C_SignUpdate` and `C_VerifyUpdate`, a kilobyte at a time.
fn in_parts(backend: &Backend) {
    let (token, key) = (Token::with(backend, &[Key::RSA]), Key::RSA);
    token.write("other", MESSAGE.repeat(5001));
    token.write("message", MESSAGE.repeat(5000));
    for (mechanism, options) in
        [("SHA256-RSA-PKCS", String::new()), ("SHA256-RSA-PKCS-PSS", pss("SHA256", 32))]
    {
        sign(&token, key, "message", mechanism);
        for (file, verdict) in [("message", "Signature is valid"), ("other", "Invalid signature")] {
            let files = format!("-i {file} --signature-file signature");
            let said = token.user(&format!("--verify --id {} -m {mechanism} {files}", key.id()));
            assert!(said.contains(verdict), "{mechanism} of {file}: {said}");
        }
        let wrong = format!("dgst -SHA256 {options} -verify {key}.pub -signature signature other");
        assert_fails(&mut token.command(OPENSSL, &wrong), "Verification failure");
        verify(&token, key, "SHA256", &options);
    }
}
