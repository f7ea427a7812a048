//! The same sources give the same enclave, wherever they and the tools are.

use std::fs;
use std::os::unix::fs::{symlink, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{assert_mentions, checkout, Outcome, Project, MANIFEST};

/// Generates Rust and C, and compiles C with `__FILE__` from its own folder, from its output and
/// from a dependency's, with `cc` and with `cmake`.
const BUILD_SCRIPT: &str = r##"
    use std::{env, fs, path::PathBuf};
    fn main() {
        let var = |name| PathBuf::from(env::var_os(name).unwrap());
        let out = var("OUT_DIR");
        fs::write(out.join("made.rs"), "pub fn made() -> &'static str { file!() }").unwrap();
        fs::write(out.join("made.c"), "const char *made(void) { return __FILE__; }").unwrap();
        cc::Build::new()
            .files([var("CARGO_MANIFEST_DIR").join("own.c"), out.join("made.c")])
            .includes([var("DEP_HEADERS_SOURCE"), var("DEP_HEADERS_OUT")])
            .compile("mixed");
        let built = cmake::Config::new(".").build_target("other").build().join("build");
        println!("cargo:rustc-link-search={}\ncargo:rustc-link-lib=static=other", built.display());
        println!("cargo:rustc-env=THEIRS={}", var("DEP_HEADERS_OUT").display());
    }"##;

const CMAKE_LISTS: &str = "
    cmake_minimum_required(VERSION 3.10)
    project(other C)
    add_library(other STATIC other.c)";

const OWN_C: &str = r#"
    #include "kept.h"
    #include "written.h"
    const char *other(void);
    const char *own(unsigned which) {
        const char *texts[] = { __FILE__, __TIME__, kept(), written(), other() };
        return texts[which % 5];
    }"#;

const MIXED: &str = r#"#![no_std]
    include!(concat!(env!("OUT_DIR"), "/made.rs"));
    include!(concat!(env!("THEIRS"), "/written.rs"));
    mod c { extern "C" { pub fn own(which: i32) -> usize; pub fn made() -> usize; } }
    pub fn all(which: i32) {
        core::hint::black_box((made(), written(), file!(), unsafe { (c::own(which), c::made()) }));
    }"#;

const HEADERS_SCRIPT: &str = r##"
    use std::{env, fs};
    fn main() {
        let out = env::var("OUT_DIR").unwrap();
        let header = "static const char *written(void) { return __FILE__; }";
        fs::write(format!("{out}/written.h"), header).unwrap();
        fs::write(format!("{out}/written.rs"), "fn written() -> &'static str { file!() }").unwrap();
        println!("cargo:out={out}\ncargo:source={}", env::var("CARGO_MANIFEST_DIR").unwrap());
    }"##;

/// How many versions of one crate the enclave has. Two would be in order by chance too often.
const TWINS: u32 = 5;

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    Command::new("cp").arg("-r").arg(from).arg(to).succeeds();
}

