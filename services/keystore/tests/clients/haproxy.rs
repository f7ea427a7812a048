//! HAProxy, with its keys behind pkcs11-provider.

use test_support::keystore::installed::{CURL, HAPROXY, PROVIDER};
use test_support::keystore::web::{KeysIn, Program};
use test_support::keystore::Backend;

use crate::{tls, Tests, ALL};

pub fn list(tests: &mut Tests) {
    tests.add("haproxy::serves_and_reloads", ALL, &[HAPROXY, PROVIDER, CURL], serves_and_reloads);
}

fn serves_and_reloads(backend: &Backend) {
    tls::serves_and_reloads(tls::start_with(backend, Program::HaProxy, KeysIn::Provider));
}
