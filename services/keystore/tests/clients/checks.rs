//! What plain OpenSSL, which knows nothing of the token, makes of the clients' results.

use std::fs;

use test_support::keystore::installed::OPENSSL;
use test_support::keystore::{Key, Process, Token};

use crate::signatures::MESSAGE;

/// The file `LABEL.pub`.
pub fn public_key(token: &Token, key: Key) -> String {
    fs::read_to_string(token.path(&format!("{key}.pub"))).unwrap()
}

/// Checks that the file `LABEL.pub` holds the kind of key that its name says.
#[track_caller]
pub fn assert_kind(token: &Token, key: Key) {
    let expected = match key {
        Key::Rsa(bits) => format!("Public-Key: ({bits} bit)\nModulus"),
        Key::P256 => "NIST CURVE: P-256".into(),
        Key::P384 => "NIST CURVE: P-384".into(),
        Key::Ed25519 => "ED25519 Public-Key".into(),
    };
    let text = token.openssl(&format!("pkey -pubin -in {key}.pub -noout -text"));
    assert!(text.contains(&expected), "{expected:?} is not in:\n{text}");
}

/// Checks the signature of the certificate request in the file `request`, which it removes, and
/// returns the public key.
#[track_caller]
pub fn key_of_request(token: &Token) -> String {
    // It exits with success whatever it finds.
    let mut check = token.command(OPENSSL, "req -in request -verify -noout -pubkey");
    let check = Process::start(&mut check).succeed();
    assert!(check.errors().contains("verify OK"), "{}", check.errors());
    token.take("request");
    check.output()
}

/// Checks that a certificate is signed by its own key, and returns that key.
#[track_caller]
pub fn key_of_self_signed(token: &Token, file: &str) -> String {
    let verdict = token.openssl(&format!("verify -check_ss_sig -no-CApath -CAfile {file} {file}"));
    assert_eq!(verdict, format!("{file}: OK\n"));
    token.openssl(&format!("x509 -in {file} -noout -pubkey"))
}

/// Makes another key of this kind, as `LABEL.peer.key`, with its public half in `LABEL.peer.der`.
pub fn make_peer_files(token: &Token, key: Key) {
    token.openssl(&format!("genpkey -algorithm {} -out {key}.peer.key", key.algorithm()));
    token.openssl(&format!("pkey -in {key}.peer.key -pubout -outform DER -out {key}.peer.der"));
}

/// The secret that the peer derives from `LABEL.pub`.
pub fn secret_of_peer(token: &Token, key: Key) -> Vec<u8> {
    token.openssl(&format!("pkeyutl -derive -inkey {key}.peer.key -peerkey {key}.pub -out theirs"));
    token.take("theirs")
}

/// Makes a peer, and returns the secret that it shares with the key.
pub fn make_peer(token: &Token, key: Key) -> Vec<u8> {
    make_peer_files(token, key);
    secret_of_peer(token, key)
}

/// Encrypts [`MESSAGE`] for the RSA key, into the file `PADDING.secret`.
pub fn encrypt(token: &Token, padding: &str) {
    token.write("message", MESSAGE);
    let options = format!("-pubin -inkey {}.pub -pkeyopt rsa_padding_mode:{padding}", Key::RSA);
    token.openssl(&format!("pkeyutl -encrypt {options} -in message -out {padding}.secret"));
}

/// Checks that the RSA key's file decrypts `PADDING.encrypted` to [`MESSAGE`].
#[track_caller]
pub fn assert_encrypted(token: &Token, padding: &str) {
    let options = format!("-inkey {}.key -pkeyopt rsa_padding_mode:{padding}", Key::RSA);
    let plain = token.openssl(&format!("pkeyutl -decrypt {options} -in {padding}.encrypted"));
    assert_eq!(plain, MESSAGE, "{padding}");
}
