//! The way out of the enclave.

use fastsgx_trusted::internal::{Edge, Words};

extern "Rust" {
    /// `enclave_main!` defines it, since only the enclave's own crate knows whether it has an EDL.
    fn fastsgx_std_ocall(words: Words) -> u64;
}

/// Makes OCALLs in whichever way the enclave was built for. No answer can be trusted.
pub(crate) struct Host;

impl Edge for Host {
    fn ocall(words: Words) -> u64 {
        // SAFETY: the macro defines it as a safe function of this type.
        unsafe { fastsgx_std_ocall(words) }
    }
}
