//! Compiling an enclave crate to a static library.

use std::env;
use std::io::{self, BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{bail, ensure, Context, Result};
use cargo_config2::Flags;
use cargo_metadata::diagnostic::Diagnostic;
use cargo_metadata::{Message, Package};
use fastsgx_trusted::internal::STANDALONE_SYMBOL;

use crate::cli::{ConfigBits, Lvi};
use crate::output::note;
use crate::workspace::{uses_std, Workspace};
use crate::{check, files, reproducible};

/// Naming a target keeps the flags away from build scripts and procedural macros.
pub const TARGET: &str = "x86_64-unknown-linux-gnu";
const PROFILE: [&str; 3] = [r#"panic="abort""#, r#"lto="fat""#, "codegen-units=1"];
/// What `--debug` adds. Level 1 still drops the code behind a constant condition, which may hold an
/// illegal instruction or call the operating system.
const DEBUG_PROFILE: [&str; 5] = [
    "opt-level=1",
    "debug=true",
    r#"split-debuginfo="off""#,
    "debug-assertions=true",
    "overflow-checks=true",
];
/// Features of every SGX processor. Without them at compile time, crypto crates run `cpuid`.
const CPU_FEATURES: &str = "-Ctarget-feature=+aes,+pclmulqdq,+ssse3";
/// Without std, these crates use portable code, so that the image needs no handler for `cpuid`.
const BACKENDS: [(&str, &str); 3] =
    [("curve25519_dalek_backend", "serial"), ("sha1_backend", "soft"), ("sha2_backend", "soft")];
/// Without this, LLVM hardens only the instructions that it has chosen itself.
const HARDEN_ASSEMBLY: &str = "-Cllvm-args=-x86-experimental-lvi-inline-asm-hardening";
/// GNU's assembler does not fence a return that follows an instruction written as bytes, as `ring` has them.
const LVI_HEADER: &str = "#ifdef __ASSEMBLER__\n#define ret nop; ret\n#endif\n";

const NO_ENTRY: &str = "it has no entry point; a #![no_std] crate ends with \
                        `fastsgx_trusted::enclave_main!(start_routine);`, and any other depends on \
                        fastsgx-std and ends with `fastsgx_std::enclave_main!(start_routine);`";
const LINKS_STD: &str = "it links `std`; add the dependency fastsgx-std and write \
                         `fastsgx_std::enclave_main!`, or begin it with #![no_std] and turn off the \
                         `std` feature of each dependency (`cargo tree -e features` shows them)";
const OWN_HANDLER: &str =
    "it has a second panic handler; enclave_main! brings one, so remove the other";

/// How the host enters the enclave.
#[derive(Clone, Copy)]
pub enum Entry {
    /// Through the tables that `enclave_main!` writes.
    Standalone,
    /// Through the stubs of an EDL that imports `fastsgx.edl`.
    Edl,
    /// Through the stubs of an EDL that imports `sgx_tswitchless.edl`.
    TrustedSwitchless,
    /// The host's half of the switchless libraries.
    UntrustedSwitchless(ConfigBits),
    /// The host's library for `fastsgx.h`.
    CHost,
}

impl Entry {
    fn cfg(self) -> &'static str {
        match self {
            Entry::Standalone => r#"fastsgx_enclave="standalone""#,
            Entry::Edl => r#"fastsgx_enclave="edl""#,
            Entry::TrustedSwitchless | Entry::CHost => "fastsgx_archive",
            Entry::UntrustedSwitchless(ConfigBits::Narrow) => r#"fastsgx_archive="narrow""#,
            Entry::UntrustedSwitchless(ConfigBits::Wide) => r#"fastsgx_archive="wide""#,
        }
    }

    fn symbol(self) -> &'static str {
        match self {
            Entry::Standalone => STANDALONE_SYMBOL,
            Entry::Edl => "fastsgx_ecall",
            Entry::TrustedSwitchless => "sl_init_switchless",
            Entry::UntrustedSwitchless(_) => "sl_init_uswitchless",
            Entry::CHost => "fastsgx_shutdown",
        }
    }
}

pub struct Compiled {
    pub library: PathBuf,
    /// The EDL of the `fastsgx-trusted` that went into it.
    pub edl: Option<PathBuf>,
    /// The cargo command that made it. Further arguments go to the compiler.
    pub command: Command,
}

pub fn compile(
    workspace: &Workspace,
    package: &Package,
    entry: Entry,
    lvi: Option<Lvi>,
) -> Result<Compiled> {
    let is_host = matches!(entry, Entry::UntrustedSwitchless(_) | Entry::CHost);
    let role = if is_host { "a library" } else { "an enclave" };
    let failed = format!("cannot build `{}` as {role}", package.name);
    let mut command = cargo_rustc(workspace, package, entry, lvi)?;
    let mut cargo = command.stdout(Stdio::piped()).spawn().context("cannot start cargo")?;
    let (mut library, mut edl, mut cause) = (None, None, None);
    for message in Message::parse_stream(BufReader::new(cargo.stdout.take().expect("it is piped")))
    {
        match message? {
            Message::CompilerMessage(said) => {
                if let Some(text) = &said.message.rendered {
                    note(text.strip_suffix('\n').unwrap_or(text));
                }
                cause = cause.or(explain(&said.message));
            }
            Message::CompilerArtifact(made) if made.package_id == package.id => {
                let archive = made.filenames.into_iter().find(|file| file.extension() == Some("a"));
                library = archive.map(PathBuf::from).or(library);
            }
            Message::CompilerArtifact(made) if made.target.name == "fastsgx_trusted" => {
                edl = Some(made.manifest_path.with_file_name("fastsgx.edl").into());
            }
            _ => {}
        }
    }
    let (true, Some(library)) = (cargo.wait()?.success(), library) else {
        bail!("{failed}: {}", cause.unwrap_or("see the errors above"));
    };
    ensure!(check::exports(&library, entry.symbol())?, "{failed}: {NO_ENTRY}");
    Ok(Compiled { library, edl, command })
}

