//! The trusted functions of `baseline.edl`, over the same maps as the maps example's.
//!
//! A host may use this crate for the answers' names. Only an image exports the functions.

#![no_std]

extern crate alloc;

#[cfg_attr(not(baseline_image), allow(dead_code))]
mod bare;
#[cfg_attr(not(baseline_image), allow(dead_code))]
mod calls;

/// The call did what it was asked. For a get, the value is in the caller's buffer.
pub const DONE: u64 = 0;
/// The key has no value.
pub const MISSING: u64 = 1;
/// The call was malformed or the map is full. It is neither a slot nor `NO_SLOT`.
pub const REFUSED: u64 = u64::MAX - 1;

/// A value that starts a cache line, where it is copied fastest.
#[repr(C, align(64))]
pub struct Aligned(pub maps_enclave::protocol::Value);
