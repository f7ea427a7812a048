//! Data that outlasts an enclave, and that only it and its successors can read.
//!
//! A [`Sealer`] turns bytes into sealed bytes and back. A [`Storage`] keeps sealed values by name, in
//! a folder that the host names.
//!
//! ```
//! use fastsgx_trusted::seal::{Sealer, Storage};
//! use fastsgx_untrusted::{initialize, Eid, Enclave};
//!
//! const STORAGE: Storage = Storage::new(Sealer::signer());
//!
//! let folder = tempfile::tempdir()?;
//! let enclave = Enclave::native(|worker| {
//!     STORAGE.put(worker, "users/ada", b"secret").unwrap();
//!     assert_eq!(STORAGE.get(worker, "users/ada"), Ok(Some(b"secret".to_vec())));
//!     assert_eq!(STORAGE.list(worker, "users/").unwrap(), ["users/ada"]);
//!     Ok(())
//! });
//! let (runtime, _main) = initialize([enclave.storage(folder.path())])?;
//! runtime.new_worker(Eid(1))?.join()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! In a native enclave and in the host, **sealing is insecure**: anyone can derive the key. Such data
//! is marked, and an SGX enclave refuses it.

mod error;
mod sealer;
mod storage;

pub use error::SealError;
pub use sealer::Sealer;
pub use storage::Storage;
