//! Debug builds, backtraces and debuggers.

use std::fs;
use std::process::Command;

use fastsgx_untrusted::internal::DEBUG_BUILDS;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use crate::support::{assert_mentions, tool, Outcome, Project, ANSWER, ENCLAVE, HOST};

/// Makes the enclave panic two calls deep, with a text that would clear a terminal.
fn plant_panic(project: &Project) {
    project.plant(
        r#"#[inline(never)] fn inner(n: u8) -> u8 { assert!(n == 0, "a secret\x1b[2J\u{9b}"); n }
           #[inline(never)] fn outer(n: u8) -> u8 { core::hint::black_box(inner(n)) }
           outer(core::hint::black_box(1));"#,
    );
}

#[track_caller]
fn assert_in_order(text: &str, words: &[&str]) {
    words.iter().fold(text, |rest, word| {
        rest.split_once(word).unwrap_or_else(|| panic!("{word} is not next in {text}")).1
    });
}

#[test]
fn a_debug_build_has_checks_and_debug_information_in_one_object() {
    let project = Project::new("checked");
    project.plant(
        r#"#[cfg(not(all(debug_assertions, panic = "abort")))] compile_error!("a flag is missing");"#,
    );
    project.edit(ENCLAVE, "ping.value.wrapping_add(1)", "ping.value + 1");
    let path = project.build(&["--lib", "--debug"]);
    assert_eq!(path, project.target.join("debug/libchecked_enclave.a"));
    let library = fs::read(path).unwrap();
    let members = ArchiveFile::parse(&*library).unwrap().members().map(Result::unwrap);
    let is_rust =
        |name: &[u8]| name.ends_with(b".rcgu.o") && !name.starts_with(b"compiler_builtins");
    let [own] = &Vec::from_iter(members.filter(|member| is_rust(member.name())))[..] else {
        panic!("the crates are not one object");
    };
    let own = object::File::parse(own.data(&*library).unwrap()).unwrap();
    let names = String::from_utf8_lossy(own.section_by_name(".debug_str").unwrap().data().unwrap());
    for name in ["start_routine", project.root.canonicalize().unwrap().to_str().unwrap()] {
        assert!(names.contains(name), "the debug information lacks {name}");
    }
}

#[test]
fn a_debug_build_is_never_for_production() {
    let folder = tempfile::tempdir().unwrap();
    for command in ["build", "run"] {
        let mut refused = tool(folder.path(), &[command, "--debug", "--key", "key.pem"]);
        refused.fails_with(&["--debug", "cannot be used with", "--key"]);
    }
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_debug_run_shows_a_panic_with_its_lines() {
    let project = Project::new("traced");
    let mut run = project.tool(&["run", "--sim", "--debug"]);
    assert_eq!(run.succeeds(), ANSWER);
    let config = project.target.join("fastsgx/simulation/traced-enclave/enclave.xml");
    assert_mentions(fs::read_to_string(config).unwrap(), &["<StackMaxSize>1048576<"]);

    project.edit(ENCLAVE, "ping.value.wrapping_add(1)", "ping.value - 99");
    run.fails_with(&["attempt to subtract with overflow"]);

    plant_panic(&project);
    let source = fs::read_to_string(project.root.join(ENCLAVE)).unwrap();
    let place = |code| {
        let line = source.lines().position(|line| line.contains(code)).unwrap() + 1;
        format!("/traced/{ENCLAVE}:{line}\n")
    };
    let said = run.fails_with(&[r"a secret\u{1b}[2J\u{9b}"]);
    assert!(!said.contains(['\x1b', '\u{9b}']), "{said:?}");
    let [inner, outer, start] = ["fn inner", "fn outer", "outer(core"].map(place);
    let calls = ["::inner\n", &inner, "::outer\n", &outer, "::start_routine\n", &start, "do_ecall"];
    assert_in_order(said.split_once("stack backtrace:").unwrap().1, &calls);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_debug_run_follows_a_panic_through_std() {
    let project = Project::with_std("traced std");
    project.tool(&["build", "--lib", "--debug"]).succeeds();
    plant_panic(&project);
    let said = project.tool(&["run", "--sim", "--debug"]).fails_with(&["a secret"]);
    let calls = ["stack backtrace:", "std::panicking", "::inner\n", ENCLAVE, "::outer\n"];
    assert_in_order(&said, &calls);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_release_build_in_debug_mode_names_the_functions_of_a_panic() {
    let project = Project::new("named");
    plant_panic(&project);
    let mut run = project.tool(&["run", "--sim"]);
    assert!(!run.fails_with(&["panicked"]).contains("::inner"));
    project.edit(HOST, "Enclave::signed(image)", "Enclave::signed(image).debug(true)");
    assert_in_order(&run.fails_with(&[]), &["stack backtrace:", "::inner", "::outer", "do_ecall"]);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn only_the_builds_of_a_debug_run_get_debug_mode() {
    let project = Project::new("unasked");
    plant_panic(&project);
    project.tool(&["run", "--sim", "--debug"]).fails_with(&["a secret"]);
    let debug_build = project.measurement(&project.target.join("debug/unasked-enclave.signed.so"));
    project.build(&["--sim"]);
    let tells = |folder: &str, variable: Option<&str>| {
        let mut host = Command::new(project.target.join("debug/unasked-host"));
        host.env("SGX_MODE", "SIM").env("FASTSGX_IMAGES", project.target.join(folder));
        host.envs(variable.map(|value| (DEBUG_BUILDS, value)));
        host.fails_with(&["panicked"]).contains("a secret")
    };
    assert!(tells("debug", Some(&debug_build)));
    assert!(!tells("release", Some(&debug_build)));
    for variable in [None, Some(""), Some("1")] {
        assert!(!tells("debug", variable));
    }
    project.edit(HOST, "Enclave::signed(image)", "Enclave::signed(image).debug(false)");
    let said = project.tool(&["run", "--sim", "--debug"]).fails_with(&["panicked"]);
    assert!(!said.contains("a secret"), "{said}");
}

/// A debugger opens each library that the loader names, from a process of its own.
#[test]
#[ignore = "needs the Intel SGX SDK"]
fn no_library_has_a_path_that_a_debugger_would_misread() {
    let project = Project::new("debugger");
    assert_eq!(project.tool(&["run", "--sim"]).succeeds(), ANSWER);
    let mut host = Command::new(project.target.join("release/debugger-host"));
    let output = host.env("SGX_MODE", "SIM").env("LD_DEBUG", "files").output().unwrap();
    assert!(output.status.success());
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(!log.contains("/proc/self"), "{log}");
    let is_unloaded =
        |line: &str| line.contains("file=/proc/") && line.contains("destroying link map");
    assert!(log.lines().any(is_unloaded), "{log}");
}
