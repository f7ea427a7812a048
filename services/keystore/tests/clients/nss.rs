//! NSS's modutil, certutil and pk12util. NSS 3.87 has no Ed25519.

use test_support::assert_mentions;
use test_support::keystore::installed::Need;
use test_support::keystore::{Backend, Key, Process, Token, PIN};

use crate::checks::{
    assert_generated, assert_kind, key_of_request, key_of_self_signed, public_key,
};
use crate::{Tests, ALL};

const CERTUTIL: Need = Need::Program("certutil");
const MODUTIL: Need = Need::Program("modutil");
const PK12UTIL: Need = Need::Program("pk12util");

pub fn list(tests: &mut Tests) {
    tests.add("nss::generates_keys", ALL, &[CERTUTIL, MODUTIL], generates_keys);
    tests.add("nss::imports_keys", ALL, &[CERTUTIL, MODUTIL, PK12UTIL], imports_keys);
}

/// Returns an empty token, whose folder is also a database that knows the module.
fn registered(backend: &Backend) -> Token {
    let token = Token::with(backend, &[]);
    token.write("pin", PIN);
    Process::run(&mut token.command(CERTUTIL, "-N -d sql:. --empty-password"));
    let mut add = token.command(MODUTIL, "-dbdir sql:. -force -add keys -libfile");
    Process::run(add.arg(token.module()));
    let listing = Process::run(&mut token.command(MODUTIL, "-dbdir sql:. -list keys"));
    assert_mentions(listing, &["Token Name: test", "Login Type: Login required"]);
    token
}

#[track_caller]
fn certutil(token: &Token, arguments: &str) -> String {
    Process::run(&mut token.command(CERTUTIL, &format!("{arguments} -d sql:. -h test -f pin")))
}

/// Checks that NSS pairs each key with its certificate, and signs a request with it.
fn assert_usable(token: &Token) {
    let [keys, certificates] = ["-K", "-L"].map(|command| certutil(token, command));
    assert_eq!(keys.lines().filter(|line| line.starts_with('<')).count(), 3, "{keys}");
    for key in Key::WITHOUT_ED25519 {
        let words = |listing: &str| {
            let line = listing.lines().find(|line| line.contains(&key.to_string()));
            let line = line.unwrap_or_else(|| panic!("{key} is not in:\n{listing}"));
            Vec::from_iter(line.split_whitespace().rev().map(String::from))
        };
        assert_eq!(words(&certificates)[0], "u,u,u", "{key} has no private key");
        let id = &words(&keys)[1];
        certutil(token, &format!("-R -k {id} -s CN=example -a -o request"));
        assert_eq!(key_of_request(token), public_key(token, key));
    }
}

fn generates_keys(backend: &Backend) {
    let token = registered(backend);
    // Without a file to add to its random numbers, it asks for keystrokes.
    token.write("noise", [0; 32]);
    for (key, kind) in
        [(Key::RSA, "rsa -g 2048"), (Key::P256, "ec -q nistp256"), (Key::P384, "ec -q nistp384")]
    {
        certutil(&token, &format!("-S -x -t ,, -z noise -k {kind} -n {key} -s CN={key}"));
        certutil(&token, &format!("-L -n test:{key} -a -o own.crt"));
        token.write(&format!("{key}.pub"), key_of_self_signed(&token, "own.crt"));
        assert_kind(&token, key);
    }
    assert_generated(&token, 3);
    assert_usable(&token);

    certutil(&token, "-F -n test:p-256");
    let left = token.user("--list-objects");
    for class in ["Private Key Object", "Public Key Object", "Certificate Object"] {
        assert_eq!(left.matches(class).count(), 2, "{left}");
    }
}

/// Where a token cannot unwrap a key, pk12util decrypts it and writes it as an object.
fn imports_keys(backend: &Backend) {
    let token = registered(backend);
    for key in Key::WITHOUT_ED25519 {
        key.make_files(&token);
        // NSS gives all certificates of one subject the same nickname.
        token.openssl(&format!("req -x509 -key {key}.key -subj /CN={key} -out {key}.crt"));
        token.openssl(&format!(
            "pkcs12 -export -inkey {key}.key -in {key}.crt -name {key}
             -passout pass:secret -out p12"
        ));
        Process::run(&mut token.command(PK12UTIL, "-i p12 -W secret -d sql:. -h test -k pin"));
    }
    assert_usable(&token);
}
