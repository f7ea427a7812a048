//! A relay's batches, and the frames of typed calls in both directions.

#![no_main]

use fastsgx_fuzz::harness::tls;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    tls::run(bytes);
});
