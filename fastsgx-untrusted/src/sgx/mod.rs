//! Real enclaves, through the untrusted runtime of Intel's SDK.
//!
//! Nothing here needs the SDK to compile: the library is loaded when the first image is.

mod backtrace;
mod exit;
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
mod faults;
mod image;
mod ocall;
mod output;
mod sdk;
mod shim;
mod signed;
mod status;
mod storage;
mod text;
mod urts;

pub use exit::SimulatorGuard;
pub use image::{Image, DEBUG_BUILDS};
pub(crate) use output::drain_all as drain_logs;
pub use sdk::{find_device, Mode, Sdk};
pub(crate) use signed::{Signed, Thread};
pub use urts::check_runtime;
pub(crate) use urts::{generated_stub, Stub};
