//! The ciphers.

use rustls::crypto::CryptoProvider;

/// Returns ring's algorithms. An enclave that seals has ring in its trusted base already.
#[allow(deprecated, reason = "rustls marks it so because it has no post-quantum key exchange")]
pub(crate) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
