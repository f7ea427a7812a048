//! The target folder, and what the tests build in it on first use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{run_id, succeed};

/// Returns the path of a program that cargo has built along with the running test.
pub fn built_program(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().with_file_name(name)
}

/// Returns a folder in `target/tmp`, which it creates if need be.
pub fn scratch(name: impl AsRef<Path>) -> PathBuf {
    let folder =
        std::env::current_exe().unwrap().ancestors().nth(3).unwrap().join("tmp").join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Returns a scratch folder that `build` has filled in this test run.
pub fn built(name: impl AsRef<Path>, build: impl FnOnce(&Path)) -> PathBuf {
    let folder = scratch(name);
    // The tests of a run may be threads or processes. The first builds, and the others wait.
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !fs::read_to_string(folder.join("run")).is_ok_and(|run| run == run_id()) {
        build(&folder);
        fs::write(folder.join("run"), run_id()).unwrap();
    }
    folder
}

/// Returns a cargo command that runs in this workspace, without the caller's `SGX_MODE`.
pub fn cargo(arguments: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).env_remove("SGX_MODE");
    cargo.args(arguments.split_whitespace());
    cargo
}

/// Builds and signs the enclave of `package` in `folder`.
pub fn build_image(package: &str, flags: &str, folder: &Path) {
    succeed(cargo(&format!("fastsgx build --locked -p {package} {flags} --out")).arg(folder));
}

/// Returns the enclave of `package`, signed for the simulator.
pub fn simulation_image(package: &str) -> PathBuf {
    let folder = built(package, |folder| build_image(package, "--sim", folder));
    folder.join(format!("{package}.signed.so"))
}

/// Returns a file that the package of a registry crate has, such as its published test data.
pub fn file_of_package(package: &str, file: &str) -> PathBuf {
    let mut metadata =
        cargo("metadata --locked --format-version=1 --filter-platform=x86_64-unknown-linux-gnu");
    let (metadata, folder) = (succeed(&mut metadata), format!("/{package}-"));
    // In the registry, a package's folder has its name and then its version.
    let is_its = |path: &&str| {
        let version = path.rsplit_once(&folder).map_or("", |(_, rest)| rest);
        version.starts_with(char::is_numeric) && version.ends_with("/Cargo.toml")
    };
    Path::new(metadata.split('"').find(is_its).unwrap()).with_file_name(file)
}
