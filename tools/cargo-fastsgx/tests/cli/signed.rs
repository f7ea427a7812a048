//! What needs Intel's SDK. Enclaves run in simulation; hardware images are only linked and signed.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, mem, thread};

use fastsgx_untrusted::internal::{Image, Sdk};
use fastsgx_untrusted::Mode;

use crate::keys::assert_is_private;
use crate::output::unread;
use crate::support::{
    assert_mentions, openssl, tool, Outcome, Project, ANSWER, ENCLAVE, HOST, MANIFEST,
};

pub fn signer() -> Command {
    Command::new(Sdk::find().unwrap().root.join("bin/x64/sgx_sign"))
}

/// What the SDK's signer reads from an image.
pub fn dump(image: &Path) -> String {
    let text = image.with_extension("txt");
    signer().args(["dump", "-enclave"]).arg(image).arg("-dumpfile").arg(&text).succeeds();
    fs::read_to_string(text).unwrap()
}

fn ask_for_debug_mode(project: &Project) {
    project.edit(HOST, "Enclave::signed(image)", "Enclave::signed(image).debug(true)");
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_new_project_runs_in_simulation() {
    let project = Project::new("simulated");
    assert_eq!(project.tool(&["run", "--sim", "--out", "elsewhere"]).succeeds(), ANSWER);
    assert_eq!(project.tool(&["run"]).env("SGX_MODE", "SIM").succeeds(), ANSWER);
    let mut host = Command::new(project.target.join("release/simulated-host"));
    assert_eq!(host.env("SGX_MODE", "SIM").succeeds(), ANSWER);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_hardware_image_is_signed_with_its_metadata() {
    let project = Project::new("hardware");
    project.set_metadata(
        "threads = 3\ntcs-policy = 'bound'\nproduct-id = 7\nsecurity-version = 9\nheap = '1 GiB'",
    );
    let path = project.build(&["--out", "out"]);
    let image =
        Image { mode: Mode::Hardware, is_signed: true, is_standalone: true, threads: Some(3) };
    assert_eq!(Image::read(&path), Ok(image));
    let fields = ["tcs_policy: 0x0\n", "isv_prod_id: 0x7\n", "isv_svn: 0x9\n"];
    assert_mentions(dump(&path), &fields);
    assert_mentions(dump(&path), &["enclave_size: 0x80000000\n"]);
    project.check(&path).succeeds();

    let identity = project.tool(&["identity"]).arg(&path).succeeds();
    assert_mentions(&identity, &["pub const PRODUCT: u16 = 7;\npub const VERSION: u16 = 9;"]);
    for (name, title) in [("MR_ENCLAVE", "enclave_hash.m:"), ("MR_SIGNER", "mrsigner->value:")] {
        let dumped = dump(&path).split_once(title).unwrap().1.replace("0x", "\\x");
        let hash: String = dumped.split_whitespace().take(32).collect();
        assert_mentions(&identity, &[&format!("pub const {name}: [u8; 32] = *b\"{hash}\";")]);
        let in_hex = format!("// {}: {}\n", name.replace('_', ""), hash.replace("\\x", ""));
        assert_mentions(&identity, &[&in_hex]);
    }
    assert_eq!(unread(project.tool(&["identity"]).arg(&path)), Some(0));
    let unsigned = project.target.join("fastsgx/hardware/hardware-enclave/enclave.so");
    project.tool(&["identity"]).arg(unsigned).fails_with(&["it is not signed"]);

    project.build(&["--out", "out", "--threads", "5", "--tcs-policy", "unbound"]);
    assert_eq!(Image::read(&path), Ok(Image { threads: Some(5), ..image }));
    assert_mentions(dump(&path), &["tcs_policy: 0x1\n"]);
    let config = project.target.join("fastsgx/hardware/hardware-enclave/enclave.xml");
    assert_mentions(fs::read_to_string(config).unwrap(), &["<TCSMinPool>5<", "<TCSMaxNum>5<"]);
}

/// The product is part of a sealing key, so another default would lose what was sealed.
#[test]
#[ignore = "needs the Intel SGX SDK"]
fn product_0_is_the_default_and_may_be_stated_for_production() {
    let project = Project::new("product zero");
    openssl(&project.root, "genrsa -3 -out key.pem 3072");
    for (metadata, key) in [("", &[][..]), ("product-id = 0", &["--key", "key.pem"])] {
        project.set_metadata(metadata);
        assert_mentions(dump(&project.build(key)), &["isv_prod_id: 0x0\n"]);
    }
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_production_key_forbids_debug_mode() {
    let project = Project::new("production");
    openssl(&project.root, "genrsa -3 -out key.pem 3072");
    ask_for_debug_mode(&project);
    assert_eq!(project.tool(&["run", "--sim"]).succeeds(), ANSWER);
    let image = project.build(&["--key", "key.pem"]);
    assert_eq!(Image::read(&image).unwrap().mode, Mode::Hardware);

    // Only the simulator can launch an image here, so it gets one with the production settings.
    let scratch = |mode| project.target.join(format!("fastsgx/{mode}/production-enclave"));
    let mut sign = signer();
    sign.current_dir(&project.root).args(["sign", "-key", "key.pem", "-out"]).arg(&image);
    sign.arg("-config").arg(scratch(Mode::Hardware).join("enclave.xml"));
    sign.arg("-enclave").arg(scratch(Mode::Simulation).join("enclave.so")).succeeds();
    let mut host = Command::new(project.target.join("release/production-host"));
    host.env("SGX_MODE", "SIM").fails_with(&["0x2004"]);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn an_enclave_has_random_bytes_with_and_without_channels() {
    let project = Project::new("random");
    project.plant(
        "fastsgx_trusted::fill_random(worker, &mut [])?;
         let [mut first, mut second] = [[0; 33]; 2];
         fastsgx_trusted::fill_random(worker, &mut first)?;
         fastsgx_trusted::fill_random(worker, &mut second)?;
         assert_ne!(first, second);",
    );
    assert_eq!(project.tool(&["run", "--sim"]).succeeds(), ANSWER);
    project.edit(MANIFEST, ".workspace = true", " = { workspace = true, features = ['channel'] }");
    assert_eq!(project.tool(&["run", "--sim"]).succeeds(), ANSWER);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn only_a_debug_enclave_shows_its_panic() {
    let project = Project::new("panics");
    project.edit(
        ENCLAVE,
        "ping.value.wrapping_add(1)",
        r#"ping.value.checked_sub(99).expect("a secret")"#,
    );
    assert!(!project.tool(&["run", "--sim"]).fails_with(&["panicked"]).contains("a secret"));
    ask_for_debug_mode(&project);
    project.tool(&["run", "--sim"]).fails_with(&["panicked", "a secret"]);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn the_heap_is_as_large_as_the_metadata_says() {
    let project = Project::new("heap");
    project.plant("extern crate alloc; core::hint::black_box(alloc::vec![1u8; 8 << 20]);");
    project.set_metadata("heap = '16 MiB'");
    assert_eq!(project.tool(&["run", "--sim"]).succeeds(), ANSWER);
    project.set_metadata("heap = '4 MiB'");
    project.tool(&["run", "--sim"]).fails_with(&["panicked"]);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn builds_at_once_share_one_private_key_that_outlasts_cargo_clean() {
    let mut project = Project::new("at once");
    let shared_target = mem::replace(&mut project.target, project.root.join("target"));
    let images: [PathBuf; 3] = thread::scope(|scope| {
        let project = &project;
        ["a", "b", "c"]
            .map(|out| scope.spawn(move || project.build(&["--sim", "--out", out])))
            .map(|build| build.join().unwrap())
    });
    let signer_of = |image: PathBuf| dump(&image).split_once("mrsigner").unwrap().1.to_owned();
    let signers = images.map(signer_of);
    assert!(signers.iter().all(|signer| *signer == signers[0]), "{signers:?}");

    let mut clean = Command::new(env!("CARGO"));
    clean.current_dir(&project.root).args(["clean", "--target-dir", "target"]).succeeds();
    assert!(!project.target.exists());
    project.target = shared_target;
    assert_eq!(signer_of(project.build(&["--sim", "--out", "d"])), signers[0]);
    assert_is_private(&project);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn an_image_with_an_illegal_instruction_is_not_signed() {
    let project = Project::new("illegal");
    project.plant(
        r#"#[inline(never)] fn probe() -> u64 { unsafe { core::arch::x86_64::_rdtsc() } }
           #[inline(never)] #[no_mangle] fn plain() { unsafe { core::arch::asm!("syscall") } }
           core::hint::black_box(probe()); plain();"#,
    );
    let findings = ["rdtsc in illegal_enclave::start_routine::probe", "syscall in plain"];
    project.tool(&["build", "--sim", "--out", "out"]).fails_with(&findings);
    assert!(!project.root.join("out").exists());
    let unsigned = project.target.join("fastsgx/simulation/illegal-enclave/enclave.so");
    project.check(&unsigned).without_sdk().fails_with(&findings);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_function_that_the_sdk_defines_does_not_count() {
    let project = Project::new("excused");
    // The SDK's own libraries have no such instruction here, so one of their names gets one.
    project.plant(
        r#"#[inline(never)] #[no_mangle] fn sgx_cpuid() { unsafe { core::arch::asm!("rdtsc") } }
           sgx_cpuid();"#,
    );
    let image = project.build(&["--sim"]);
    project.check(&image).succeeds();
    project.check(&image).without_sdk().fails_with(&["rdtsc in sgx_cpuid", "may be the SDK's own"]);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_stripped_image_cannot_be_judged() {
    let project = Project::new("stripped");
    let image = project.build(&["--sim", "--out", "out"]);
    for how_much in ["--discard-all", "--strip-all"] {
        Command::new("strip").arg(how_much).arg(&image).succeeds();
        project.check(&image).fails_with(&["no Rust symbols to judge by"]);
    }
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_call_to_the_operating_system_is_named() {
    let project = Project::new("unresolved");
    project.plant(r#"extern "C" { fn getpid() -> i32; } unsafe { getpid() };"#);
    project.tool(&["build", "--sim"]).fails_with(&["getpid", "only the SDK's C library"]);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn each_lvi_level_adds_fences_and_still_runs() {
    const LFENCE: [u8; 3] = [0x0f, 0xae, 0xe8];
    let project = Project::new("hardened");
    let fences = [&[][..], &["--lvi", "cf"], &["--lvi", "load"]].map(|level| {
        assert_eq!(project.tool(&["run", "--sim", "--out", "out"]).args(level).succeeds(), ANSWER);
        let image = fs::read(project.root.join("out/hardened-enclave.signed.so")).unwrap();
        image.windows(LFENCE.len()).filter(|bytes| *bytes == LFENCE).count()
    });
    assert!(fences[0] < fences[1] && fences[1] < fences[2], "{fences:?}");
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_part_that_the_sdk_lacks_is_named() {
    let project = Project::new("partial");
    let (whole, partial) = (Sdk::find().unwrap().root, project.root.join("sgxsdk"));
    fs::create_dir_all(partial.join("lib64")).unwrap();
    symlink(whole.join("lib64/libsgx_urts_sim.so"), partial.join("lib64/libsgx_urts_sim.so"))
        .unwrap();
    project.tool(&["build"]).env("SGX_SDK", &partial).fails_with(&["lacks", "libsgx_tstdc.a"]);
    let mut hardened = project.tool(&["build", "--lvi", "load"]);
    hardened.env("SGX_SDK", &partial).fails_with(&["cve_2020_0551_load"]);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn doctor_finds_the_sdk() {
    let report = tool(&Sdk::find().unwrap().root, &["doctor"]).succeeds();
    assert_mentions(
        &report,
        &["has    SDK: version 2.", "run --sim     ready", "build         ready"],
    );
}
