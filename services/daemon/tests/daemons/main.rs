//! Black-box tests of what the three daemons share, and of their Debian package.
//!
//! They run the programs and libraries that cargo has built for the services' own tests, so select
//! those packages too, as `--workspace` does. A test that lacks an outside program is ignored.

mod lifecycle;
mod package;
mod rig;
mod stats;

use libtest_mimic::{Arguments, Trial};
use rig::{Kind, ACTIVATE};
use test_support::{find, is_root, trial};

/// A test's name, the outside programs that it needs, and its body.
type Test<F> = (&'static str, &'static [&'static str], F);

/// A need that only root meets.
const ROOT: &str = "root";

fn main() {
    let lacks = |needs: &[&str]| {
        !needs.iter().all(|&need| if need == ROOT { is_root() } else { find(need).is_some() })
    };
    let mut trials: Vec<Trial> = Vec::new();
    for &(name, needs, test) in lifecycle::TESTS.iter().chain(stats::TESTS) {
        for kind in Kind::ALL {
            trials.push(trial((name, kind.program()), lacks(needs), || (), move |()| test(kind)));
        }
    }
    let name = ("it_refuses_a_socket_of_another_user", Kind::Keyd.program());
    let test = lifecycle::keyd_refuses_a_socket_of_another_user;
    trials.push(trial(name, lacks(&[ACTIVATE, ROOT]), || (), test));
    for &(name, needs, test) in package::TESTS {
        let is_ignored = lacks(needs) || lacks(package::TOOLS);
        trials.push(trial(("package", name), is_ignored, package::Unpacked::new, test));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
