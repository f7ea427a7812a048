//! Signed images of the test enclaves. `cargo fastsgx` builds each once a run, on first use.

use std::path::{Path, PathBuf};

use fastsgx_untrusted::internal::Sdk;

use crate::{build_image, built, scratch};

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
    /// The enclave of the tests of `std`, for simulation.
    StdBound,
    StdUnbound,
    /// The enclave of the tests of sealing and reports, for simulation.
    Sealing,
}

impl Build {
    pub fn image(self) -> PathBuf {
        let (package, flags) = match self {
            Build::Bound => ("test-enclave", "--sim --tcs-policy bound"),
            Build::Unbound => ("test-enclave", "--sim --tcs-policy unbound"),
            Build::Hardware => ("test-enclave", ""),
            Build::StdBound => ("std-enclave", "--sim --tcs-policy bound"),
            Build::StdUnbound => ("std-enclave", "--sim --tcs-policy unbound"),
            Build::Channels => ("channel-enclave", "--sim"),
            Build::Sealing => ("seal-enclave", "--sim"),
        };
        let sdk = Sdk::find().unwrap_or_else(|reason| panic!("{reason}"));
        let images = scratch(Path::new("images").join(sdk.root.strip_prefix("/").unwrap()));
        // The builds of one package link in the same place, so only one runs at a time.
        let lock = std::fs::File::create(images.join("lock")).unwrap();
        lock.lock().unwrap();
        let build = |folder: &Path| build_image(package, flags, folder);
        built(images.join(format!("{self:?}")), build).join(format!("{package}.signed.so"))
    }
}

/// Where each `metadata_t` starts in a signed image. Some SDKs write one for each of its versions.
pub fn metadata_offsets(image: &[u8]) -> Vec<usize> {
    const MAGIC: [u8; 8] = 0x86a8_0294_635d_0e4c_u64.to_le_bytes();
    let offsets = Vec::from_iter((0..image.len()).filter(|&at| image[at..].starts_with(&MAGIC)));
    assert!(!offsets.is_empty(), "the image is not signed");
    offsets
}
