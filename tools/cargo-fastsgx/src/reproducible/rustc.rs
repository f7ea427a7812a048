//! The wrapper of rustc.
//!
//! A folder gets into a crate in three ways. Source paths are the locations of panics. Cargo hashes
//! the path of a dependency outside the workspace into `-C metadata`, which goes into every symbol
//! and so orders the code. And it hashes that path and the flags into the names of object files, by
//! which LTO orders two crates of one name.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{ensure, Context, Result};
use sha2::{Digest, Sha256};

use super::folders::{self, Mapping};
use crate::workspace::Workspace;
use crate::{files, output, process};

pub const NAME: &str = "fastsgx-rustc";
/// The variable that holds the user's own `RUSTC_WRAPPER`.
const INNER: &str = "FASTSGX_RUSTC_WRAPPER";
const CARGO_HOME: &str = "CARGO_HOME";

pub fn install(cargo: &mut Command, workspace: &Workspace, links: &Path) {
    let inner = workspace.config.build.rustc_wrapper.clone().unwrap_or_default();
    // A build script may run this tool again, and then the user's wrapper is saved already.
    if !inner.ends_with(NAME) {
        cargo.env(INNER, inner);
    }
    cargo.env("RUSTC_WRAPPER", links.join(NAME));
    cargo.envs(workspace.config.cargo_home().map(|home| (CARGO_HOME, home)));
}

/// Runs the command line `words`, which begins with the compiler.
pub fn run(mut words: Vec<OsString>) -> Result<ExitCode> {
    ensure!(!words.is_empty(), "{NAME} takes a compiler's command line");
    let is_metadata = |word: &OsString| word.as_encoded_bytes().starts_with(b"metadata=");
    // Build scripts, procedural macros and probes of the compiler are no part of the enclave.
    let (Some(_), Some(metadata)) = (value(&words, "--target"), words.iter().position(is_metadata))
    else {
        return Err(command(&words).exec()).context("cannot start rustc");
    };
    let hash = crate_hash(&words);
    words[metadata] = format!("metadata={hash}").into();
    // Cargo names a source within the workspace relatively, and any other absolutely.
    let after_name = words.iter_mut().skip_while(|word| *word != "--crate-name").skip(2);
    let mut sources = after_name.filter(|word| !word.as_encoded_bytes().starts_with(b"-"));
    if let Some(source) = sources.next() {
        *source = env::current_dir()?.join(&*source).into();
    }
    // A build script can name a file to include in any variable, but not in these two of the shell's.
    let variables = env::vars_os().filter(|(name, _)| name != "PWD" && name != "OLDPWD");
    let values: Vec<_> = variables.map(|(_, value)| value).collect();
    let mut rustc = command(&words);
    for mapping in folders::all(&values, std_sources(&words)?) {
        rustc.arg(["--remap-path-prefix".as_ref(), &*mapping].join(OsStr::new("=")));
    }

    let mut rustc = rustc.stderr(Stdio::piped()).spawn().context("cannot start rustc")?;
    forward_messages(BufReader::new(rustc.stderr.take().expect("it is piped")))?;
    let status = rustc.wait()?;
    if !status.success() {
        if status.code().is_none() {
            output::note(format_args!("error: rustc was ended by {status}"));
        }
        return Ok(ExitCode::from(status.code().unwrap_or(1) as u8));
    }
    rename_objects(&words, &hash)?;
    Ok(ExitCode::SUCCESS)
}

/// The command line, behind the user's wrapper if there is one.
fn command(words: &[OsString]) -> Command {
    let inner = env::var_os(INNER).filter(|inner| !inner.is_empty());
    let mut words = inner.iter().chain(words);
    let mut command = Command::new(words.next().expect("there is a compiler"));
    command.args(words);
    command
}

/// The value of an option, written as `option value` or as `option=value`.
fn value<'a>(words: &'a [OsString], option: &str) -> Option<&'a OsStr> {
    words.iter().enumerate().find_map(|(at, word)| match word.to_str()?.strip_prefix(option)? {
        "" => words.get(at + 1).map(OsString::as_os_str),
        rest => rest.strip_prefix('=').map(OsStr::new),
    })
}

