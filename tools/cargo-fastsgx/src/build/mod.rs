//! `build`: from an enclave crate to a signed image, or to a library for a C enclave.

mod compile;
mod key;
mod link;
mod offline;
mod toolkit;
mod unknown;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{bail, ensure, Context, Error, Result};
use cargo_metadata::Message;
use fastsgx_untrusted::Mode;

use crate::cli::Build;
use crate::output::{print, status};
use crate::workspace::{EnclaveCrate, Workspace, NATIVE};
use crate::{check, files};
pub use compile::{compile, Entry, TARGET};
use key::{Key, Kind};
pub use offline::sign;
pub use toolkit::Toolkit;

pub fn command(options: &Build) -> Result<()> {
    let workspace = open(options)?;
    let paths =
        if options.native { native_hosts(&workspace) } else { enclaves(&workspace, options) };
    paths?.iter().try_for_each(|path| print(path.display()))
}

/// Opens the workspace. Every kind of build saves its key, since `cargo clean` may come next.
pub fn open(options: &Build) -> Result<Workspace> {
    let workspace = Workspace::open(options)?;
    key::take_over(&workspace)?;
    Ok(workspace)
}

/// `--sim`, or else what `SGX_MODE` says.
pub fn mode(options: &Build) -> Result<Mode> {
    let mode = if options.sim { Mode::Simulation } else { Mode::from_env().map_err(Error::msg)? };
    if let (Some(flag), Mode::Simulation) = (options.production_flag(), mode) {
        bail!(
            "{flag} does not sign for simulation, because the host controls the exits of such an \
             image; drop {flag}, or drop --sim and unset SGX_MODE. To open what a simulated enclave \
             has sealed under that key, make the key your .fastsgx/development-key.pem"
        );
    }
    Ok(mode)
}

/// Builds the chosen enclaves, and returns the paths that it wrote.
pub fn enclaves(workspace: &Workspace, options: &Build) -> Result<Vec<PathBuf>> {
    let crates = workspace.enclaves(options)?;
    let out = workspace.out_folder(options)?;
    if options.lib {
        libraries(workspace, options, &crates, &out)
    } else {
        images(workspace, options, &crates, &out)
    }
}

fn images(
    workspace: &Workspace,
    options: &Build,
    crates: &[EnclaveCrate],
    out: &Path,
) -> Result<Vec<PathBuf>> {
    // What can be wrong without a compiler is found before the slow part.
    let mode = mode(options)?;
    let given_key = Key::given(options, workspace)?;
    let toolkit = Toolkit::find(mode, options.lvi)?;
    let folder = workspace.own_folder();
    let _lock = lock(&folder)?;
    let key = given_key.map_or_else(|| Key::development(workspace), Ok)?;

    let build = |enclave: &EnclaveCrate| {
        let name = &enclave.package.name;
        let compiled = compile(workspace, enclave.package, Entry::Standalone, options.lvi)?;
        let scratch = folder.join(mode.to_string()).join(name.as_str());
        let unsigned = toolkit.link(enclave.package, compiled, &scratch)?;
        check::require_clean(&unsigned).with_context(|| format!("`{name}` was not signed"))?;
        if key.kind == Kind::Offline {
            return offline::prepare(&toolkit, &unsigned, &enclave.settings, &key, out, name);
        }
        let signed = toolkit.sign(&unsigned, &enclave.settings, &key)?;
        status("Signed", format_args!("{name} for {mode}, with {key}"));
        publish(&signed, out.join(format!("{name}.signed.so")))
    };
    crates.iter().map(build).collect()
}

fn libraries(
    workspace: &Workspace,
    options: &Build,
    crates: &[EnclaveCrate],
    out: &Path,
) -> Result<Vec<PathBuf>> {
    let _lock = lock(&workspace.own_folder())?;
    let (mut written, mut edl) = (Vec::new(), None);
    for enclave in crates {
        let compiled = compile(workspace, enclave.package, Entry::Edl, options.lvi)?;
        edl = edl.or(compiled.edl.clone());
        let path = out.join(format!("lib{}.a", enclave.library.name));
        files::write(&path, link::library(enclave.package, compiled)?)?;
        written.push(path);
    }
    let edl = edl.context("no enclave crate depends on fastsgx-trusted; add that dependency")?;
    written.push(publish(&edl, out.join("fastsgx.edl"))?);
    Ok(written)
}

/// Builds each host that has the feature, and returns the paths of its programs.
fn native_hosts(workspace: &Workspace) -> Result<Vec<PathBuf>> {
    let hosts: Vec<_> =
        workspace.members().iter().filter(|member| member.features.contains_key(NATIVE)).collect();
    ensure!(
        !hosts.is_empty(),
        "no package has the cargo feature `{NATIVE}`; add it to the host, and let it choose \
         Enclave::native"
    );
    let mut programs = Vec::new();
    for host in hosts {
        let mut cargo = workspace.native_cargo("build", host);
        cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit());
        let built = cargo.output().context("cannot start cargo")?;
        ensure!(built.status.success(), "cannot compile `{}`", host.name);
        for message in Message::parse_stream(built.stdout.as_slice()) {
            if let Message::CompilerArtifact(made) = message? {
                programs.extend(made.executable.map(PathBuf::from));
            }
        }
    }
    Ok(programs)
}

pub fn publish(from: &Path, to: PathBuf) -> Result<PathBuf> {
    files::write(&to, files::read(from)?)?;
    Ok(to)
}

/// Makes this the only build in `folder` until the file is dropped. Cargo's own lock ends before
/// the link, and does not cover the scratch files.
pub fn lock(folder: &Path) -> Result<File> {
    files::make_folder(folder)?;
    let path = folder.join("lock");
    let failed = || format!("cannot lock {}", path.display());
    let file = File::create(&path).with_context(failed)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        status("Blocking", "waiting for another `cargo fastsgx` in this target folder");
    }
    file.lock().with_context(failed)?;
    Ok(file)
}
