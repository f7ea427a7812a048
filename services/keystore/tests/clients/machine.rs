//! The manual's commands, and whatever needs other users or a small disk.
//!
//! Each test is a shell script, which runs as root on a private copy of this machine with only loopback.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use test_support::keystore::installed::{Need, APACHE, CURL, ENGINE};
use test_support::keystore::{Backend, Process};

use crate::{On, Tests};

const A2ENMOD: Need = Need::Program("a2enmod");
const NEEDS: &[Need] = &[
    Need::Namespaces,
    Need::Program("ip"),
    Need::Program("setpriv"),
    Need::Program("setcap"),
    Need::Python("pkcs11"),
    A2ENMOD,
    APACHE,
    CURL,
    ENGINE,
];

const MANUAL: &str = include_str!("../../../../docs/keystore.md");

pub fn list(tests: &mut Tests) {
    let on = &[On::Native, On::Signed];
    tests.add("machine::the_manual", on, NEEDS, |backend| {
        run(backend, &blocks().concat(), include_str!("machine/after_the_manual.sh"))
    });
    for (name, script) in [
        ("machine::other_users", include_str!("machine/other_users.sh")),
        ("machine::small_disk", include_str!("machine/small_disk.sh")),
    ] {
        // The manual's first block installs the programs, and starts the server.
        tests.add(name, on, NEEDS, move |backend| run(backend, blocks()[0], script));
    }
}

/// Returns the manual's shell commands.
fn blocks() -> Vec<&'static str> {
    MANUAL.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

fn run(backend: &Backend, manual: &str, script: &str) {
    let folder = tempfile::tempdir().unwrap();
    let release = folder.path().join("target/release");
    fs::create_dir_all(&release).unwrap();
    let module = std::env::current_exe().unwrap().with_file_name("libfastsgx_pkcs11.so");
    for built in [Path::new(env!("CARGO_BIN_EXE_fastsgx-keyd")), &module] {
        symlink(built, release.join(built.file_name().unwrap())).unwrap();
    }

    let mut unshare = Command::new(Need::Namespaces.path());
    unshare.args(["--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    unshare.current_dir(&folder).env_remove("FASTSGX_KEYD_SOCKET").env("no_proxy", "*");
    unshare.env("PACKAGES", A2ENMOD.path().ancestors().nth(3).unwrap());
    let mut text = [include_str!("machine/setup.sh"), manual, script].concat();
    if let Backend::Signed(image, mode) = backend {
        unshare.env("IMAGE", image).env("SGX_MODE", mode);
        text = text.replace("--native", "--enclave \"$IMAGE\"");
    }
    fs::write(folder.path().join("script"), text).unwrap();
    Process::run(unshare.args(["bash", "-euxo", "pipefail", "script"]));
}
