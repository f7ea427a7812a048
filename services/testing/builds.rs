//! What is built once a run, on first use.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::LazyLock;
use std::time::SystemTime;

/// Gives a folder that `build` has filled in this run.
pub fn built(name: &str, build: impl FnOnce(&Path)) -> PathBuf {
    static RUN: LazyLock<String> = LazyLock::new(|| {
        env::var("NEXTEST_RUN_ID")
            .unwrap_or_else(|_| format!("{} {:?}", process::id(), SystemTime::now()))
    });
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(env!("CARGO_PKG_NAME")).join(name);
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

/// The enclave of this package, signed for the simulator.
pub fn image() -> PathBuf {
    const PACKAGE: &str = concat!(env!("CARGO_PKG_NAME"), "-enclave");
    let folder = built("image", |folder| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["fastsgx", "build", "--locked", "--sim", "-p", PACKAGE, "--out"]).arg(folder);
        let ran = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).env_remove("SGX_MODE").output();
        let ran = ran.unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    });
    folder.join(format!("{PACKAGE}.signed.so"))
}
