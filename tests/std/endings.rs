//! What leaves an enclave that fails.

use std_enclave::SECRET;
use test_support::*;

use crate::enclave;
use crate::text::{streams, Lines};

/// Runs a case that fails its enclave, and returns the text of `join`'s error.
fn fail(case: &str, debug: bool) -> Option<String> {
    let (runtime, _) = config().initialize([enclave(case).debug(debug)]).unwrap();
    let text = panic_text(runtime.new_worker(E1).unwrap());
    runtime.shutdown().unwrap();
    text
}

#[on_signed_enclaves(alone)]
fn a_panic_lets_out_the_last_log_lines_and_nothing_else() {
    let lines = Lines::install(log::LevelFilter::Trace);
    for case in ["panics", "default_hook", "printing_hook", "logging_hook"] {
        assert_eq!(streams(|| assert_eq!(fail(case, false), None)), ["", ""], "{case}");
        assert_eq!(lines.take(), ["INFO std_enclave::endings enclave 1: the last line"]);
    }
}

#[on_signed_enclaves(alone)]
fn a_debug_enclave_gives_the_text_whatever_its_hook() {
    assert_mentions(fail("panics", true).unwrap(), &[SECRET, "endings.rs"]);
    for (case, stream) in [("default_hook", 1), ("printing_hook", 0)] {
        assert_mentions(&streams(|| drop(fail(case, true)))[stream], &[SECRET]);
    }
}

#[on_signed_enclaves(alone)]
fn abort_exit_and_an_exhausted_heap_fail_only_the_enclave() {
    for (case, cause) in [("aborts", "abort"), ("exits", "exit"), ("exhausts", "heap")] {
        assert_eq!(streams(|| assert_eq!(fail(case, false), None)), ["", ""], "{case}");
        assert_mentions(fail(case, true).unwrap(), &[cause]);
    }
}

#[on_signed_enclaves(alone)]
fn no_other_worker_prints_what_a_hook_has_left_unfinished() {
    let [secret, shown] = [false, true].map(|debug| {
        streams(|| {
            let (runtime, _) =
                config().initialize([enclave("flushed_later").debug(debug)]).unwrap();
            let workers = [E1; 2].map(|eid| runtime.new_worker(eid).unwrap());
            assert_eq!(workers.into_iter().filter_map(|worker| worker.join().err()).count(), 1);
        })
    });
    assert_eq!([secret, shown], [["", ""], [SECRET, ""]]);
}
