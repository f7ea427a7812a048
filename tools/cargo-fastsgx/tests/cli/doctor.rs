//! `doctor`, on a machine that lacks things.

use tempfile::tempdir;

use crate::support::{assert_mentions, tool, Outcome};

#[test]
fn without_an_sdk_native_is_ready() {
    let report = tool(tempdir().unwrap().path(), &["doctor"]).without_sdk().succeeds();
    assert_mentions(&report, &["has    Rust: rustc", "lacks  SDK: ", "set it to the folder"]);
    assert_mentions(&report, &["run --native  ready", "run --sim     needs: SDK\n", "SGX device"]);
    assert_mentions(&report, &["quoting library: ", "collateral library: ", "quotes on hardware"]);
}

#[test]
fn each_missing_program_has_a_cure() {
    let empty = tempdir().unwrap();
    let mut doctor = tool(empty.path(), &["doctor"]);
    doctor.env_clear().env("HOME", empty.path()).env("PATH", empty.path()).env("SGX_MODE", "maybe");
    let cures = ["install Rust", "install gcc", "install openssl", "HW or SIM"];
    let report = doctor.without_sdk().succeeds();
    assert_mentions(&report, &cures);
    assert!(!report.contains("ready"), "{report}");
}
