//! `check` on static libraries, and on what is no enclave at all.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;

use crate::support::{assert_mentions, tool, Outcome, Project};

/// An instruction in assembly, and what the report calls it.
const ILLEGAL: [(&str, &str); 15] = [
    ("cpuid", "cpuid"),
    (".byte 0x66, 0x0f, 0xa2", "prefixed cpuid"),
    ("syscall", "syscall"),
    ("rdtsc", "rdtsc"),
    ("rdtscp", "rdtscp"),
    ("rdpmc", "rdpmc"),
    ("sysenter", "sysenter"),
    ("int 0x80", "int"),
    ("in al, dx", "in"),
    ("out dx, al", "out"),
    ("sidt [rax]", "sidt"),
    ("vmcall", "vmcall"),
    ("iretq", "iretq"),
    ("mov fs, ax", "mov to a segment register"),
    (".byte 0xff, 0x18", "far call"),
];

/// Compiles `libplanted.a` with no optimization across crates, so that dead code stays in it.
fn library(folder: &Path, source: &str) {
    let prelude = "#![no_std] use core::arch::{asm, global_asm};
        #[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }";
    fs::write(folder.join("planted.rs"), format!("{prelude}\n{source}")).unwrap();
    let flags = ["--edition=2021", "--crate-type=staticlib", "-Cpanic=abort", "-Clink-dead-code"];
    Command::new("rustc").current_dir(folder).args(flags).arg("planted.rs").succeeds();
}

fn check(folder: &Path) -> Command {
    let mut command = tool(folder, &["check", "libplanted.a"]);
    command.without_sdk();
    command
}

