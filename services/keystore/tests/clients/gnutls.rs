//! GnuTLS's p11tool and certtool.

use std::fs;

use test_support::assert_mentions;
use test_support::keystore::installed::{Need, P11TOOL};
use test_support::keystore::{assert_fails, Backend, Key, Process, Token, TOKEN_URI};

use crate::checks::{assert_generated, assert_kind, key_of_self_signed, public_key};
use crate::signatures::assert_signs;
use crate::{Tests, ALL};

const CERTTOOL: Need = Need::Program("certtool");

pub fn list(tests: &mut Tests) {
    tests.add("gnutls::generates_keys", ALL, &[P11TOOL, CERTTOOL], generates_keys);
    tests.add("gnutls::writes_keys", ALL, &[P11TOOL, CERTTOOL], writes_keys);
    tests.add("gnutls::writes_certificates", ALL, &[P11TOOL], writes_certificates);
}

fn uri(label: impl std::fmt::Display, class: &str) -> String {
    format!("{TOKEN_URI};object={label};type={class}")
}

/// Checks that GnuTLS exports the key of `LABEL.pub`, and signs with its private half.
fn assert_usable(token: &Token, key: Key) {
    let private = uri(key, "private");
    // Without a file to write to, it pauses for three seconds.
    token.p11tool(&format!("--login --export-pubkey --outfile exported {private}"));
    let exported = String::from_utf8(token.take("exported")).unwrap();
    assert_eq!(exported, public_key(token, key));

    // Its default is SHA-256, which Ed25519 does not take.
    let hash = if key == Key::Ed25519 { "--hash SHA512" } else { "" };
    let test = format!("--batch --login --test-sign {hash} {TOKEN_URI};object={key}");
    let report = Process::start(&mut token.gnutls_command(P11TOOL, &test)).succeed().errors();
    assert_mentions(report, &["private key parameters... ok", "public key in the token... ok"]);

    token.write("template", "cn = example\nexpiration_days = 1\nca\ncert_signing_key\n");
    let files = format!("--load-privkey {private} --template template --outfile own.crt");
    Process::run(&mut token.gnutls_command(CERTTOOL, &format!("--generate-self-signed {files}")));
    assert_eq!(key_of_self_signed(token, "own.crt"), exported);
}

/// GnuTLS 3.7 cannot generate an Ed25519 key in SoftHSM.
fn generates_keys(backend: &Backend) {
    let token = Token::with(backend, &[]);
    for (key, kind) in [
        (Key::RSA, "rsa --bits 2048"),
        (Key::P256, "ecdsa --curve secp256r1"),
        (Key::P384, "ecdsa --curve secp384r1"),
    ] {
        let names = format!("--label {key} --id {} --outfile {key}.pub", key.id());
        token.p11tool(&format!("--login --generate-privkey {kind} {names} {TOKEN_URI}"));
        assert_kind(&token, key);
        assert_usable(&token, key);
    }
    assert_generated(&token, 3);
}

fn writes_keys(backend: &Backend) {
    let token = Token::with(backend, &[]);
    for key in Key::ALL {
        key.make_files(&token);
        key.write_with_p11tool(&token);
        assert_signs(&token, key);
        assert_usable(&token, key);
    }
}

fn writes_certificates(backend: &Backend) {
    let token = Token::with(backend, &[]);
    let write = |key: Key, options: &str| {
        key.make_files(&token);
        format!("--write --load-certificate {key}.crt --label {key} {options} {TOKEN_URI}")
    };
    let (plain, trusted) = (Key::P256, Key::P384);
    token.p11tool(&write(plain, "--login"));
    let as_user = write(trusted, "--batch --login --mark-trusted");
    assert_fails(&mut token.gnutls_command(P11TOOL, &as_user), "error in attribute");
    token.p11tool(&write(trusted, "--so-login --mark-trusted --mark-ca"));

    let listing = token.p11tool(&format!("--list-all-trusted {TOKEN_URI}"));
    assert_eq!(listing.matches("Label: ").count(), 1, "{listing}");
    assert_mentions(listing, &["Label: p-384", "CKA_CERTIFICATE_CATEGORY=CA", "CKA_TRUSTED"]);
    for key in [plain, trusted] {
        let written = fs::read_to_string(token.path(&format!("{key}.crt"))).unwrap();
        let exported = token.p11tool(&format!("--export {}", uri(key, "cert")));
        assert_eq!(exported.trim(), written.trim());
    }

    token.p11tool(&format!("--login --delete {}", uri(plain, "cert")));
    let left = token.tool("--list-objects --type cert");
    assert!(left.contains("p-384") && !left.contains("p-256"), "{left}");
}
