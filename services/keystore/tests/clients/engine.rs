//! OpenSSL's commands, with their keys behind libp11's engine.

use test_support::keystore::installed::{ENGINE, OPENSSL};
use test_support::keystore::{assert_fails, Backend, Key, Token, PIN};

use crate::checks::{key_of_request, key_of_self_signed, public_key};
use crate::signatures::{pss, verify, write_digest, MESSAGE};
use crate::{On, Tests, BOTH};

const WITH_ENGINE: &str = "-engine pkcs11 -keyform engine";

pub fn list(tests: &mut Tests) {
    tests.add("engine::signs", BOTH, &[ENGINE], signs);
    tests.add("engine::decrypts", BOTH, &[ENGINE], decrypts);
    tests.add("engine::requests_certificates", BOTH, &[ENGINE], requests_certificates);
    // With SoftHSM 2.6, OpenSSL crashes as it exits after that.
    tests.add("engine::wrong_pin", &[On::Native], &[ENGINE], wrong_pin);
}

fn dgst(uri: &str) -> String {
    format!("dgst {WITH_ENGINE} -SHA256 -sign {uri} -out signature message")
}

fn signs(backend: &Backend) {
    let token = Token::with(backend, &Key::BOTH);
    write_digest(&token, "SHA256");
    let pkeyutl = |key: Key, options: &str| {
        let files = format!("-inkey {} -in digest -out signature", key.uri());
        token.openssl(&format!(
            "pkeyutl -sign {WITH_ENGINE} {files} -pkeyopt digest:SHA256 {options}"
        ))
    };
    for key in Key::BOTH {
        token.openssl(&dgst(&key.uri()));
        verify(&token, key, "SHA256", "");
        pkeyutl(key, "");
        verify(&token, key, "SHA256", "");
    }
    // The second mask's hash is not the message's.
    for options in [pss("SHA256", 32), pss("SHA1", 20)] {
        pkeyutl(Key::RSA, &options.replace("-sigopt", "-pkeyopt"));
        verify(&token, Key::RSA, "SHA256", &options);
    }
}

fn wrong_pin(backend: &Backend) {
    let token = Token::with(backend, &[Key::P256]);
    token.write("message", MESSAGE);
    let wrong = dgst(&Key::P256.uri().replace(PIN, "not-the-pin"));
    assert_fails(&mut token.command(OPENSSL, &wrong), "PIN incorrect");
}

fn decrypts(backend: &Backend) {
    let (token, key) = (Token::with(backend, &[Key::RSA]), Key::RSA);
    token.write("message", MESSAGE);
    for padding in [
        "pkcs1",
        "oaep",
        "oaep -pkeyopt rsa_oaep_md:SHA256",
        "oaep -pkeyopt rsa_oaep_md:SHA512 -pkeyopt rsa_mgf1_md:SHA256",
    ] {
        let padding = format!("-pkeyopt rsa_padding_mode:{padding}");
        let public = format!("-pubin -inkey {key}.pub");
        token.openssl(&format!("pkeyutl -encrypt {public} {padding} -in message -out secret"));
        let private = format!("{WITH_ENGINE} -inkey {}", key.uri());
        let plain = token.openssl(&format!("pkeyutl -decrypt {private} {padding} -in secret"));
        assert_eq!(plain, MESSAGE, "{padding}");
    }
}

fn requests_certificates(backend: &Backend) {
    let token = Token::with(backend, &Key::BOTH);
    for key in Key::BOTH {
        let request = format!("req -new {WITH_ENGINE} -key {} -subj /CN=example", key.uri());
        token.openssl(&format!("{request} -out request"));
        assert_eq!(key_of_request(&token), public_key(&token, key));
        token.openssl(&format!("{request} -x509 -out own.crt"));
        assert_eq!(key_of_self_signed(&token, "own.crt"), public_key(&token, key));
    }
}
