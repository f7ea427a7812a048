//! Signed images of the test enclaves. `cargo fastsgx` builds each once a run, on first use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use fastsgx_untrusted::internal::Sdk;

use super::process::{run_id, succeed};

/// The `TCSNum` of every image, as in the test enclave's manifest. It is the most workers that
/// any test has in one enclave, so such tests run with every TCS taken.
pub const TCS_NUM: usize = 4;

/// The heap of every image, as in the test enclave's manifest.
pub const HEAP: usize = 8 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Build {
    Bound,
    Unbound,
    Hardware,
    /// The enclave of the channels' tests, for simulation.
    Channels,
}

/// A folder under the target folder, which is made if it is missing.
pub fn scratch(name: impl AsRef<Path>) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

impl Build {
    pub fn image(self) -> PathBuf {
        let sdk = Sdk::find().unwrap_or_else(|reason| panic!("{reason}"));
        let images = scratch(Path::new("images").join(sdk.root.strip_prefix("/").unwrap()));
        // The tests of one run may be threads or processes. The first builds, and the rest wait.
        let lock = File::create(images.join("lock")).unwrap();
        lock.lock().unwrap();
        let folder = images.join(format!("{self:?}"));
        let stamp = folder.join("run");
        if fs::read_to_string(&stamp).ok().as_deref() != Some(run_id()) {
            self.build_into(&folder);
            fs::write(stamp, run_id()).unwrap();
        }
        folder.join(format!("{}.signed.so", self.package()))
    }

    fn package(self) -> &'static str {
        match self {
            Build::Channels => "channel-enclave",
            _ => "test-enclave",
        }
    }

    fn build_into(self, folder: &Path) {
        let flags: &[_] = match self {
            Build::Bound => &["--sim", "--tcs-policy", "bound"],
            Build::Unbound => &["--sim", "--tcs-policy", "unbound"],
            Build::Hardware => &[],
            Build::Channels => &["--sim"],
        };
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(env!("CARGO_MANIFEST_DIR")).env_remove("SGX_MODE");
        cargo
            .args(["fastsgx", "build", "--locked", "-p", self.package()])
            .args(flags)
            .arg("--out")
            .arg(folder);
        succeed(&mut cargo);
    }
}

/// Where each `metadata_t` starts in a signed image. Some SDKs write one for each of its versions.
pub fn metadata_offsets(image: &[u8]) -> Vec<usize> {
    const MAGIC: [u8; 8] = 0x86a8_0294_635d_0e4c_u64.to_le_bytes();
    let offsets = Vec::from_iter((0..image.len()).filter(|&at| image[at..].starts_with(&MAGIC)));
    assert!(!offsets.is_empty(), "the image is not signed");
    offsets
}
