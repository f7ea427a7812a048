//! The client's side of `fastsgx-keyd`, for that program and for `libfastsgx_pkcs11.so`.
//!
//! Other programs use the key store through PKCS#11. All here may change in any release.

#![doc(hidden)]
#![allow(missing_docs, missing_debug_implementations)]

pub mod assemble;
mod connection;
mod error;
pub mod socket;

pub use connection::{initiate, Connection};
pub use error::ClientError;