/// Returns 16 hex digits, as cargo does, that differ between any two crates of a build.
fn crate_hash(words: &[OsString]) -> String {
    let [name, version] = folders::package();
    let mut identity = format!("{name} {version}");
    let lock = folders::workspace().and_then(|root| fs::read(root.join("Cargo.lock")).ok());
    let lock = String::from_utf8_lossy(&lock.unwrap_or_default()).replace('\r', "");
    // Where a package comes from counts only if another has its name and version, as a fork may.
    if lock.matches(&format!("\nname = \"{name}\"\nversion = \"{version}\"\n")).count() > 1 {
        let folder = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
        let download = env::var_os(CARGO_HOME).and_then(|home| folder.strip_prefix(home).ok());
        // Cargo caps the lints of every package that is not given by path.
        identity += &format!(" {download:?} {}", value(words, "--cap-lints").is_some());
    }
    hex::encode(&Sha256::digest(identity)[..8])
}

/// Where the component rust-src is installed, rustc names std's sources by that folder. This maps
/// it back to the name that they have without it.
fn std_sources(words: &[OsString]) -> Result<Option<Mapping>> {
    let compiler = words.iter().take_while(|word| *word != "--crate-name").count();
    let ask = |question| {
        let mut rustc = Command::new(&words[0]);
        let answer = process::output(rustc.args(&words[1..compiler]).arg(question), "install Rust");
        answer.map(|answer| String::from_utf8_lossy(&answer).trim_end().to_owned())
    };
    let sysroot = match value(words, "--sysroot") {
        Some(sysroot) => PathBuf::from(sysroot),
        None => ask("--print=sysroot")?.into(),
    };
    let folder = sysroot.join("lib/rustlib/src/rust");
    if !folder.exists() {
        return Ok(None);
    }
    let version = ask("-vV")?;
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: "));
    Ok(commit.map(|commit| Mapping { folder, name: format!("/rustc/{commit}") }))
}

/// Passes rustc's messages on to cargo, with the real paths in its errors and warnings.
fn forward_messages(messages: impl BufRead) -> Result<()> {
    let (workspace, mappings) = (env::current_dir()?, folders::of_package());
    let is_member = folders::workspace().is_some_and(|root| root == workspace);
    for line in messages.split(b'\n') {
        let mut line = String::from_utf8_lossy(&line?).into_owned();
        if line.contains(r#""rendered":"#) {
            for Mapping { folder, name } in &mappings {
                let relative = folder.strip_prefix(&workspace).ok().filter(|_| is_member);
                let real = relative.unwrap_or(folder).join("");
                let quoted = serde_json::to_string(&real.to_string_lossy())?;
                line = line.replace(&format!("{name}/"), &quoted[1..quoted.len() - 1]);
            }
        }
        writeln!(io::stderr(), "{line}")?;
    }
    Ok(())
}

/// Puts `hash` in place of cargo's in the names of the objects in the library that rustc wrote.
/// The names keep their length, so nothing in the archive moves.
fn rename_objects(words: &[OsString], hash: &str) -> Result<()> {
    let text = |option| value(words, option).and_then(OsStr::to_str);
    let (Some(name), Some(suffix), Some(folder)) =
        (text("--crate-name"), text("extra-filename"), value(words, "--out-dir"))
    else {
        return Ok(());
    };
    let (old, new) = (format!("{name}{suffix}."), format!("{name}-{hash}."));
    ensure!(old.len() == new.len(), "cargo's file suffix {suffix} is not 16 digits long");
    for extension in ["rlib", "a"] {
        let path = Path::new(folder).join(format!("lib{old}{extension}"));
        if path.exists() {
            let mut archive = files::read(&path)?;
            for at in Vec::from_iter(memchr::memmem::find_iter(&archive, &old)) {
                archive[at..][..new.len()].copy_from_slice(new.as_bytes());
            }
            files::write(&path, archive)?;
        }
    }
    Ok(())
}