/// An enclave in `parent`. Its dependencies, FastSGX among them, are in `folder`, relative to its
/// workspace.
fn project(parent: &Path, folder: &str) -> Project {
    let mut project = Project::new("same");
    // CMake cannot build in the usual folder, whose name has quotes.
    copy(&project.root, &parent.join("same"));
    project.root = parent.join("same");
    project.target = project.root.join(folder).join("../target");
    let package = |path: &str, name: &str, version: u32, rest: &str| {
        let head = format!("name = '{name}'\nversion = '{version}.0.0'\nedition = '2021'");
        project
            .write(&format!("{folder}/{path}/Cargo.toml"), &format!("[package]\n{head}\n{rest}"));
    };
    let uses = "dependencies.headers.path = '../headers'\nbuild-dependencies = { cc = '1', cmake = '0.1' }";
    project.write(
        &format!("{folder}/mixed/Cargo.toml"),
        &format!("{uses}\n[package]\nname = 'mixed'\nedition = '2021'"),
    );
    package("headers", "headers", 1, "links = 'headers'");
    for (file, text) in [
        ("mixed/build.rs", BUILD_SCRIPT),
        ("mixed/own.c", OWN_C),
        ("mixed/CMakeLists.txt", CMAKE_LISTS),
        ("mixed/other.c", "const char *other(void) { return __FILE__; }"),
        ("mixed/src/lib.rs", MIXED),
        ("headers/build.rs", HEADERS_SCRIPT),
        ("headers/kept.h", "static const char *kept(void) { return __FILE__; }"),
        ("headers/src/lib.rs", "#![no_std]"),
    ] {
        project.write(&format!("{folder}/{file}"), text);
    }
    let mut dependencies = format!("[dependencies]\nmixed.path = '../{folder}/mixed'\n");
    project.plant("mixed::all(core::hint::black_box(1));");
    for n in 1..=TWINS {
        package(&format!("twin{n}"), "twin", n, "");
        let body = format!("#[inline(never)] pub fn at(bytes: &[u8]) -> u8 {{ bytes[{n}] }}");
        project.write(&format!("{folder}/twin{n}/src/lib.rs"), &format!("#![no_std]\n{body}"));
        dependencies +=
            &format!("twin{n} = {{ package = 'twin', path = '../{folder}/twin{n}' }}\n");
        project.plant(&format!("core::hint::black_box(twin{n}::at(worker.startup_bytes()));"));
    }
    project.edit(MANIFEST, "[dependencies]\n", &dependencies);

    let fastsgx = project.root.join(folder).join("fastsgx");
    for part in ["Cargo.toml", "fastsgx-common", "fastsgx-macros", "fastsgx-trusted"] {
        copy(&checkout().join(part), &fastsgx.join(part));
    }
    let trusted = format!("fastsgx-trusted.path = '{folder}/fastsgx/fastsgx-trusted'");
    let members = "members = ['enclave']\nexclude = ['inside']\nresolver = '2'";
    project.write(
        "Cargo.toml",
        &format!("[workspace]\n{members}\n[workspace.dependencies]\n{trusted}"),
    );
    // A crate from the registry, whose panics name its files.
    project.edit(MANIFEST, "[dependencies]\n", "[dependencies]\nrustc-demangle = '0.1'\n");
    project.plant("core::hint::black_box(rustc_demangle::demangle as fn(_) -> _);");
    project
}

