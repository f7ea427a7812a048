//! Changed quotes, collateral and RA-TLS certificates.

#![no_main]

use fastsgx_fuzz::harness::evidence;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    evidence::run(bytes);
});
