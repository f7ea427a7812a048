//! Black-box tests of `libfastsgx_pkcs11.so` and `fastsgx-keyd`, through unmodified programs.
//!
//! A test's name ends in what holds its keys: `softhsm`, `native` or `signed`. One that lacks a
//! program is ignored. The `signed` ones run the enclave in Intel's simulator, so they are always
//! ignored, and they are listed only where nothing but the SDK can be missing.

use libtest_mimic::{Arguments, Trial};
use test_support::keystore::installed::{self, Need};
use test_support::keystore::Backend;
use test_support::{simulation_image, trial};

mod checks;
mod engine;
mod gnutls;
mod haproxy;
mod java;
mod machine;
mod nss;
mod provider;
mod python;
mod service;
mod signatures;
mod ssh;
mod tls;
mod tool;

#[derive(Clone, Copy)]
enum On {
    SoftHsm,
    Native,
    Signed,
}

const BOTH: &[On] = &[On::SoftHsm, On::Native];
const ALL: &[On] = &[On::SoftHsm, On::Native, On::Signed];

#[derive(Default)]
struct Tests(Vec<Trial>);

impl Tests {
    /// Every test needs pkcs11-tool and OpenSSL, besides what it names.
    fn add(
        &mut self,
        name: &str,
        backends: &[On],
        needs: &[Need],
        test: impl Fn(&Backend) + Copy + Send + 'static,
    ) {
        let can_run = installed::has_all(installed::TOOLS) && installed::has_all(needs);
        for on in backends {
            let (label, is_ignored, backend): (_, _, fn() -> Backend) = match on {
                On::SoftHsm => {
                    let has_peer = installed::SOFTHSM.find().is_some();
                    ("softhsm", !(can_run && has_peer), || Backend::SoftHsm)
                }
                On::Native => ("native", !can_run, || Backend::Native),
                On::Signed if can_run => ("signed", true, || {
                    Backend::Signed(simulation_image("fastsgx-keystore-enclave"), "SIM")
                }),
                On::Signed => continue,
            };
            self.0.push(trial((name, label), is_ignored, backend, test));
        }
    }
}

fn main() {
    let mut tests = Tests::default();
    for list in [
        tls::list,
        signatures::list,
        tool::list,
        engine::list,
        provider::list,
        gnutls::list,
        java::list,
        nss::list,
        python::list,
        ssh::list,
        haproxy::list,
        service::list,
        machine::list,
    ] {
        list(&mut tests);
    }
    libtest_mimic::run(&Arguments::from_args(), tests.0).exit();
}
