//! The handler that answers `cpuid`: where it is linked, and that simulation runs it.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use crate::support::{Outcome, Project, ANSWER, ENCLAVE, HOST, MANIFEST};

const CPUID: &str = "core::hint::black_box(core::arch::x86_64::__cpuid(1));";

fn has_handler(linked: &Path) -> bool {
    Command::new("nm").arg(linked).succeeds().contains("5cpuid5FAULT")
}

/// How often the code has an instruction that takes no operands.
fn count(image: &Path, instruction: &str) -> usize {
    let code = Command::new("objdump").args(["-d", "--no-show-raw-insn"]).arg(image).succeeds();
    code.lines().filter(|line| line.trim_end().ends_with(&format!("\t{instruction}"))).count()
}

#[test]
fn a_library_brings_the_handler_only_if_it_has_a_cpuid() {
    let project = Project::new("cpuid library");
    for has_cpuid in [false, true] {
        if has_cpuid {
            project.plant(CPUID);
        }
        let library = project.build(&["--lib", "--out", "out"]);
        project.check(&library).without_sdk().succeeds();
        let linked = project.root.join("linked.so");
        let mut ld = Command::new("ld");
        ld.args(["-pie", "-efastsgx_ecall", "--gc-sections", "--unresolved-symbols=ignore-all"]);
        ld.arg(library).arg("-o").arg(&linked).succeeds();
        assert_eq!(has_handler(&linked), has_cpuid);
    }
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn an_image_has_the_handler_only_if_it_has_a_cpuid() {
    let project = Project::new("cpuid image");
    project.plant(&format!("#[no_mangle] fn never_called() {{ {CPUID} }}"));
    assert!(!has_handler(&project.build(&[])));

    project.plant(CPUID);
    let hardware = project.build(&["--out", "hardware"]);
    let simulation = project.build(&["--sim", "--out", "simulation"]);
    for (image, cpuids, halts) in [(&hardware, 1, 0), (&simulation, 0, 2)] {
        assert!(has_handler(image));
        assert_eq!((count(image, "cpuid"), count(image, "hlt")), (cpuids, halts));
        project.check(image).succeeds();
    }
    Command::new("objcopy").arg("--strip-symbol=fastsgx_cpuid").arg(&hardware).succeeds();
    project.check(&hardware).fails_with(&["cpuid in ", "lacks the handler"]);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn the_handler_answers_constructors_and_many_workers_under_both_policies() {
    let project = Project::new("cpuid workers");
    project.write(ENCLAVE, include_str!("cpuid/enclave.rs"));
    project.write(HOST, include_str!("cpuid/host.rs"));
    for policy in ["bound", "unbound"] {
        let mut run = project.tool(&["run", "--sim", "--out", "out", "--tcs-policy", policy]);
        assert_eq!(run.args(["--", "out/cpuid-workers-enclave.signed.so"]).succeeds(), "done\n");
    }
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn the_handler_leaves_other_faults_alone() {
    let project = Project::new("cpuid and a fault");
    // This store has two bytes, so a handler that skipped it would let the enclave answer.
    project
        .plant(&format!(r#"{CPUID} unsafe {{ core::arch::asm!("mov [rax], al", in("rax") 0) }};"#));
    let output = project.tool(&["run", "--sim"]).output().unwrap();
    assert!(output.status.signal() == Some(11) || output.status.code() == Some(139), "{output:?}");
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn crates_that_run_cpuid_work_without_std() {
    let project = Project::new("cpuid crates");
    project.edit(
        MANIFEST,
        "[dependencies]",
        r#"[dependencies]
           aes-gcm = { version = "0.11", default-features = false, features = ["aes", "alloc"] }
           chacha20poly1305 = { version = "0.10", default-features = false, features = ["alloc"] }
           libm = "0.2"
           ring = { version = "0.17", default-features = false, features = ["alloc"] }"#,
    );
    project.plant(
        r#"use core::hint::black_box;
           use ring::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
           let (key, nonce, text) = (black_box([1; 32]), [2; 12], [3; 5000]);
           let with_ring = |algorithm| {
               let key = LessSafeKey::new(UnboundKey::new(algorithm, &key).unwrap());
               let (nonce, mut bytes) = (Nonce::assume_unique_for_key(nonce), text.to_vec());
               key.seal_in_place_append_tag(nonce, Aad::empty(), &mut bytes).unwrap();
               bytes
           };
           {
               use aes_gcm::{aead::Aead, Aes256Gcm, KeyInit};
               let sealed = Aes256Gcm::new(&key.into()).encrypt(&nonce.into(), &text[..]);
               assert_eq!(sealed, Ok(with_ring(&aead::AES_256_GCM)));
           }
           {
               use chacha20poly1305::{aead::Aead, ChaCha20Poly1305, KeyInit};
               let sealed = ChaCha20Poly1305::new(&key.into()).encrypt(&nonce.into(), &text[..]);
               assert_eq!(sealed, Ok(with_ring(&aead::CHACHA20_POLY1305)));
           }
           assert_eq!(libm::fma(black_box(2.0), 3.0, 4.0), 10.0);"#,
    );
    assert_eq!(project.tool(&["run", "--sim", "--out", "out"]).succeeds(), ANSWER);
    assert!(count(&project.root.join("out/cpuid-crates-enclave.signed.so"), "hlt") >= 8);
}
