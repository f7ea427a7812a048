//! A hostile host, driven by a string of bytes. The seeded tests and the targets in `fuzz/` share
//! it. Every finding is a panic, a fault or a call that does not return.

pub mod attach;
pub mod calls;
pub mod channel;
pub mod evidence;
pub mod frames;
pub mod heap;
pub mod host;
pub mod input;
pub mod map;
pub mod pages;
pub mod poke;
pub mod processor;
pub mod region;
pub mod requests;
pub mod service;
mod specimens;
pub mod tls;
pub mod zoo;
