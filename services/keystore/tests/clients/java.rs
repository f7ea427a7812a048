//! Java's SunPKCS11, through keytool and the program `Client.java`. Java 17 has no Ed25519 in it.

use std::fs;

use test_support::keystore::installed::Need;
use test_support::keystore::{Backend, Key, Process, Token, PIN};

use crate::checks::{
    assert_encrypted, assert_generated, assert_kind, encrypt, key_of_request, key_of_self_signed,
    make_peer_files, public_key, secret_of_peer,
};
use crate::signatures::{pss, usual_input, verify, verify_usual, MESSAGE};
use crate::{Tests, ALL};

const JAVA: Need = Need::Program("java");
/// Only where it is can `java` run a source file.
const JAVAC: Need = Need::Program("javac");
const KEYTOOL: Need = Need::Program("keytool");

/// These shorten a short run, and keep the JVM's files out of `/tmp`.
const JVM_OPTIONS: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

const KEYS: [Key; 3] = Key::WITHOUT_ED25519;

pub fn list(tests: &mut Tests) {
    tests.add("java::generates_keys", ALL, &[KEYTOOL], generates_keys);
    tests.add("java::imports_and_uses_keys", ALL, &[KEYTOOL, JAVA, JAVAC], imports_and_uses_keys);
}

fn configured(backend: &Backend) -> Token {
    let token = Token::with(backend, &[]);
    let text = format!(
        "name = test\nlibrary = {:?}\nslotListIndex = 0
         attributes(generate, CKO_SECRET_KEY, CKK_GENERIC_SECRET) = {{
             CKA_SENSITIVE = false\nCKA_EXTRACTABLE = true
         }}
         attributes(*, CKO_PRIVATE_KEY, CKK_EC) = {{\nCKA_DERIVE = true\n}}\n",
        token.module()
    );
    token.write("java.conf", text);
    token
}

#[track_caller]
fn keytool(token: &Token, arguments: &str) -> String {
    let store = format!("-keystore NONE -storetype PKCS11 -storepass {PIN}");
    // Without the name, it generates an RSA key by itself and then writes it.
    let provider = "-addprovider SunPKCS11 -providerarg java.conf -providername SunPKCS11-test";
    let mut keytool = token.command(KEYTOOL, &format!("{arguments} {store} {provider}"));
    Process::run(keytool.args(JVM_OPTIONS.map(|option| format!("-J{option}"))))
}

/// Has keytool list a private key for each of [`KEYS`], and returns their certificates.
fn certificates(token: &Token) -> [String; 3] {
    let listing = keytool(token, "-list -rfc").replace('\r', "");
    assert_eq!(listing.matches("Entry type: PrivateKeyEntry").count(), KEYS.len(), "{listing}");
    KEYS.map(|key| {
        let entry = listing.split_once(&format!("Alias name: {key}\n")).expect(&listing).1;
        let last_line = "-----END CERTIFICATE-----\n";
        let [start, end] = ["-----BEGIN", last_line].map(|line| entry.find(line).unwrap());
        entry[start..end + last_line.len()].into()
    })
}

fn generates_keys(backend: &Backend) {
    let token = configured(backend);
    let kinds = ["RSA -keysize 2048", "EC -groupname secp256r1", "EC -groupname secp384r1"];
    for (key, kind) in KEYS.into_iter().zip(kinds) {
        keytool(&token, &format!("-genkeypair -keyalg {kind} -alias {key} -dname CN={key}"));
    }
    assert_generated(&token, KEYS.len());
    for (key, certificate) in KEYS.into_iter().zip(certificates(&token)) {
        token.write("own.crt", certificate);
        token.write(&format!("{key}.pub"), key_of_self_signed(&token, "own.crt"));
        assert_kind(&token, key);
        keytool(&token, &format!("-certreq -alias {key} -file request"));
        assert_eq!(key_of_request(&token), public_key(&token, key));
    }
}

fn imports_and_uses_keys(backend: &Backend) {
    let token = configured(backend);
    token.write("message", MESSAGE);
    for key in KEYS {
        key.make_files(&token);
        token.openssl(&format!(
            "pkcs12 -export -inkey {key}.key -in {key}.crt -name {key}
             -passout pass:secret -out p12"
        ));
        keytool(&token, "-importkeystore -srckeystore p12 -srcstorepass secret");
        let input = usual_input(key);
        token.openssl(&format!("pkeyutl -sign -inkey {key}.key {input} -out {key}.theirs"));
    }
    for (key, certificate) in KEYS.into_iter().zip(certificates(&token)) {
        assert_eq!(certificate, fs::read_to_string(token.path(&format!("{key}.crt"))).unwrap());
    }

    for key in Key::NIST {
        make_peer_files(&token, key);
    }
    encrypt(&token, "pkcs1");
    token.write("Client.java", include_str!("Client.java"));
    Process::run(token.command(JAVA, "").args(JVM_OPTIONS).args(["Client.java", PIN]));

    for key in KEYS {
        token.write("signature", token.take(&format!("{key}.signature")));
        verify_usual(&token, key);
    }
    token.write("signature", token.take("pss.signature"));
    verify(&token, Key::RSA, "SHA256", &pss("SHA256", 32));
    assert_eq!(token.take("pkcs1.plain"), MESSAGE.as_bytes());
    assert_encrypted(&token, "pkcs1");
    for key in Key::NIST {
        assert_eq!(token.take(&format!("{key}.shared")), secret_of_peer(&token, key), "{key}");
    }
}
