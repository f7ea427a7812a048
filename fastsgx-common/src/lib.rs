//! The code that every FastSGX domain runs: the region, its queues and allocator, and [`Worker`].
//!
//! Programs do not depend on this crate. An enclave uses `fastsgx-trusted` and a host uses
//! `fastsgx-untrusted`; both re-export the types here.
//!
//! The modules are declared lowest first, and each imports only from those before it.
//! `docs/architecture.md` says in which order to read them.

#![no_std]
// The core has a few helpers that only the layers above it call.
#![cfg_attr(not(feature = "host"), allow(dead_code, unused_imports))]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

// The core. The models in `verify/` bring their own `tuning`, `sync` and `raw`.
#[cfg(not(fastsgx_model))]
pub(crate) mod tuning;

pub(crate) mod types;

#[cfg(not(fastsgx_model))]
pub(crate) mod sync;

#[cfg(not(fastsgx_model))]
pub(crate) mod raw;

pub(crate) mod memory;

pub(crate) mod layout;

pub(crate) mod allocator;

pub(crate) mod queue;

pub(crate) mod platform;

pub(crate) mod region;

pub(crate) mod wake;

pub(crate) mod domain;

pub(crate) mod worker;

// The layers above the core.
#[cfg(feature = "call")]
pub(crate) mod call;

#[cfg(feature = "frame")]
pub(crate) mod frame;

#[cfg(feature = "identity")]
pub(crate) mod identity;

#[cfg(feature = "service")]
pub mod service;

#[cfg(all(feature = "std", not(fastsgx_model)))]
pub(crate) mod sleeper;

#[cfg(feature = "host")]
pub(crate) mod host;

pub(crate) mod assembly;

#[cfg(feature = "call")]
pub use call::{Call, Payload, Request};
pub use domain::{Buffer, Message};
#[cfg(feature = "identity")]
pub use identity::{Identity, SgxIdentity};
pub use region::Counters;
pub use types::{BatchError, Eid, Error, Fault, Flaw, Invariant, Mid, Objection};
pub use worker::Worker;

/// What `fastsgx-trusted` and `fastsgx-untrusted` build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::domain::Domain;
    #[cfg(feature = "frame")]
    pub use crate::frame::{Endpoint, Envelope, Frame, Inbox, MAX_CONNECT_REQUEST_LEN};
    #[cfg(feature = "host")]
    pub use crate::host::{Control, Interest, WakeHandle};
    pub use crate::layout::{Epoch, Health, Layout, Limits, OutOfRange, WorkerIndex};
    pub use crate::layout::{GENERATIONS, MAX_ENCLAVES, MAX_STARTUP_LEN, PROCESS_PAGE, VERSION};
    pub use crate::memory::{Memory, INLINE_LEN};
    pub use crate::platform::{Cpu, Platform, Report, ReportData, Reports, TargetInfo};
    pub use crate::platform::{ExchangeError, KeyName, Sealing};
    pub use crate::region::Region;
    #[cfg(all(feature = "std", not(fastsgx_model)))]
    pub use crate::sleeper::Sleeper;
    #[cfg(not(fastsgx_model))]
    pub use crate::sync::Lock;
    pub use crate::types::MAX_DOMAINS;
    pub use crate::wake::FutexWord;

    /// Where the region's words lie, for tests that play a hostile host.
    #[cfg(feature = "host")]
    pub mod layout {
        pub use crate::layout::{block, header, Array, Block};
        pub use crate::layout::{INLINE_PAYLOAD_STEP, LINE, REPLY_RESERVE};
        pub use crate::types::{DomainIndex, Offset};
    }
}
