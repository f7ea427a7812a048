//! The enclave's half of switchless calls, in the place of Intel's `libsgx_tswitchless.a`.
//!
//! `cargo fastsgx switchless` builds this crate with `--cfg fastsgx_archive`, which binds it to the
//! SDK's trusted runtime and exports the three functions that an EDL's stubs call.

#![no_std]

#[cfg(any(fastsgx_archive, clippy))]
#[cfg_attr(not(fastsgx_archive), allow(dead_code))]
mod archive;
mod library;
mod trts;

pub use library::Library;
pub use trts::{Ecall, Trts};
