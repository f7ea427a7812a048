//! Real enclaves, through the untrusted runtime of Intel's SDK.
//!
//! Nothing here needs the SDK to compile: the library is loaded when the first image is.

mod backtrace;
mod exit;
mod image;
mod ocall;
mod sdk;
mod shim;
mod signed;
mod status;
mod urts;

pub use exit::SimulatorGuard;
pub use image::{Image, DEBUG_BUILDS};
pub use sdk::{find_device, Mode, Sdk};
pub(crate) use signed::{Signed, Thread};
pub use urts::check_runtime;
pub(crate) use urts::{generated_stub, Stub};
