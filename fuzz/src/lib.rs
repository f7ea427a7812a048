//! The harness of `tests/hostile`, for libFuzzer.

#[path = "../../tests/hostile/harness/mod.rs"]
pub mod harness;

use harness::region::Summary;
use libfuzzer_sys::Corpus;

/// Keeps inputs that use up a call's bound out of the corpus: their mutants would take all the time.
pub fn verdict(summary: &Summary) -> Corpus {
    if summary.is_stuck() {
        Corpus::Reject
    } else {
        Corpus::Keep
    }
}
