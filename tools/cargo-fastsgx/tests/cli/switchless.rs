//! `switchless`, and linking what it builds. No test here needs an SDK.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{assert_mentions, checkout, tool, Outcome, Project};

const TRUSTED: &str = "libfastsgx_tswitchless.a";
const UNTRUSTED: &str = "libfastsgx_uswitchless.a";

/// The command, in a folder that is no cargo workspace. It writes to that folder.
fn switchless(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = tool(folder, &["switchless", "--locked", "--out", "."]);
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("the switchless libraries, shared");
    command.args(arguments).env("CARGO_TARGET_DIR", target).without_sdk();
    command
}

fn built(arguments: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    switchless(folder.path(), arguments).succeeds();
    folder
}

fn symbols(archive: PathBuf, which: &str) -> BTreeSet<String> {
    let listing = Command::new("nm").args(["--extern-only", which]).arg(archive).succeeds();
    let lines = listing.lines().filter(|line| !line.ends_with(':'));
    lines.filter_map(|line| Some(line.split_whitespace().last()?.to_owned())).collect()
}

/// Compiles one of the programs beside this file, and links the whole of `archive` into it.
fn link(folder: &Path, source: &str, archive: &str) -> Command {
    let mut cc = Command::new("cc");
    cc.current_dir(folder)
        .arg(checkout().join("tools/cargo-fastsgx/tests/cli/switchless").join(source));
    cc.args(["-o", "program", "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]);
    cc
}

#[test]
fn the_archives_export_only_intels_names_and_need_little() {
    let folder = TempDir::new().unwrap();
    // A project's own compiler, such as Teaclave's, does not build the libraries.
    let mut command = switchless(folder.path(), &["--config-bits", "64"]);
    assert_mentions(command.env("RUSTUP_TOOLCHAIN", "none-such").succeeds(), &[TRUSTED, UNTRUSTED]);

    let list = |archive, which| Vec::from_iter(symbols(folder.path().join(archive), which));
    assert_eq!(
        list(TRUSTED, "--defined-only"),
        ["sgx_ocall_switchless", "sl_init_switchless", "sl_run_switchless_tworker"]
    );
    assert_eq!(
        list(UNTRUSTED, "--defined-only"),
        [
            "sl_destroy_uswitchless",
            "sl_init_uswitchless",
            "sl_uswitchless_check_switchless_ocall_fallback",
            "sl_uswitchless_do_switchless_ecall",
            "sl_uswitchless_on_first_ecall",
        ]
    );
    // Intel's trusted libraries and Teaclave's both have these. The version is optional.
    let offered = "abort memcpy memmove memset memcmp bcmp strlen g_ecall_table sgx_ocall \
                   sgx_is_enclave_crashed sgx_is_outside_enclave sgx_tstdc_version";
    for needed in list(TRUSTED, "--undefined-only") {
        assert!(offered.split_whitespace().any(|name| name == needed), "it needs {needed}");
    }
    tool(folder.path(), &["check", TRUSTED]).succeeds();
}

#[test]
fn the_trusted_archive_links_beside_another_rust_library() {
    let folder = built(&["--config-bits", "64"]);
    let other = Project::new("beside").build(&["--lib"]);
    link(folder.path(), "enclave.c", TRUSTED)
        .arg(other)
        .args(["-Wl,--gc-sections,--undefined=fastsgx_ecall"])
        .succeeds();
    Command::new(folder.path().join("program")).succeeds();
}

#[test]
fn the_untrusted_archive_registers_beside_another_rust_library_and_reads_its_own_width() {
    for (bits, other_bits) in [("32", "64"), ("64", "32")] {
        let folder = built(&["--config-bits", bits]);
        let folder = folder.path();
        let other = "#[no_mangle] extern \"C\" fn catches() -> bool {
            std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err()
        }";
        fs::write(folder.join("other.rs"), other).unwrap();
        let mut rustc = Command::new("rustc");
        rustc.arg("--crate-type=staticlib").arg(folder.join("other.rs"));
        rustc.arg("--out-dir").arg(folder).succeeds();
        let program = |bits| {
            let mut cc = link(folder, "host.c", UNTRUSTED);
            cc.args(["libother.a", "-pthread", "-ldl", &format!("-DNUMBER=uint{bits}_t")])
                .succeeds();
            Command::new(folder.join("program"))
        };
        assert_eq!(program(bits).succeeds(), "2 untrusted, 3 trusted\n");
        program(other_bits).fails_with(&[&format!("--config-bits {other_bits}")]);
    }
}

#[test]
fn lvi_fences_the_trusted_archive() {
    let fences = |lvi: &[&str]| {
        let folder = built(&[&["--config-bits", "64"], lvi].concat());
        let code = Command::new("objdump").arg("-d").arg(folder.path().join(TRUSTED)).succeeds();
        assert_eq!(symbols(folder.path().join(TRUSTED), "--defined-only").len(), 3);
        code.matches("lfence").count()
    };
    let [plain, cf, load] = [&[][..], &["--lvi", "cf"], &["--lvi", "load"]].map(fences);
    assert!(plain < cf && cf < load, "{plain}, {cf}, {load}");
}

#[test]
fn the_width_comes_from_the_sdks_header_and_is_never_guessed() {
    let (folder, sdk) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    switchless(folder.path(), &[]).fails_with(&["--config-bits 32", "SGX_SDK"]);

    ["lib64", "include"].iter().for_each(|name| fs::create_dir(sdk.path().join(name)).unwrap());
    fs::write(sdk.path().join("lib64/libsgx_urts_sim.so"), "").unwrap();
    let cases = [
        ("\tuint32_t  num_tworkers; // a comment", "the 32-bit settings"),
        ("uint64_t num_tworkers;", "the 64-bit settings"),
        ("size_t num_tworkers;", "declares no num_tworkers"),
    ];
    for (header, words) in cases {
        fs::write(sdk.path().join("include/sgx_uswitchless.h"), header).unwrap();
        // The wrong path stops it before it builds.
        switchless(folder.path(), &["--path", "."]).env("SGX_SDK", sdk.path()).fails_with(&[words]);
    }
    switchless(folder.path(), &["--config-bits", "32", "--path", "."])
        .fails_with(&["is not a checkout of FastSGX"]);
}
