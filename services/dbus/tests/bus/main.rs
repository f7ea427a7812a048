//! Black-box tests, each on a private `dbus-daemon` and on a private `dbus-broker`.
//!
//! A test whose program is not installed is ignored. So are those in `signed`, which need Intel's SDK.

use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use test_support::dbus::{PrivateBus, Program};
use test_support::find;

/// A module, the name of a test in it, and the test.
type Test = (&'static str, &'static str, fn(&PrivateBus));

/// Lists a module's tests. One that is left out is dead code.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[crate::Test] =
            &[$((module_path!(), stringify!($test), |bus| crate::run($test(bus)))),*];
    };
}

mod bodies;
mod capture;
mod gates;
mod lifetimes;
mod peers;
mod pressure;
mod relay;
mod signed;
mod standard;
mod support;
mod tampering;
mod unusual;

fn run(test: impl std::future::Future<Output = ()>) {
    zbus::block_on(async {
        let runtime = zruntime::SharedRuntime::current().unwrap();
        runtime.timeout(Duration::from_secs(100), test).await.expect("the test hangs");
    });
}

fn main() {
    let modules = [
        bodies::TESTS,
        capture::TESTS,
        gates::TESTS,
        lifetimes::TESTS,
        peers::TESTS,
        pressure::TESTS,
        signed::TESTS,
        standard::TESTS,
        tampering::TESTS,
        unusual::TESTS,
    ];
    let mut trials = Vec::new();
    for (module, name, test) in modules.concat() {
        let module = module.trim_start_matches("bus::");
        for program in Program::ALL {
            let trial = Trial::test(format!("{module}::{name}::{}", program.name()), move || {
                test(&PrivateBus::start(program));
                Ok(())
            });
            let can_run = find(program.name()).is_some()
                && (module != "capture" || find("dbus-monitor").is_some());
            trials.push(trial.with_ignored_flag(!can_run || module == "signed"));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