fn script(project: &Project, name: &str, text: &str) -> PathBuf {
    project.write(name, &format!("#!/bin/sh\n{text}\n"));
    let path = project.root.join(name);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// Gives `build` another home for cargo, a toolchain in another folder that has rust-src, flags
/// that name a folder, and wrappers of its own that log their calls.
fn relocate_tools(project: &Project, build: &mut Command) {
    let home = project.root.join("cargo home");
    let config = cargo_config2::Config::load().unwrap();
    fs::create_dir(&home).unwrap();
    for entry in fs::read_dir(config.cargo_home().unwrap()).unwrap().map(Result::unwrap) {
        if ["registry", "config", "config.toml"].iter().any(|name| entry.file_name() == *name) {
            symlink(entry.path(), home.join(entry.file_name())).unwrap();
        }
    }

    let real = Command::new("rustc").arg("--print=sysroot").succeeds();
    let libraries = "lib/rustlib/x86_64-unknown-linux-gnu";
    project.write("toolchain/lib/rustlib/src/rust/library/std/src/lib.rs", "");
    let toolchain = project.root.join("toolchain");
    symlink(Path::new(real.trim_end()).join(libraries), toolchain.join(libraries)).unwrap();
    let rustc = script(project, "toolchain/rustc", r#"exec rustc --sysroot "${0%/*}" "$@""#);

    let log = r#"echo "$CARGO_PKG_NAME" >> "$0.log""#;
    build.env("CARGO_HOME", home).env("RUSTC", rustc).env("CARGO_INCREMENTAL", "1");
    build.env("CARGO_ENCODED_RUSTFLAGS", format!("-L{}", project.root.display()));
    build.env("RUSTC_WRAPPER", script(project, "wrapper", &format!("{log}; exec \"$@\"")));
    build.env("CC", script(project, "compiler", &format!("{log}; exec cc \"$@\"")));
    build.env("LD_RUN_PATH", &project.root);
}

/// Builds the enclave in two ways that share no folder, and returns each project and its output.
fn build_twice(arguments: &[&str]) -> [(Project, PathBuf, TempDir); 2] {
    [("../outside/crates", false), ("inside/crates", true)].map(|(folder, has_other_tools)| {
        let parent = TempDir::with_prefix("a build ").unwrap();
        let project = project(parent.path(), folder);
        let mut build = project.tool(arguments);
        if has_other_tools {
            relocate_tools(&project, &mut build);
        }
        let output = build.succeeds().lines().next().unwrap().into();
        (project, output, parent)
    })
}

#[test]
#[ignore = "needs cmake and make"]
fn cmake_cc_and_rustc_give_one_library_in_any_folder_and_the_users_wrappers_run() {
    let [(_, one, _kept), (second, other, _also_kept)] = build_twice(&["build", "--lib"]);
    let [one, other] = [one, other].map(|path| fs::read(path).unwrap());
    let names = [
        "/crate/mixed-0.0.0/src/lib.rs",
        "/crate/mixed-0.0.0/own.c",
        "/crate/mixed-0.0.0/other.c",
        "/generated/mixed-0.0.0/made.rs",
        "/generated/mixed-0.0.0/made.c",
        "/generated/dependency/written.rs",
        "/generated/dependency/written.h",
        "/crate/dependency/kept.h",
        "/crate/fastsgx-common-",
        "/crate/rustc-demangle-0.1",
    ];
    let text = String::from_utf8_lossy(&other);
    names.iter().for_each(|name| assert!(text.contains(name), "the library lacks {name}"));
    assert!(one == other, "the libraries differ");

    let log = |name| fs::read_to_string(second.root.join(name)).unwrap();
    assert_mentions(log("wrapper.log"), &["same-enclave", "fastsgx-common", "cc"]);
    assert_mentions(log("compiler.log"), &["mixed"]);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn an_image_has_the_same_measurement_in_any_folder() {
    let [(first, one, _kept), (second, other, _also_kept)] = build_twice(&["build"]);
    let measurement = first.measurement(&one);
    assert_eq!(second.measurement(&other), measurement);
    first.edit("../outside/crates/twin1/src/lib.rs", "bytes[1]", "bytes[9]");
    assert_ne!(first.measurement(&first.build(&[])), measurement);
}

#[test]
fn a_fork_may_have_the_name_and_version_of_a_crate_from_the_registry() {
    let project = Project::new("fork");
    project.write("../hex/Cargo.toml", "[package]\nname = 'hex'\nversion = '0.4.3'");
    project.write("../hex/src/lib.rs", "#![no_std]\npub fn forked() {}");
    let both = "[dependencies]\nhex = { version = '=0.4.3', default-features = false }\n\
                fork = { package = 'hex', path = '../../hex' }\n";
    project.edit(MANIFEST, "[dependencies]\n", both);
    project.plant("fork::forked(); hex::decode_to_slice([], &mut []).unwrap();");
    project.check(project.build(&["--lib"])).succeeds();
}

#[test]
fn an_error_names_the_real_file() {
    let project = Project::new("located");
    project.plant("misspelt();");
    project.tool(&["build", "--lib"]).fails_with(&["--> enclave/src/lib.rs:"]);
    project.write("../outside/Cargo.toml", "[package]\nname = 'outside'");
    project.write("../outside/src/lib.rs", "misspelt");
    project.edit(MANIFEST, "[dependencies]\n", "[dependencies]\noutside.path = '../../outside'\n");
    let file = project.root.join("../outside/src/lib.rs").canonicalize().unwrap();
    project.tool(&["build", "--lib"]).fails_with(&[&format!("--> {}:1", file.display())]);
}
