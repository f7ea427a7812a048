//! One C application, linked with Intel's switchless libraries and with ours, in the simulator.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use fastsgx_untrusted::internal::Sdk;

const HERE: &str = env!("CARGO_MANIFEST_DIR");
/// What each scenario prints, after a line that names it.
const EXPECTED: &str = include_str!("application/expected.txt");

/// Returns the folder with both builds.
fn build() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("switchless-conformance");
    let mut script = Command::new("bash");
    script.current_dir(HERE).args(["../build.sh", "application"]).arg(&folder);
    assert!(script.env("SGX_SDK", Sdk::find().unwrap().root).status().unwrap().success());
    folder
}

/// Runs the host in one folder with the enclave in another.
fn run(host: &Path, enclave: &Path, scenario: &str) -> Output {
    let image = enclave.join("enclave.signed.so");
    Command::new(host.join("host")).arg(image).arg(scenario).output().unwrap()
}

fn transcript(folder: &Path, scenario: &str) -> String {
    let output = run(folder, folder, scenario);
    assert!(output.status.success(), "{scenario} in {}: {output:?}", folder.display());
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(warnings.is_empty() || scenario == "limits", "{scenario}: {warnings}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn an_application_gives_the_same_results_with_both_libraries() {
    let folder = build();
    let [intel, ours] = ["intel", "fastsgx"].map(|library| folder.join(library));
    let scenarios = Vec::from_iter(EXPECTED.split("== ").filter_map(|text| text.split_once('\n')));
    assert_eq!(scenarios.len(), 15);
    for (scenario, expected) in scenarios {
        assert_eq!(transcript(&intel, scenario), expected, "{scenario} with Intel's libraries");
        assert_eq!(transcript(&ours, scenario), expected, "{scenario} with ours");
    }

    // These have no defined result with Intel's libraries.
    assert_eq!(transcript(&ours, "destroy_in_storm"), "0 wrong\n");
    let warnings = String::from_utf8(run(&ours, &intel, "limits").stderr).unwrap();
    assert!(warnings.contains("the enclave has another switchless library"), "{warnings}");

    // The simulator unmaps an enclave at exit, and whether a thread is running in it then is chance.
    for (scenario, status, expected) in [
        ("exit_with_workers", 7, "destructor: 0 wrong, 0 idle events\n"),
        ("exit_in_call", 7, "no newline flushes this"),
        ("exit_in_ocall", 42, "exiting on a worker\n"),
    ] {
        for _ in 0..10 {
            let output = run(&ours, &ours, scenario);
            assert_eq!(output.status.code(), Some(status), "{scenario}: {output:?}");
            assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
        }
    }
}
