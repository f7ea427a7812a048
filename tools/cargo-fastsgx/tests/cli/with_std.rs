//! Projects whose enclave uses `std`.

use std::fs;

use crate::support::{
    assert_mentions, checkout, Outcome, Project, ANSWER, ENCLAVE, HOST, MANIFEST,
};

#[test]
fn a_new_project_has_std_logs_natively_and_passes_the_checks_without_an_sdk() {
    let project = Project::with_std("with std");
    project.plant(r#"println!("{}", std::collections::HashSet::from([1, 1]).len());"#);
    let output =
        project.tool(&["run", "--native"]).without_sdk().env_remove("RUST_LOG").output().unwrap();
    assert_mentions(String::from_utf8_lossy(&output.stderr), &["a worker has started"]);
    assert_eq!(String::from_utf8_lossy(&output.stdout), format!("1\n{ANSWER}"));
    project.tool(&["build", "--lib"]).without_sdk().succeeds();

    project.edit(ENCLAVE, "fastsgx_std::enclave_main", "fastsgx_trusted::enclave_main");
    project.tool(&["build", "--lib"]).fails_with(&["links `std`", "fastsgx_std::enclave_main!"]);
}

/// Follows the page about `std`, whose service must be that of the example.
fn follow_the_manual(name: &str, mode: &str) {
    let read = |file: &str| fs::read_to_string(checkout().join(file)).unwrap();
    let page = read("docs/std.md");
    let blocks = page.split("```rust\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let [enclave, run] = Vec::from_iter(blocks).try_into().unwrap();
    // The example differs only in its imports, and in serving over TLS.
    let service =
        &enclave[enclave.find("const STORAGE").unwrap()..enclave.find("/// Serves").unwrap()];
    assert_mentions(read("examples/secrets/enclave/src/lib.rs"), &[service]);

    let project = Project::with_std(name);
    for command in
        page.lines().filter_map(|line| line.strip_prefix("cargo add -p secrets-enclave "))
    {
        let mut add = test_support::cargo(&format!("add --offline {command} --manifest-path"));
        add.arg(project.root.join(MANIFEST)).succeeds();
    }
    project.write(ENCLAVE, enclave);
    project.edit(HOST, "use enclave::{PING, PONG};\n", "");
    let host = fs::read_to_string(project.root.join(HOST)).unwrap();
    project.edit(HOST, &host[host.find("fn run").unwrap()..host.find("fn main").unwrap()], run);

    let id = project.tool(&["run", mode, "--", "door", "1234"]).succeeds();
    assert_eq!(project.tool(&["run", mode, "--", id.trim()]).succeeds(), "1234\n");
    project
        .tool(&["run", mode, "--", "door"])
        .fails_with(&["opened 1 secrets", "no secret has that id"]);
}

#[test]
fn the_manuals_service_runs_natively() {
    follow_the_manual("native manual", "--native");
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn the_manuals_service_runs_signed() {
    follow_the_manual("signed manual", "--sim");
}
