//! The C program and the signed enclave. Each is built once a run, on first use.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::LazyLock;
use std::time::SystemTime;

use crate::rig::{compile, find, Rig};

/// Gives a folder that `build` has filled in this run.
fn built(name: &str, build: impl FnOnce(&Path)) -> PathBuf {
    static RUN: LazyLock<String> = LazyLock::new(|| {
        env::var("NEXTEST_RUN_ID")
            .unwrap_or_else(|_| format!("{} {:?}", process::id(), SystemTime::now()))
    });
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("semaphore").join(name);
    fs::create_dir_all(&folder).unwrap();
    // The tests of a run may be threads or processes. Whichever comes first builds.
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !fs::read_to_string(folder.join("run")).is_ok_and(|run| run == *RUN) {
        build(&folder);
        fs::write(folder.join("run"), &*RUN).unwrap();
    }
    folder
}

pub fn image() -> PathBuf {
    const PACKAGE: &str = "fastsgx-semaphore-enclave";
    let folder = built("image", |folder| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["fastsgx", "build", "--locked", "--sim", "-p", PACKAGE, "--out"]).arg(folder);
        let ran = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).env_remove("SGX_MODE").output();
        let ran = ran.unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    });
    folder.join(format!("{PACKAGE}.signed.so"))
}

/// A file or a folder beside this one.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/posix").join(name)
}

pub fn c_sources() -> Vec<PathBuf> {
    let files = fs::read_dir(source("c")).unwrap().map(|file| file.unwrap().path());
    let mut sources =
        Vec::from_iter(files.filter(|path| path.extension() == Some(OsStr::new("c"))));
    sources.sort();
    sources
}

pub fn has_cc() -> bool {
    find("cc").is_some()
}

/// The C program in one of its roles.
pub fn role(rig: &Rig, name: &str) -> Command {
    let folder = built("c", |folder| {
        let counted =
            "-Wl,--wrap=sem_post,--wrap=sem_wait,--wrap=sem_timedwait,--wrap=sem_clockwait";
        // Another run may be using the old one.
        compile(&c_sources(), &[counted], &folder.join("new"));
        fs::rename(folder.join("new"), folder.join("cases")).unwrap();
    });
    let mut command = rig.command(folder.join("cases"));
    command.arg(name);
    command
}
