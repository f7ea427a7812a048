//! `c-api`, and C programs that use what it writes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{assert_mentions, checkout, tool, Outcome};

fn shared_target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("the switchless libraries, shared")
}

/// A copy of the C project beside this file, with FastSGX in its folder `fastsgx`.
fn project() -> TempDir {
    let folder = TempDir::new().unwrap();
    for file in fs::read_dir(checkout().join("tools/cargo-fastsgx/tests/cli/c_api")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    let mut command = tool(folder.path(), &["c-api", "--locked", "--out", "fastsgx"]);
    let written = command.env("CARGO_TARGET_DIR", shared_target()).without_sdk().succeeds();
    assert_mentions(written, &["fastsgx.h", "libfastsgx_host.a", "libfastsgx_enclave.a"]);
    folder
}

/// A command line of single words, with none of the caller's choices of mode and flags.
fn command(folder: &Path, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.current_dir(folder).args(words).env("CARGO_TARGET_DIR", shared_target());
    command.env("FASTSGX_TOOL", format!("'{}'", env!("CARGO_BIN_EXE_cargo-fastsgx")));
    for name in ["SGX_MODE", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "MAKEFLAGS"] {
        command.env_remove(name);
    }
    command
}

/// `make`, with the SDK that the runtime finds.
fn make_signed(folder: &Path, arguments: &str) -> Command {
    let mut make = command(folder, &format!("make {arguments}"));
    make.env("SGX_SDK", fastsgx_untrusted::internal::Sdk::find().unwrap().root);
    make
}

/// Runs each scenario of `host.c` in a process of its own.
fn run_scenarios(folder: &Path) {
    let scenarios = command(folder, "./host").succeeds();
    assert!(scenarios.lines().count() >= 16, "{scenarios}");
    for scenario in scenarios.lines() {
        command(folder, "./host").arg(scenario).env("SGX_MODE", "SIM").succeeds();
    }
}

#[test]
#[ignore = "needs make"]
fn make_runs_a_c_project_natively() {
    let project = project();
    command(project.path(), "make SGX_MODE=NATIVE").without_sdk().succeeds();
    command(project.path(), "cc -shared -xc /dev/null -o empty.so").succeeds();
    run_scenarios(project.path());
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_c_project_runs_signed() {
    let project = project();
    make_signed(project.path(), "SGX_MODE=SIM").succeeds();
    run_scenarios(project.path());

    // A C++ enclave links too.
    fs::copy(checkout().join("examples/c_api/enclave.c"), project.path().join("enclave.c"))
        .unwrap();
    fs::write(project.path().join("ping_pong.h"), "enum { PING, PONG };").unwrap();
    make_signed(project.path(), "SGX_MODE=SIM CC=c++ CFLAGS= enclave.so").succeeds();
}

#[test]
#[ignore = "needs make and c++"]
fn make_builds_natively_only_if_it_is_told_to() {
    let project = project();
    let run = |line| command(project.path(), line);
    run("make").without_sdk().fails_with(&["no Intel SGX SDK", "SGX_MODE=NATIVE"]);
    run("make SGX_MODE=sim").fails_with(&["HW, SIM or NATIVE"]);

    // These hosts are linked by hand, and are C++.
    run("make SGX_MODE=NATIVE enclave.so").succeeds();
    let source = "#include <cstdio>\n#include <fastsgx.h>\nint main() {
        std::fputs(fastsgx_initialize(1, \"enclave.so\") ? fastsgx_last_error() : \"\", stderr);
        return 1;
    }";
    fs::write(project.path().join("host.cc"), source).unwrap();
    for (flags, words) in [
        (&["-rdynamic"][..], "not linked as an enclave"),
        (&["-DFASTSGX_NATIVE"], "link the host with -rdynamic"),
        (&["-DFASTSGX_NATIVE", "-rdynamic"], "runs natively, and nothing protects it"),
    ] {
        let mut link = run("c++ -Ifastsgx host.cc fastsgx/libfastsgx_host.a -pthread -ldl -o host");
        link.args(flags).succeeds();
        run("./host").env("SGX_MODE", "NATIVE").fails_with(&[words]);
    }
}

#[test]
fn the_libraries_export_only_what_the_header_and_the_sdk_name() {
    let project = project();
    let header = fs::read_to_string(project.path().join("fastsgx/fastsgx.h")).unwrap();
    let for_sdk = ["fastsgx_standalone", "g_dyn_entry_table", "g_ecall_table"];
    for (library, count) in [("host", 10), ("enclave", 8)] {
        let line = format!("nm --extern-only --defined-only fastsgx/libfastsgx_{library}.a");
        let listing = command(project.path(), &line).succeeds();
        let names = Vec::from_iter(listing.lines().filter_map(|line| line.split(' ').nth(2)));
        assert_eq!(names.len(), count, "{listing}");
        for name in names {
            assert!(header.contains(&format!("{name}(")) || for_sdk.contains(&name), "{name}");
        }
    }
}

#[test]
#[ignore = "needs c++"]
fn cpp_and_c99_accept_the_header() {
    for language in ["cc -xc -std=c99", "cc -xc -std=c17", "c++ -xc++ -std=c++11", "c++ -xc++"] {
        for side in ["-DNONE", "-DFASTSGX_NATIVE", "-DFASTSGX_ENCLAVE -ffreestanding"] {
            let line = format!(
                "{language} {side} -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror \
                 -fsyntax-only -include c-api/fastsgx.h -include c-api/fastsgx.h /dev/null"
            );
            command(&checkout(), &line).succeeds();
        }
    }
}

const PONGS: &str = "100000 pings got the right pongs.\n";

/// A copy of the example, so that its development key stays out of the checkout.
fn example() -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in ["Makefile", "host.c", "enclave.c", "ping_pong.h"] {
        fs::copy(checkout().join("examples/c_api").join(name), folder.path().join(name)).unwrap();
    }
    folder
}

#[test]
#[ignore = "needs make"]
fn make_runs_the_example_with_no_sdk() {
    let output = command(example().path(), "make run OUT=out").without_sdk().succeeds();
    assert_mentions(output, &[PONGS]);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn the_example_runs_in_simulation_and_builds_for_hardware() {
    let example = example();
    assert_mentions(make_signed(example.path(), "run OUT=out SGX_MODE=SIM").succeeds(), &[PONGS]);
    make_signed(example.path(), "OUT=out SGX_MODE=HW").succeeds();
    let host = |line| command(example.path(), line);
    host("./out/HW/host out/SIM/enclave.so").fails_with(&["built for simulation", "fastsgx.mk"]);
    host("./out/HW/host out/HW/enclave.so")
        .env("SGX_MODE", "SIM")
        .fails_with(&["built for hardware"]);
}
