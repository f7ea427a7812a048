//! Calls on a small region, with the host's writes in between.

#![no_main]

use fastsgx_fuzz::{harness::region, verdict};
use libfuzzer_sys::{fuzz_target, Corpus};

fuzz_target!(|bytes: &[u8]| -> Corpus { verdict(&region::run(bytes, &|_, _| ())) });
