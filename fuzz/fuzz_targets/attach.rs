//! Entries into an enclave with any header and arguments, and then a few calls.

#![no_main]

use fastsgx_fuzz::{harness::attach, verdict};
use libfuzzer_sys::{fuzz_target, Corpus};

fuzz_target!(|bytes: &[u8]| -> Corpus { verdict(&attach::run(bytes, &|_, _| ()).0) });
