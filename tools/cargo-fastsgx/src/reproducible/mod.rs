//! Making a build's output the same in any folder.
//!
//! Cargo and build scripts start this program in place of each compiler, through a link whose name
//! says which one. It changes the arguments that depend on a folder, and runs the real compiler.

mod c;
mod folders;
mod rustc;

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{self, Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::files;
use crate::workspace::Workspace;

/// Cargo reuses a crate whatever wrapper compiled it, unless the flags differ. So this flag goes
/// with the wrappers. Raise its number when their output changes.
pub const FLAG: &str = r#"--cfg=fastsgx_wrappers="1""#;

/// Makes `cargo` compile through the wrappers. `folder` is its target folder.
pub fn wrap(cargo: &mut Command, workspace: &Workspace, folder: &Path) -> Result<()> {
    let links = folder.join("wrappers");
    files::make_folder(&links)?;
    let program = env::current_exe().context("cannot find this program's own file")?;
    for name in [rustc::NAME, c::C.name, c::CXX.name] {
        // Another build may be using the link, so a rename replaces it.
        let (link, new) = (links.join(name), links.join(format!("{name}.{}", process::id())));
        let _ = fs::remove_file(&new);
        symlink(&program, &new)
            .and_then(|()| fs::rename(&new, &link))
            .with_context(|| format!("cannot make {}", link.display()))?;
    }
    // Some C libraries embed the compiler's name, so the C wrappers go by their bare names.
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([links.clone()].into_iter().chain(env::split_paths(&path)));
    cargo.env("PATH", path.with_context(|| format!("cannot put {} in PATH", links.display()))?);
    rustc::install(cargo, workspace, &links);
    c::C.install(cargo);
    c::CXX.install(cargo);
    folders::install(cargo, workspace);
    // It fixes C's `__DATE__` and `__TIME__`.
    cargo.env("SOURCE_DATE_EPOCH", env::var_os("SOURCE_DATE_EPOCH").unwrap_or("0".into()));
    Ok(())
}

/// Acts as a compiler, if this program was started as one.
pub fn run_as_compiler() -> Option<Result<ExitCode>> {
    let mut arguments = env::args_os();
    let program = arguments.next()?;
    let name = Path::new(&program).file_name()?;
    let arguments: Vec<OsString> = arguments.collect();
    if name == rustc::NAME {
        return Some(rustc::run(arguments));
    }
    [c::C, c::CXX].iter().find(|compiler| name == compiler.name).map(|it| it.run(&arguments))
}
