//! Remote attestation: an enclave vouches for 64 bytes to a verifier on any machine.
//!
//! The host runs a `Quoter`, which needs the feature `host`. The enclave calls [`quote`] and
//! [`collateral`], and sends both as [`Evidence`]. A [`Verifier`] checks that in an enclave or in any
//! other program, and needs neither a runtime nor a network.
//!
//! ```
//! use fastsgx_attest::{collateral, quote, Evidence, Policy, Quoter, Verifier};
//! use std::time::SystemTime;
//!
//! // The host
//! let (runtime, mut worker) = fastsgx_untrusted::initialize([])?;
//! Quoter::insecure_development()?.spawn(&runtime)?;
//!
//! // The enclave
//! let quote = quote(&mut worker, &[7; 64])?;
//! let evidence = Evidence { collateral: Some(collateral(&mut worker, &quote)?), quote };
//!
//! // The verifier. A native enclave's quote proves nothing, so it must allow that explicitly.
//! let verifier = Verifier::new(Policy::new().allow_insecure_native()).allow_insecure_development();
//! assert_eq!(verifier.verify(&evidence, SystemTime::now())?.data, [7; 64]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod collateral;
mod evidence;
#[cfg(feature = "host")]
mod host;
mod own_product;
mod quote;
mod quoting;
pub mod ra_tls;
mod refusal;
mod verifier;

pub use collateral::Collateral;
pub use dcap_qvl::TcbStatus;
pub use evidence::{Authority, Evidence, Platform, Verified};
pub use fastsgx_trusted::report::Policy;
pub use fastsgx_trusted::{Identity, Objection, SgxIdentity};
#[cfg(feature = "host")]
pub use host::{
    check_collateral_library, check_quoting_library, image_identity, DevelopmentAuthority, Quoter,
};
pub use own_product::Versions;
pub use quoting::{
    collateral, is_simulated, quote, QuoteError, Quoting, QuotingClient, QuotingDispatcher,
};
pub use refusal::Refusal;
pub use verifier::{Findings, Verifier};
