//! OpenSSL's commands and nginx, with their keys behind pkcs11-provider.

use test_support::keystore::installed::{CURL, NGINX, OPENSSL, P11TOOL, PROVIDER};
use test_support::keystore::web::{KeysIn, Program};
use test_support::keystore::{assert_fails, Backend, Key, Token, TOKEN_URI};

use crate::checks::{
    assert_encrypted, assert_generated, assert_kind, encrypt, key_of_request, make_peer, public_key,
};
use crate::signatures::{
    assert_signs, pss, usual_input, verify, verify_usual, write_digest, MESSAGE,
};
use crate::{tls, Tests, ALL};

/// Without this, OpenSSL generates keys and uses public ones by itself.
const IN_TOKEN: &str = "-propquery ?provider=pkcs11";

pub fn list(tests: &mut Tests) {
    tests.add("provider::generates_keys", ALL, &[PROVIDER], generates_keys);
    tests.add("provider::uses_written_keys", ALL, &[PROVIDER, P11TOOL], uses_written_keys);
    tests.add("provider::nginx", ALL, &[PROVIDER, NGINX, CURL], nginx);
}

fn public_uri(key: Key) -> String {
    format!("{TOKEN_URI};object={key};type=public")
}

fn generates_keys(backend: &Backend) {
    let token = Token::with(backend, &[]);
    for key in Key::ALL {
        let id = String::from_iter(
            key.id()
                .as_bytes()
                .chunks(2)
                .map(|digits| format!("%{}", String::from_utf8_lossy(digits))),
        );
        let names = format!("-pkeyopt pkcs11_uri:{TOKEN_URI};object={key};id={id}");
        let algorithm = key.algorithm();
        token.provider(&format!("genpkey {IN_TOKEN} -algorithm {algorithm} {names} -out uri.pem"));
        token.provider(&format!("pkey -pubin -in {} -out {key}.pub", public_uri(key)));
        assert_kind(&token, key);
        assert_signs(&token, key);

        token.provider("req -new -key uri.pem -subj /CN=example -out request");
        assert_eq!(key_of_request(&token), public_key(&token, key));
        assert!(token.take("uri.pem").starts_with(b"-----BEGIN PKCS#11 PROVIDER URI-----"));
    }
    assert_generated(&token, Key::ALL.len());
    for key in Key::NIST {
        let secret = make_peer(&token, key);
        let peer = format!("-peerkey {key}.peer.der -peerform DER");
        token.provider(&format!("pkeyutl -derive -inkey {} {peer} -out secret", key.uri()));
        assert_eq!(token.take("secret"), secret, "{key}");
    }
}

fn uses_written_keys(backend: &Backend) {
    let token = Token::with(backend, &Key::ALL);
    for key in Key::ALL {
        signs_and_verifies(&token, key);
    }
    signs_with_rsa(&token);
    encrypts_and_decrypts(&token);
}

fn signs_and_verifies(token: &Token, key: Key) {
    let input = usual_input(key);
    token.write("message", MESSAGE);
    token.provider(&format!("pkeyutl -sign -inkey {} {input} -out signature", key.uri()));
    verify_usual(token, key);

    token.openssl(&format!("pkeyutl -sign -inkey {key}.key {input} -out theirs"));
    let public = format!("-pubin -inkey {}", public_uri(key));
    let check = format!("pkeyutl -verify {IN_TOKEN} {public} {input} -sigfile theirs");
    assert_eq!(token.provider(&check), "Signature Verified Successfully\n");
    token.write("message", "Another message.\n");
    assert_fails(&mut token.provider_command(OPENSSL, &check), "Signature Verification Failure");
}

/// The provider chooses one mechanism for a message and another for a digest.
fn signs_with_rsa(token: &Token) {
    let uri = Key::RSA.uri();
    write_digest(token, "SHA256");
    for options in [String::new(), pss("SHA256", 32)] {
        token.provider(&format!("dgst -SHA256 -sign {uri} {options} -out signature message"));
        verify(token, Key::RSA, "SHA256", &options);
        let all = format!("-pkeyopt digest:SHA256 {}", options.replace("-sigopt", "-pkeyopt"));
        token.provider(&format!("pkeyutl -sign -inkey {uri} {all} -in digest -out signature"));
        verify(token, Key::RSA, "SHA256", &options);
    }
}

/// SoftHSM 2.6 has OAEP only with SHA-1.
fn encrypts_and_decrypts(token: &Token) {
    for (padding, hashes) in
        [("pkcs1", ""), ("oaep", "-pkeyopt rsa_oaep_md:SHA1 -pkeyopt rsa_mgf1_md:SHA1")]
    {
        let options = format!("-pkeyopt rsa_padding_mode:{padding} {hashes}");
        encrypt(token, padding);
        let files = format!("-inkey {} -in {padding}.secret", Key::RSA.uri());
        assert_eq!(token.provider(&format!("pkeyutl -decrypt {files} {options}")), MESSAGE);

        let public = format!("-pubin -inkey {}", public_uri(Key::RSA));
        let files = format!("-in message -out {padding}.encrypted");
        token.provider(&format!("pkeyutl -encrypt {IN_TOKEN} {public} {options} {files}"));
        assert_encrypted(token, padding);
    }
}

/// The provider finalizes the module in each worker and initializes it again. By then a worker that
/// root has forked is another user, whom the key server does not admit.
fn nginx(backend: &Backend) {
    tls::serves_and_reloads(tls::start_with(backend, Program::Nginx, KeysIn::Provider));
}
