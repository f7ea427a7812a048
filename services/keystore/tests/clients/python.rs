//! python-pkcs11, through the program `client.py`.

use std::env;

use test_support::keystore::installed::Need;
use test_support::keystore::{Backend, Key, Process, Token, PIN};

use crate::checks::{assert_encrypted, assert_kind, encrypt, make_peer_files, secret_of_peer};
use crate::signatures::{assert_signs, pss, verify, verify_usual, MESSAGE};
use crate::{Tests, ALL};

const PYTHON: Need = Need::Program("python3");
const NEEDS: &[Need] = &[PYTHON, Need::Python("pkcs11")];

pub fn list(tests: &mut Tests) {
    tests.add("python::session_keys", ALL, NEEDS, session_keys);
    tests.add("python::stored_keys", ALL, NEEDS, stored_keys);
}

#[track_caller]
fn run(token: &Token, part: &str) {
    token.write("message", MESSAGE);
    token.write("client.py", include_str!("client.py"));
    let mut python = token.command(PYTHON, &format!("-B client.py {part} {PIN}"));
    // A version manager's `python3` needs these to choose the one that has the package.
    for name in ["PYTHONPATH", "PATH", "HOME", "PYENV_VERSION"] {
        python.envs(env::var_os(name).map(|value| (name, value)));
    }
    Process::run(&mut python);
}

/// Makes a file of the program's the one that the next check reads.
fn choose_signature(token: &Token, name: &str) {
    token.write("signature", token.take(&format!("{name}.signature")));
}

fn session_keys(backend: &Backend) {
    let token = Token::with(backend, &[]);
    for key in Key::NIST {
        make_peer_files(&token, key);
    }
    run(&token, "session");
    for key in Key::ALL {
        assert_kind(&token, key);
        choose_signature(&token, &key.to_string());
        verify_usual(&token, key);
    }
    choose_signature(&token, "default");
    verify(&token, Key::RSA, "SHA512", "");
    choose_signature(&token, "pss");
    verify(&token, Key::RSA, "SHA256", &pss("SHA256", 32));
    for key in Key::NIST {
        assert_eq!(token.take(&format!("{key}.shared")), secret_of_peer(&token, key), "{key}");
    }
    assert_eq!(token.user("--list-objects"), "", "an object has outlasted its session");
}

fn stored_keys(backend: &Backend) {
    let token = Token::with(backend, &Key::BOTH);
    let paddings = ["pkcs1", "oaep"];
    for padding in paddings {
        encrypt(&token, padding);
    }
    run(&token, "stored");
    for padding in paddings {
        assert_eq!(token.take(&format!("{padding}.plain")), MESSAGE.as_bytes(), "{padding}");
        assert_encrypted(&token, padding);
    }

    // The program has signed with a copy in its session, and has left only a copy in the token.
    for key in Key::BOTH {
        choose_signature(&token, &key.to_string());
        verify_usual(&token, key);
    }
    let listing = token.user("--list-objects --type privkey");
    assert_eq!(listing.matches("Private Key Object").count(), 2, "{listing}");
    assert_eq!(listing.matches(" copy of ").count(), 2, "{listing}");
    for key in Key::BOTH {
        assert_signs(&token, key);
    }
}
