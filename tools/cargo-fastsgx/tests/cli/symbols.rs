//! Symbols that an enclave does not have, and the crates that want them.

use std::collections::BTreeSet;
use std::process::Command;

use fastsgx_untrusted::internal::Sdk;

use crate::support::{Outcome, Project, MANIFEST};

/// A crate whose calls are all inlined into its user.
const HELPER: &str = r#"#![no_std]
    extern "C" { fn getpid() -> i32; fn getuid() -> i32; fn fork() -> i32; fn of_my_enclave(); }
    #[inline] pub fn inlined() -> i32 { unsafe { of_my_enclave(); getpid() } }
    pub fn generic<T: From<i32>>() -> T { unsafe { getuid() }.into() }
    pub fn unused() -> i32 { unsafe { fork() } }"#;

/// A crate that bundles C, in which one function and one object are not used.
const BUNDLE: [(&str, &str); 4] = [
    ("src/lib.rs", r#"#![no_std] extern "C" { pub fn bundled() -> i32; }"#),
    (
        "used.c",
        "int getppid(void), pause(void), getgid(void) __attribute__((weak));
         static __attribute__((noinline)) int inner(void) { return getppid(); }
         int bundled(void) { return inner() + (getgid ? getgid() : 0); }
         int unused(void) { return pause(); }",
    ),
    ("unused.c", "void sync(void); __attribute__((constructor)) void first(void) { sync(); }"),
    (
        "build.rs",
        r#"fn main() {
               let (here, out) = (env!("CARGO_MANIFEST_DIR"), std::env::var("OUT_DIR").unwrap());
               let script = "cc -O1 -fPIC -ffunction-sections -c \"$0\"/*.c && ar crs libbundle.a *.o";
               let mut sh = std::process::Command::new("sh");
               assert!(sh.args(["-c", script, here]).current_dir(&out).status().unwrap().success());
               println!("cargo:rustc-link-search={out}\ncargo:rustc-link-lib=static=bundle");
           }"#,
    ),
];

fn add_crate(project: &Project, name: &str, files: &[(&str, &str)]) {
    let manifest = format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'");
    project.write(&format!("{name}/Cargo.toml"), &manifest);
    files.iter().for_each(|(file, text)| project.write(&format!("{name}/{file}"), text));
    let dependency = format!("[dependencies]\n{name}.path = '../{name}'");
    project.edit(MANIFEST, "[dependencies]", &dependency);
}

/// Builds an enclave with both crates, and returns the error's lines that name a symbol.
fn refused(name: &str, build: impl Fn(&Project) -> Command) -> Vec<String> {
    let project = Project::new(name);
    add_crate(&project, "helper", &[("src/lib.rs", HELPER)]);
    add_crate(&project, "bundle-sys", &BUNDLE);
    project.plant(
        "core::hint::black_box((helper::inlined(), helper::generic::<i64>()));
         unsafe { bundle_sys::bundled() };",
    );
    let said = build(&project).args(["--out", "out"]).fails_with(&["only the SDK's C library"]);
    assert!(!project.root.join("out").exists());
    said.lines().filter(|line| line.contains("wanted by")).map(|line| line.trim().into()).collect()
}

const SYSTEM_CALLS: [&str; 3] = [
    "getpid, wanted by the crate `helper` in helper::inlined",
    "getppid, wanted by the crate `bundle_sys` in inner",
    "getuid, wanted by the crate `helper` in helper::generic",
];

#[test]
fn a_library_is_refused_for_the_system_calls_that_it_reaches() {
    let lines = refused("wants library", |project| {
        let mut build = project.tool(&["build", "--lib"]);
        build.without_sdk();
        build
    });
    assert_eq!(lines, SYSTEM_CALLS);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn an_image_is_refused_for_every_unknown_symbol_that_it_reaches() {
    let lines = refused("wants image", |project| project.tool(&["build", "--sim"]));
    assert_eq!(lines[..3], SYSTEM_CALLS);
    assert_eq!(lines[3..], ["of_my_enclave, wanted by the crate `helper` in helper::inlined"]);
}

#[test]
fn a_library_may_call_the_sdk_and_its_own_c_enclave() {
    let project = Project::new("calls c");
    let calls = |names: &str| {
        let each = |name| format!(r#"{{ extern "C" {{ fn {name}(); }} unsafe {{ {name}() }} }}"#);
        String::from_iter(names.split(' ').map(each))
    };
    let helper = format!("#![no_std] pub fn f() {{ {} }}", calls("ocall_log strtok sgx_seal_data"));
    add_crate(&project, "bindings", &[("src/lib.rs", &helper)]);
    project.plant(&format!("bindings::f(); {}", calls("total_add printf")));
    let library = project.tool(&["build", "--lib", "--out", "out"]).without_sdk().succeeds();
    // It is the optimized library, not the one in which `printf` was traced to its crate.
    let names = Command::new("nm").arg(library.lines().next().unwrap()).succeeds();
    assert!(names.contains("U printf") && !names.contains("8bindings1f"));
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn the_sdk_defines_each_name_that_a_library_may_take_from_it() {
    let folder = Sdk::find().unwrap().root.join("lib64");
    let libraries = ["libsgx_tstdc.a", "libsgx_trts.a"];
    let mut nm = Command::new("nm");
    let defined = nm.current_dir(folder).args(["-g", "--defined-only"]).args(libraries).succeeds();
    let defined = BTreeSet::from_iter(defined.split_whitespace());
    let listed = include_str!("../../src/build/sdk-symbols.txt").split_whitespace();
    assert_eq!(Vec::from_iter(listed.filter(|name| !defined.contains(name))), [""; 0]);
}
