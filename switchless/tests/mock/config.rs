//! Settings in both widths, and libraries that do not belong together.

use std::mem::transmute_copy;

use fastsgx_uswitchless::{Kind, RawConfig};
use switchless_common::{Settings, Status, Width};

use crate::sdk::start;
use crate::support::raw;

#[test]
fn both_widths_have_intels_layout_and_defaults() {
    assert_eq!([size_of::<RawConfig<u32>>(), size_of::<RawConfig<u64>>()], [56, 72]);
    let settings = |pool, retries_before_fallback, retries_before_sleep| Settings {
        pool,
        untrusted_workers: 2,
        trusted_workers: 3,
        retries_before_fallback,
        retries_before_sleep,
    };
    let cases = [
        ([0u32, 2, 3, 0, 0], settings(64, 20_000, 20_000)),
        ([8, 2, 3, 4, 5], settings(512, 4, 5)),
    ];
    for (numbers, expected) in cases {
        assert_eq!(raw(numbers).check().unwrap().settings, expected);
        assert_eq!(raw(numbers.map(u64::from)).check().unwrap().settings, expected);
    }
}

#[test]
fn a_setting_past_its_limit_is_named() {
    let cases = [
        ([9, 1, 1, 0, 0], "pool_size_qwords is 9"),
        ([1 << 58, 1, 1, 0, 0], "make it at most 8"),
        ([0, 0, 0, 0, 0], "both 0"),
        ([0, 1, 1025, 0, 0], "at most 1024"),
        ([0, u64::MAX, 1, 0, 0], "at most 1024"),
    ];
    for (numbers, words) in cases {
        let error = raw(numbers).check().unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn settings_of_the_other_width_are_refused_with_the_cure() {
    // One worker of each kind, in 32-bit fields.
    let misread = raw([1u64 << 32, 1, 0, 0, 0]);
    assert!(misread.check().unwrap_err().contains("--config-bits 32"));

    // SAFETY: the source is the larger, and the number that becomes a callback is never called.
    let misread: RawConfig<u32> = unsafe { transmute_copy(&raw([0u64, 1, 1, 500, 0])) };
    assert!(misread.check().unwrap_err().contains("--config-bits 64"));

    // One trusted worker alone, in 64-bit fields, looks like no workers.
    let error = raw([0u32, 0, 0, 0, 1]).check().unwrap_err();
    assert!(error.contains("both 0") && error.contains("--config-bits 64"), "{error}");
}

#[test]
fn a_mistake_in_both_widths_draws_no_advice_about_the_width() {
    for numbers in [[0u32; 5], [1, 0, 0, 20_000, 20_000], [9, 1, 1, 0, 0], [0, 2000, 1, 0, 0]] {
        for error in [raw(numbers).check(), raw(numbers.map(u64::from)).check()] {
            let error = error.unwrap_err();
            assert!(!error.contains("--config-bits"), "{error}");
        }
    }
}

#[test]
fn an_enclave_from_an_sdk_of_the_other_width_draws_a_warning() {
    for (width, is_wrong) in [(Width::Narrow, true), (Width::Wide, false)] {
        let (process, enclave) = start([1, 0], [0, 0]);
        enclave.sdk_width.set(width).unwrap();
        enclave.start();
        let warnings = process.machine.warnings.lock().unwrap();
        assert_eq!(warnings.contains("--config-bits 32"), is_wrong, "{warnings}");
    }
}

#[test]
fn an_enclave_that_does_not_attach_draws_a_warning_and_gets_ordinary_calls() {
    let cases =
        [(Status::SUCCESS, "another switchless library"), (Status::INVALID_PARAMETER, "refused")];
    for (status, words) in cases {
        let (process, enclave) = start([1, 1], [0, 0]);
        enclave.foreign_init.set(status).unwrap();
        assert!(!enclave.call(Kind::Trusted, || ()));
        assert!(process.machine.warnings.lock().unwrap().contains(words));
    }
}
