//! Apache and nginx, with their keys in the token.

use test_support::keystore::installed::{APACHE, CURL, ENGINE, NGINX};
use test_support::keystore::web::{KeysIn, Program, Web};
use test_support::keystore::{Backend, Key, Token};

use crate::{Tests, BOTH};

pub fn list(tests: &mut Tests) {
    for (name, need, program) in [
        ("tls::apache_prefork", APACHE, Program::Apache("prefork")),
        ("tls::apache_event", APACHE, Program::Apache("event")),
        ("tls::nginx", NGINX, Program::Nginx),
    ] {
        tests.add(name, BOTH, &[need, ENGINE, CURL], move |on| {
            serves_and_reloads(start(on, program))
        });
    }
}

/// Starts a server that cannot have its keys from anywhere but the token.
pub fn start(backend: &Backend, program: Program) -> Web {
    start_with(backend, program, KeysIn::Token)
}

pub fn start_with(backend: &Backend, program: Program, keys: KeysIn) -> Web {
    let token = Token::with(backend, &Key::BOTH);
    for key in Key::BOTH {
        token.take(&format!("{key}.key"));
    }
    Web::start(token, program, keys)
}

#[track_caller]
pub fn assert_serves(web: &Web) {
    for key in Key::BOTH {
        web.fetch(key, "--tlsv1.2 --tls-max 1.2");
        web.fetch(key, "--tlsv1.3");
    }
}

pub fn serves_and_reloads(mut web: Web) {
    web.assert_unprivileged();
    assert_serves(&web);
    web.reload();
    web.assert_unprivileged();
    assert_serves(&web);
    web.check_and_stop();
}
