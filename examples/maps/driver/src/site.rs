//! Where a map's enclaves run.

use std::fmt;
use std::path::PathBuf;

use fastsgx_untrusted::{Enclave, Mode};

/// Native threads, or a signed image. It prints as native, simulation or hardware.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Site {
    /// Plain threads of this process.
    Native,
    /// SGX enclaves.
    Signed {
        /// What `cargo fastsgx build` makes of `maps-enclave`.
        image: PathBuf,
        /// What the image was built for.
        mode: Mode,
    },
}

impl Site {
    pub(crate) fn enclave(&self) -> Enclave {
        match self {
            Self::Native => Enclave::native(maps_enclave::start_routine),
            Self::Signed { image, mode } => Enclave::signed(image).mode(*mode),
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Native => f.write_str("native"),
            Self::Signed { mode, .. } => mode.fmt(f),
        }
    }
}
