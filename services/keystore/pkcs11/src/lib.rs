//! `libfastsgx_pkcs11.so`: a PKCS#11 2.40 module with one slot, whose token is the enclave of `fastsgx-keyd`.
//!
//! The server has the objects, the PINs and all that needs a private key. Sessions, hashing, and what needs
//! only a public key are here.

#![allow(missing_docs)]

mod caller_mutex;
mod crypto;
mod ffi;
mod functions;
mod general;
mod library;
mod link;
mod mechanisms;
mod new_objects;
mod objects;
mod operation;
mod sessions;
mod status;
mod sync;

pub use functions::C_GetFunctionList;
