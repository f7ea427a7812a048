//! Typed calls. A service is declared once, as a trait with the attribute `service`.
//!
//! For `trait Store`, the attribute adds `StoreClient(Eid)`, whose methods each give an
//! [`Invocation`], and `StoreDispatcher(S)`, which is a [`Dispatcher`] for any `S: Store`.
//!
//! ```
//! use fastsgx_untrusted::service::Dispatcher;
//! use fastsgx_untrusted::{initialize, service, Eid, Enclave};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Debug, PartialEq, Serialize, Deserialize)]
//! struct Overdrawn(u64);
//!
//! #[service]
//! trait Account {
//!     fn withdraw(&mut self, amount: u64) -> Result<u64, Overdrawn>;
//! }
//!
//! struct Balance(u64);
//!
//! impl Account for Balance {
//!     fn withdraw(&mut self, amount: u64) -> Result<u64, Overdrawn> {
//!         self.0 = self.0.checked_sub(amount).ok_or(Overdrawn(self.0))?;
//!         Ok(self.0)
//!     }
//! }
//!
//! let bank = Enclave::native(|worker| AccountDispatcher(Balance(50)).serve(worker));
//! let (runtime, mut main) = initialize([bank])?;
//! runtime.new_worker(Eid(1))?;
//!
//! let account = AccountClient(Eid(1));
//! assert_eq!(account.withdraw(30).call(&mut main)?, Ok(20));
//! assert_eq!(account.withdraw(30).call(&mut main)?, Err(Overdrawn(20)));
//! # Ok::<(), fastsgx_untrusted::HostError>(())
//! ```
//!
//! | A method has | Meaning |
//! | --- | --- |
//! | `&self` or `&mut self` | required |
//! | up to 16 arguments | any serde types, by value or as `&T`, `&str` or `&[T]` |
//! | a result | any owned serde type; a `Result` carries your own error to the caller |
//! | a `&mut` [`Context`] | the callee's worker and its caller; the client leaves it out |
//! | a [`Responder<R>`], and no result | the method answers later or forwards the call; the client gets an `R` |
//!
//! `#[service(max_len = N)]` limits a request or a reply to `N` bytes instead of 1 MiB. A request
//! names its trait without its module, so give one of two that share a name `name = "..."`.
//!
//! `#[service(format = "cbor")]`, with the feature `cbor`, sends the names of fields with their values.
//! It is slower than the default format, and carries `serde_json::Value`, `flatten`, `tag`,
//! `untagged`, `skip_serializing_if` and a field that only one side has.

mod budget;
mod bytes;
#[cfg(feature = "cbor")]
mod cbor;
mod codec;
mod compact;
mod decode;
mod dispatch;
mod encode;
mod hash;
mod invocation;
mod probe;
mod responder;
mod sealed;
#[cfg(feature = "cbor")]
mod tally;

pub use dispatch::{Context, Dispatcher};
pub use invocation::{Invocation, Pending};
pub use responder::Responder;

/// What the attribute's code and `fastsgx-untrusted` build on. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use alloc::vec::Vec;

    pub use serde::{de::DeserializeOwned, Serialize};

    pub use super::codec::{Codec, Format};
    pub use super::dispatch::{dispatch, dispatch_sealed, Incoming};
    pub use super::encode::Bytes;
    pub use super::invocation::{invocation, Typed};
    pub use super::sealed::{DeferredCall, SealedCall, SealedRequest};
}
