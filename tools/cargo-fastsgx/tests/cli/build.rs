//! `build`, as far as it goes without an SDK.

use std::fs;

use tempfile::tempdir;

use crate::support::{checkout, tool, Outcome, Project, ENCLAVE, MANIFEST};

const MACRO: &str = "fastsgx_trusted::enclave_main!(start_routine);";

#[test]
fn a_library_and_its_edl_need_no_sdk() {
    let project = Project::new("library");
    let printed = project.tool(&["build", "--lib", "--out", "o u t"]).without_sdk().succeeds();
    let out = project.root.canonicalize().unwrap().join("o u t");
    let (library, edl) = (out.join("liblibrary_enclave.a"), out.join("fastsgx.edl"));
    assert_eq!(printed, format!("{}\n{}\n", library.display(), edl.display()));
    let original = checkout().join("fastsgx-trusted/fastsgx.edl");
    assert_eq!(fs::read(edl).unwrap(), fs::read(original).unwrap());
    project.check(library).without_sdk().succeeds();
}

#[test]
fn the_users_flags_join_the_enclaves() {
    let mut project = Project::new("flags");
    // Other flags would evict what the other tests have compiled.
    project.target.push("flags");
    project.plant(
        r#"#[cfg(not(all(mine, panic = "abort", curve25519_dalek_backend = "serial",
               target_feature = "aes", target_feature = "pclmulqdq", target_feature = "ssse3")))]
           compile_error!("a flag is missing");"#,
    );
    project.tool(&["build", "--lib"]).env("RUSTFLAGS", "--cfg mine").succeeds();
    project.write(".cargo/config.toml", r#"build.rustflags = ["--cfg", "mine"]"#);
    project.edit(ENCLAVE, "is missing", "of the configuration is missing");
    project.build(&["--lib"]);
}

#[test]
fn bad_metadata_names_the_key() {
    let project = Project::new("metadata");
    for (line, cure) in [
        ("thread = 2", "the keys are threads,"),
        ("threads = 0", "from 1 to 65535"),
        (r#"threads = "2""#, "whole number"),
        (r#"heap = "64 MB""#, "KiB, MiB or GiB"),
        (r#"heap = "99999999999999 GiB""#, "KiB, MiB or GiB"),
        ("heap = -4096", "KiB, MiB or GiB"),
        ("heap = 5000", "multiple of 4 KiB"),
        (r#"stack = "4 KiB""#, "the least is 8 KiB"),
        (r#"tcs-policy = "free""#, r#""unbound" or "bound""#),
        ("product-id = 65536", "from 0 to 65535"),
        ("security-version = 1.5", "whole number"),
    ] {
        project.set_metadata(line);
        project.tool(&["build", "--lib"]).fails_with(&[line, cure, MANIFEST]);
    }
}

#[test]
fn an_enclave_that_links_std_is_told_so() {
    let project = Project::new("with std");
    project.edit(ENCLAVE, "#![no_std]", "");
    project.tool(&["build", "--lib"]).fails_with(&["links `std`", "#![no_std]"]);
}

#[test]
fn an_enclave_without_the_macro_is_told_so() {
    let project = Project::new("no macro");
    let cure = ["no entry point", "enclave_main!"];
    project.edit(ENCLAVE, MACRO, "");
    project.tool(&["build", "--lib"]).fails_with(&cure);
    // With `std` it compiles.
    project.edit(ENCLAVE, "#![no_std]", "");
    project.tool(&["build", "--lib"]).fails_with(&cure);
}

#[test]
fn a_compiler_error_is_shown() {
    let project = Project::new("typo");
    project.plant("misspelt();");
    project.tool(&["build", "--lib"]).fails_with(&["`misspelt`", "cannot build `typo-enclave`"]);
}

#[test]
fn what_is_missing_is_named() {
    let project = Project::new("missing");
    project.tool(&["build", "--sim"]).without_sdk().fails_with(&["SGX_SDK", "--native"]);
    project.tool(&["build"]).env("SGX_MODE", "maybe").fails_with(&["HW or SIM"]);
    project.tool(&["build", "-p", "other"]).fails_with(&["`other`", "missing-enclave"]);
    project.tool(&["build", "-p", "missing-host"]).fails_with(&["has no library"]);
    project.edit(MANIFEST, "metadata.fastsgx", "metadata.other");
    project.tool(&["build"]).fails_with(&["no enclave crate", "[package.metadata.fastsgx]"]);
    tool(tempdir().unwrap().path(), &["build"]).fails_with(&["Cargo.toml"]);
}

#[test]
fn options_that_contradict_are_refused() {
    let folder = tempdir().unwrap();
    for arguments in [
        &["build", "--sim", "--native"][..],
        &["build", "--lib", "--key", "key.pem"],
        &["build", "--threads", "0"],
        &["run", "--lib"],
    ] {
        tool(folder.path(), arguments).fails_with(&[arguments[1]]);
    }
}
