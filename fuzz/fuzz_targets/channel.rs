//! Frames for a channel, from the host and from a peer that has the keys.

#![no_main]

use fastsgx_fuzz::harness::channel;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| drop(channel::run(bytes)));