#[test]
fn each_illegal_instruction_is_named_with_its_function() {
    let folder = tempdir().unwrap();
    let (mut functions, mut calls) = (String::new(), String::new());
    for (index, (assembly, _)) in ILLEGAL.iter().enumerate() {
        functions += &format!(r#"fn f{index}() {{ unsafe {{ asm!("{assembly}") }} }}"#);
        calls += &format!("f{index}();");
    }
    library(
        folder.path(),
        &format!(r#"{functions} #[no_mangle] extern "C" fn entry() {{ {calls} }}"#),
    );
    let said = check(folder.path()).fails_with(&["lacks the handler", "`Instant`", "`use-libc`"]);
    for (index, (_, name)) in ILLEGAL.iter().enumerate() {
        assert_mentions(&said, &[&format!("  {name} in planted::f{index} (")]);
    }
    assert_eq!(said.matches(" in planted::").count(), ILLEGAL.len());
}

#[test]
fn code_is_reached_through_pointers_constructors_and_assembly() {
    let folder = tempdir().unwrap();
    library(
        folder.path(),
        r#"fn pointed_at() { unsafe { asm!("cpuid") } }
           static TABLE: [fn(); 1] = [pointed_at];
           fn constructor() { unsafe { asm!("rdtsc") } }
           #[used] #[link_section = ".init_array"] static FIRST: fn() = constructor;
           global_asm!(".globl by_hand", ".hidden by_hand", "by_hand: syscall", "ret");
           extern "C" { fn by_hand(); }
           #[no_mangle] extern "C" fn entry() { TABLE[0](); unsafe { by_hand(); asm!("rdpmc") } }"#,
    );
    check(folder.path()).fails_with(&[
        "cpuid in planted::pointed_at",
        "rdtsc in planted::constructor",
        "syscall in by_hand",
        "rdpmc in entry",
    ]);
}

#[test]
fn dead_code_and_bytes_that_only_look_illegal_do_not_count() {
    let folder = tempdir().unwrap();
    library(
        folder.path(),
        r#"pub fn never_called() { unsafe { asm!("cpuid") } }
           #[no_mangle] static DATA: [u8; 2] = [0x0f, 0xa2];
           #[no_mangle] extern "C" fn entry() { unsafe { asm!("mov eax, 0x050fa20f", "mov ax, fs", "int3") } }"#,
    );
    let bytes = fs::read(folder.path().join("libplanted.a")).unwrap();
    assert!(String::from_utf8_lossy(&bytes).contains("never_called"));
    assert_mentions(check(folder.path()).succeeds(), &["no illegal instruction"]);
    tool(folder.path(), &["check", "planted.rs", "libplanted.a"]).fails_with(&["1 of 2 files"]);

    fs::write(folder.path().join("libplanted.a"), &bytes[..bytes.len() - 100]).unwrap();
    check(folder.path()).fails_with(&["not a whole static library"]);
}

/// Compiles a library that exports one function, whose assembly has its lines apart by `;`.
fn assembly(folder: &Path, body: &str) {
    library(
        folder,
        &format!(
            r##"global_asm!(r#".text; .globl f; .type f, @function; f: {body}"#);
                extern "C" {{ fn f(); }}
                #[no_mangle] extern "C" fn entry() {{ unsafe {{ f() }} }}"##
        ),
    );
}

#[test]
fn data_among_assembly_is_not_taken_for_instructions() {
    const TEXT: &str = r#".asciz "Multiplication module, no more""#;
    let folder = tempdir().unwrap();
    for body in [
        // A credit after the last function, as ring has, however that function ends.
        format!("ret; .size f, .-f; {TEXT}"),
        format!("jmp abort; .size f, .-f; {TEXT}"),
        format!("call abort; .size f, .-f; {TEXT}"),
        format!("ret; {TEXT}"),
        format!("jmp 2f; {TEXT}; 2: ret; .size f, .-f"),
        // Tables with plain labels, as AWS-LC has.
        "lea rax, [rip + mask]; ret; mask: .fill 16, 2, 0x1fff; fifth: .fill 16, 2, 0xcccd".into(),
        "ret; table: .byte 0x0f, 0xa2, 0x0f, 0x05, 0x06".into(),
        "ret; .type table, @object; table: .byte 0x0f, 0xa2, 0xc3".into(),
    ] {
        assembly(folder.path(), &body);
        let output = check(folder.path()).output().unwrap();
        assert!(output.status.success(), "{body}: {output:?}");
    }
}

#[test]
fn instructions_among_data_are_found_however_they_are_reached() {
    let folder = tempdir().unwrap();
    for (body, finding) in [
        // Read in a straight line, the data would swallow the instruction.
        (
            "jmp 2f; .byte 0x48, 0xb8; 2: syscall; .fill 8, 1, 0x90; ret; .size f, .-f",
            "syscall in f",
        ),
        (r#"jz 2f; ret; .size f, .-f; .ascii "all"; 2: in al, dx; ret"#, "in in f"),
        ("nop; .size f, .-f; in al, dx; ret", "in in f"),
        ("call abort; next: in al, dx; ret", "in in next"),
        // A case of a jump table, and a landing pad.
        ("jmp rax; ret; out dx, al; ret; .size f, .-f", "out in f"),
        ("ret; rdtsc; call abort; .size f, .-f", "rdtsc in f"),
        // Only a pointer leads to these.
        (r#"ret; .ascii "all"; by_pointer: syscall; inner: ret"#, "syscall in by_pointer"),
        ("ret; .size f, .-f; nop; ret; int 0x80; ret", "int in f"),
        // An instruction that is newer than the decoder hides nothing after it.
        (".byte 0x0f, 0x04; .fill 16, 1, 0x90; syscall; ret", "syscall in f"),
    ] {
        assembly(folder.path(), body);
        check(folder.path()).fails_with(&[finding]);
    }
}

#[test]
fn a_file_that_cannot_be_judged_does_not_pass() {
    let folder = tempdir().unwrap();
    let this_program = fs::read(std::env::current_exe().unwrap()).unwrap();
    check(folder.path()).fails_with(&["cannot read libplanted.a"]);
    for (bytes, cause) in [
        (&b""[..], "neither an enclave image nor a static library"),
        (b"!<arch>\n", "no symbols to judge by"),
        (&this_program[..1000], "not whole"),
        (&this_program, "not linked as an enclave"),
    ] {
        fs::write(folder.path().join("libplanted.a"), bytes).unwrap();
        check(folder.path()).fails_with(&[cause]);
    }
}

#[test]
fn build_runs_the_check_and_writes_nothing_that_fails_it() {
    let project = Project::new("clock");
    project.plant(
        "#[inline(never)] fn now() -> u64 { unsafe { core::arch::x86_64::_rdtsc() } } now();",
    );
    let cause = "rdtsc in clock_enclave::start_routine::now";
    project.tool(&["build", "--lib", "--out", "out"]).without_sdk().fails_with(&[cause]);
    assert!(!project.root.join("out").exists());
}
