//! The key store's keys, and all that is done with them. It may change in any release.
//!
//! The arithmetic is AWS-LC's. The enclave has the private keys, and the module uses the public ones.

#![doc(hidden)]
#![allow(missing_docs, missing_debug_implementations)]

mod algorithm;
mod evp;
mod private;
mod public;
mod rejection;

pub use algorithm::{identifier, key_type};
pub use private::PrivateKey;
pub use public::PublicKey;
