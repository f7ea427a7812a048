//! Any bytes as a request to a dispatcher, and as the reply to a client.

#![no_main]

use fastsgx_fuzz::harness::service;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| drop(service::run(bytes)));
