//! Building the enclaves and Intel's stubs against the installed SDK.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use fastsgx_untrusted::internal::{check_runtime, find_device, Sdk};
use fastsgx_untrusted::Mode;

use crate::intel::Stubs;

/// What `sdk/build.sh` has made.
pub struct Kit {
    pub mode: Mode,
    pub sdk: PathBuf,
    pub stubs: &'static Stubs,
    folder: PathBuf,
    /// Keeps a second run from rebuilding what this one loads.
    _lock: File,
}

impl Kit {
    /// The error says what is missing.
    pub fn build(mode: Mode) -> Result<Self, String> {
        let sdk = Sdk::find()?.root;
        if mode == Mode::Hardware && find_device().is_err() {
            return Err("this process can open no SGX device; pass --sim to simulate".into());
        }
        check_runtime(mode)?;
        let (folder, _lock) =
            lock_folder().map_err(|error| format!("cannot make a folder to build in: {error}"))?;
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sdk/build.sh");
        let status = Command::new("bash")
            .args([&script, &folder])
            .env("SGX_SDK", &sdk)
            .env("SGX_MODE", if mode == Mode::Simulation { "SIM" } else { "HW" })
            .status()
            .map_err(|error| format!("cannot start bash: {error}"))?;
        if !status.success() {
            return Err("their enclaves were not built; see the error above".into());
        }
        let stubs = Stubs::load(&folder.join("libstubs.so")).map_err(|error| error.to_string())?;
        Ok(Self { mode, sdk, stubs: Box::leak(Box::new(stubs)), folder, _lock })
    }

    pub fn image(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.signed.so"))
    }
}

/// A folder beside this program, which is this run's alone until the file is dropped.
fn lock_folder() -> io::Result<(PathBuf, File)> {
    let folder = env::current_exe()?.with_file_name("baselines-kit");
    fs::create_dir_all(&folder)?;
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    Ok((folder, lock))
}
