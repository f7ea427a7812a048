//! Where the fences stand in an enclave's machine code. No test can observe speculation itself.

use std::process::Command;

use crate::support::{Outcome, Project, ENCLAVE};

/// The library's object files that have `text`, as one instruction or relocation to a line.
fn disassemble(project: &Project, arguments: &[&str], text: &str) -> Vec<String> {
    let library = project.build(&[&["--lib", "--out", "out"], arguments].concat());
    let mut objdump = Command::new("objdump");
    let all = objdump.args(["-dr", "-Mintel", "--no-show-raw-insn"]).arg(library).succeeds();
    let members = all.split("file format").filter(|member| member.contains(text));
    let lines = members.flat_map(str::lines).filter_map(|line| line.split_once(':'));
    lines.map(|(_, code)| code.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// What follows each line that holds `text`. There is at least one.
#[track_caller]
fn after<'a>(code: &'a [String], text: &str) -> Vec<&'a [String]> {
    let places = (0..code.len()).filter(|&at| code[at].contains(text));
    let rests: Vec<_> = places.map(|at| &code[at + 1..]).collect();
    assert!(!rests.is_empty(), "the code has no {text}");
    rests
}

#[test]
fn lvi_load_fences_the_loads_of_inline_assembly() {
    let project = Project::new("inline assembly");
    project.plant(
        r#"extern crate alloc;
           let copy = worker.recv(None, None)?.buffer.map(|buffer| buffer.to_vec());
           unsafe { core::arch::asm!("crc32 {0}, qword ptr [{0}]", "nop", inout(reg) &copy => _) };"#,
    );
    let code = disassemble(&project, &["--lvi", "load"], "<fastsgx_ecall>:");
    for load in ["rep movs QWORD", "crc32 r"] {
        for rest in after(&code, load) {
            assert_eq!(rest[0], "lfence", "after {load}");
        }
    }
}

#[test]
fn lvi_load_fences_the_assembly_of_the_cipher() {
    let project = Project::new("cipher");
    project.edit(
        "enclave/Cargo.toml",
        "fastsgx-trusted.workspace = true",
        r#"fastsgx-trusted = { workspace = true, features = ["seal"] }"#,
    );
    project.plant(r#"fastsgx_trusted::seal::Sealer::signer().seal(worker, b"", b"").unwrap();"#);
    let code = disassemble(&project, &["--lvi", "load"], " <ring_core_");
    for rest in after(&code, "vmovdqu xmm0,XMMWORD PTR [r") {
        assert_eq!(rest[0], "lfence");
    }
    let returns = Vec::from_iter(code.windows(2).filter(|pair| pair[1] == "ret"));
    let bare = Vec::from_iter(returns.iter().filter(|pair| pair[0] != "lfence"));
    assert!(returns.len() > 100 && bare.is_empty(), "{bare:?} of {}", returns.len());
}

/// A fence before the branch leaves the processor free to guess the branch.
#[test]
fn a_frame_of_the_hosts_is_fenced_after_the_branch_that_checks_it() {
    let project = Project::new("frames");
    project.edit(
        ENCLAVE,
        "fastsgx_trusted::enclave_main!",
        "#[no_mangle] extern \"C\" fn bridge(frame: usize) -> u32 {
             fastsgx_trusted::internal::standalone::bridge(frame, start_routine)
         }
         fastsgx_trusted::enclave_main!",
    );
    let code = disassemble(&project, &[], "<fastsgx_ecall>:");
    // A frame has 48 bytes. The region's check has its fence in another function.
    let checks =
        Vec::from_iter(after(&code, "mov esi,0x30").into_iter().filter(|rest| {
            rest.iter().take(4).any(|line| line.contains("sgx_is_outside_enclave"))
        }));
    assert!(!checks.is_empty());
    for rest in checks {
        let branch = rest.iter().position(|line| line.starts_with("jne ")).unwrap();
        let is_access = |line: &str| line.contains("PTR [") && !line.contains("[rsp");
        let next = rest[branch..].iter().find(|line| *line == "lfence" || is_access(line));
        assert_eq!(next.unwrap(), "lfence", "{:#?}", &rest[..branch + 12]);
    }
}