fn cargo_rustc(
    workspace: &Workspace,
    package: &Package,
    entry: Entry,
    lvi: Option<Lvi>,
) -> Result<Command> {
    let mut command = workspace.cargo("rustc", package);
    command.args(["--lib", "--crate-type", "staticlib", "--target", TARGET]);
    // Each set of flags has a folder, so that none evicts the work of another or of the host.
    let mut folder = String::from(if uses_std(package) { "build-std" } else { "build" });
    folder.extend(lvi.map(|lvi| format!("-lvi-{}", lvi.name())));
    let folder = workspace.own_folder().join(folder);
    if let Some(lvi) = lvi {
        harden_c(&mut command, lvi, &folder.join("include"))?;
    }
    // A debugger needs the real paths of the sources.
    if !workspace.is_debug {
        reproducible::wrap(&mut command, workspace, &folder)?;
    }
    command.arg("--target-dir").arg(folder).env("CARGO_INCREMENTAL", "0");
    for setting in PROFILE.iter().chain(DEBUG_PROFILE.iter().filter(|_| workspace.is_debug)) {
        command.arg(format!("--config=profile.{}.{setting}", workspace.profile()));
    }
    let format = if io::stderr().is_terminal() { "json-diagnostic-rendered-ansi" } else { "json" };
    command.args(["--message-format", format]);
    command.env("CARGO_ENCODED_RUSTFLAGS", rustflags(workspace, package, lvi)?.encode()?);
    // AWS-LC would gather entropy from `rdtsc`. It gets the processor's random bytes instead.
    command.env("AWS_LC_SYS_NO_JITTER_ENTROPY", "1");
    // Only this crate gets the cfg, so it may depend on another that has enclave_main!.
    command.args(["--", "--cfg", entry.cfg()]);
    Ok(command)
}

/// Makes GNU's assembler fence the C and assembly of build scripts, such as `ring`'s cipher. These are
/// the flags of Intel's `buildenv.mk`. The crate `cc` adds them to the user's other variables.
fn harden_c(cargo: &mut Command, lvi: Lvi, headers: &Path) -> Result<()> {
    // A flag cannot hold a path with a space, so the compiler finds the header through `CPATH`.
    files::make_folder(headers)?;
    let header = headers.join("fastsgx-lvi.h");
    if !files::read(&header).is_ok_and(|text| text == LVI_HEADER.as_bytes()) {
        files::write(&header, LVI_HEADER)?;
    }
    let others = env::var_os("CPATH");
    let folders = [headers.into()].into_iter().chain(others.iter().flat_map(env::split_paths));
    let folders = env::join_paths(folders);
    cargo.env(
        "CPATH",
        folders.with_context(|| format!("cannot put {} in CPATH", headers.display()))?,
    );
    let fences = match lvi {
        Lvi::Cf => "-mlfence-before-indirect-branch=all",
        Lvi::Load => "-mlfence-after-load=yes,-mlfence-before-indirect-branch=memory",
    };
    for language in ["CFLAGS", "CXXFLAGS"] {
        let variable = format!("{language}_{TARGET}");
        let mut flags = env::var_os(&variable).unwrap_or_default();
        flags.push(" -include fastsgx-lvi.h -fno-plt -mindirect-branch-register");
        flags.push(format!(" -Wa,-mlfence-before-ret=shl,{fences}"));
        cargo.env(variable, flags);
    }
    Ok(())
}

/// The user's flags, from wherever cargo would take them, and the enclave's.
fn rustflags(workspace: &Workspace, package: &Package, lvi: Option<Lvi>) -> Result<Flags> {
    let mut flags = workspace.config.rustflags(TARGET)?.unwrap_or_default();
    // Before Rust 1.92, `panic = "abort"` drops the tables that a backtrace needs.
    flags.push(if workspace.is_debug { "-Cforce-unwind-tables" } else { reproducible::FLAG });
    if uses_std(package) {
        // It makes fastsgx-std export the C library's symbols, which a native host must not get.
        flags.push("--cfg=fastsgx_libc");
    }
    for (name, backend) in BACKENDS {
        if !uses_std(package) && !flags.flags.iter().any(|flag| flag.contains(name)) {
            flags.push(format!(r#"--cfg={name}="{backend}""#));
        }
    }
    // The last flag for a feature wins: the user's override these, and `--lvi` overrides the
    // user's.
    flags.flags.insert(0, CPU_FEATURES.into());
    if let Some(lvi) = lvi {
        flags.push("-Ctarget-feature=+lvi-cfi");
        flags.push(HARDEN_ASSEMBLY);
        if let Lvi::Load = lvi {
            flags.push("-Ctarget-feature=+lvi-load-hardening");
            flags.push("--cfg=fastsgx_lvi_load");
        }
    }
    Ok(flags)
}

/// Explains what a compiler error means for an enclave, where the compiler's message does not.
fn explain(error: &Diagnostic) -> Option<&'static str> {
    if error.message.contains("duplicate lang item") {
        let is_std = error.children.iter().any(|note| note.message.contains("crate `std`"));
        Some(if is_std { LINKS_STD } else { OWN_HANDLER })
    } else {
        error.message.contains("`#[panic_handler]` function required").then_some(NO_ENTRY)
    }
}
