//! `verify`, on the real quote in the package of the crate `dcap-qvl`. The tests of `fastsgx-tlsd` give
//! it certificates.

use std::fs;
use std::process::Command;

use tempfile::tempdir;
use test_support::file_of_package;

use crate::support::{assert_mentions, tool, Outcome};

const JULY: &str = "--at 2025-07-01T02:00:00+02:00";
const ALLOWED: &str =
    "--allow-status ConfigurationAndSWHardeningNeeded --allow-advisory INTEL-SA-00289,INTEL-SA-00615";

#[test]
fn the_real_quote_passes_only_if_every_check_does() {
    let (sample, folder) = (file_of_package("dcap-qvl", "sample"), tempdir().unwrap());
    let mut quote = fs::read(sample.join("sgx_quote")).unwrap();
    let json = fs::read_to_string(sample.join("sgx_quote_collateral.json")).unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    write("quote", &quote);
    write("json", format!("\u{feff}{}", json.replace('\n', "\r\n")).as_bytes());
    let verify = |arguments: String| -> Command {
        tool(folder.path(), &Vec::from_iter(["verify"].into_iter().chain(arguments.split(' '))))
    };
    let failure = |arguments| {
        let output = verify(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stdout).unwrap()
    };

    let [enclave, signer] = [112, 176].map(|at| hex::encode(&quote[at..][..32]));
    let passing = format!("quote --collateral json {JULY} {ALLOWED}");
    let report = verify(format!("{passing} --enclave {enclave} --signer {signer}")).succeeds();
    assert_mentions(&report, &[&enclave, &signer, "Intel SGX Root CA", "INTEL-SA-00615"]);
    assert!(!report.contains("FAILED"), "{report}");

    let status =
        ["status     ConfigurationAndSWHardeningNeeded", "FAILED  the platform", "--allow-status"];
    assert_mentions(failure(format!("quote --collateral json {JULY}")), &status);
    assert_mentions(
        failure(format!("quote {JULY}")),
        &["ok      the quote's signatures", "no collateral"],
    );
    let late = format!("quote --collateral json --at 2025-08-01T00:00:00Z {ALLOWED}");
    assert_mentions(failure(late), &["expired at 2025-07-19"]);
    assert_mentions(failure(format!("{passing} --enclave {signer}")), &["FAILED  the enclave"]);
    quote[112] ^= 1;
    write("quote", &quote);
    assert_mentions(failure(passing), &["FAILED  the quote's signatures"]);

    write("hex", hex::encode(&quote).as_bytes());
    verify("hex".into()).fails_with(&["hex is neither", "decode hex"]);
    verify("missing".into()).fails_with(&["cannot read missing"]);
    verify("/dev/zero".into()).fails_with(&["longer than 1 MiB"]);
    verify("quote --collateral hex".into())
        .fails_with(&["cannot read hex", "collateral is malformed"]);
    verify("quote --at 2025-07-01".into()).fails_with(&["2025-07-01T00:00:00Z"]);
    verify("quote --allow-status Fine".into()).fails_with(&["SWHardeningNeeded"]);
}
