//! The host side of the maps example and benchmark.
//!
//! A [`Workload`] plans gets and puts, and checks the answers of any [`Store`]: a [`Remote`] map
//! in enclaves, or a [`Direct`] one on the caller's own thread.

mod failure;
mod remote;
mod site;
mod store;
mod workload;

pub use failure::Failure;
pub use remote::{Layout, Puts, Remote};
pub use site::Site;
pub use store::{Direct, Store};
pub use workload::{Mix, Operation, Workload};
