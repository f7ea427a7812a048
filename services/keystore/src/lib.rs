//! The client's side of `fastsgx-keyd`, for that program and for `libfastsgx_pkcs11.so`.
//!
//! Other programs use the key store through PKCS#11. All here may change in any release.

#![doc(hidden)]
#![allow(missing_docs, missing_debug_implementations)]

mod connection;
pub mod defaults;
mod error;

pub use connection::{identity_file, initiate, Connection};
pub use error::ClientError;
