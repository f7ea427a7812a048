//! Local attestation: an enclave vouches for 64 bytes to another enclave on the same processor.
//!
//! The verifier sends its [`own_target`], the other enclave [`create`]s a report for that target, and
//! the verifier learns from [`verify`] who made it. The host may carry both.
//!
//! ```
//! use fastsgx_trusted::{report, Identity};
//!
//! # let (_runtime, worker) = fastsgx_untrusted::initialize([])?;
//! let target = report::own_target(&worker)?;
//! let bytes = report::create(&worker, &target, &[7; 64])?;
//! let (identity, data) = report::verify(&worker, &bytes)?;
//! // A native report proves nothing, and says so.
//! assert_eq!((identity, data), (Identity::InsecureNative, [7; 64]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A target is an `sgx_target_info_t` and a report is an `sgx_report_t`, with the data unchanged, so
//! both also work with enclaves that use Intel's SDK directly.

mod error;
pub(crate) mod fields;
mod local;
mod policy;

pub use error::ReportError;
pub use local::{create, own_identity, own_target, verify};
pub use policy::Policy;
