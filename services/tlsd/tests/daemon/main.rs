//! Black-box tests of `fastsgx-tlsd`, through unmodified programs.
//!
//! A test's name ends in `native` or `signed`. One that lacks a program is ignored. The `signed` ones
//! run the enclave in Intel's simulator, so they are always ignored, and they are listed only where
//! nothing but the SDK can be missing.

mod apache;
mod clients;
mod machines;
mod store;

use libtest_mimic::Arguments;
use test_support::tls::Image;
use test_support::{find, simulation_image, trial};

/// A test's name, the programs that it needs beside OpenSSL, Apache and curl, and its body.
type Test = (&'static str, &'static [&'static str], fn(&Image));

fn main() {
    let mut trials = Vec::new();
    for &(name, needs, test) in [clients::TESTS, machines::TESTS, store::TESTS].concat().iter() {
        let can_run =
            ["openssl", "apache2", "curl"].iter().chain(needs).all(|it| find(it).is_some());
        trials.push(trial((name, "native"), !can_run, || None, test));
        if can_run {
            let image = || Some((simulation_image("fastsgx-tlsd-enclave"), "SIM"));
            trials.push(trial((name, "signed"), true, image, test));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
