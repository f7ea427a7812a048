//! `check`: instructions that the simulator allows and a hardware enclave faults on.

mod archive;
mod code;
pub mod cpuid;
mod illegal;
mod image;
mod scan;

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure, Context, Result};

use crate::files;
use crate::output::{note, print};
pub use archive::{Archive, Place, Roots};
use scan::Findings;

pub fn command(paths: &[PathBuf]) -> Result<()> {
    let mut failures = 0;
    for path in paths {
        match require_clean(path) {
            Ok(functions) => {
                print(format_args!(
                    "{}: no illegal instruction in {functions} functions",
                    path.display()
                ))?;
            }
            Err(error) if paths.len() == 1 => return Err(error),
            Err(error) => {
                note(format_args!("error: {error:#}"));
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} of {} files did not pass", paths.len());
    Ok(())
}

/// Returns the number of functions that it read. The error names each illegal instruction.
pub fn require_clean(path: &Path) -> Result<usize> {
    let mut findings =
        examine(&files::read(path)?).with_context(|| format!("cannot check {}", path.display()))?;
    if findings.has_handler {
        findings.illegal.retain(|finding| !finding.is_cpuid());
    }
    ensure!(findings.is_clean(), "{} {findings}", path.display());
    Ok(findings.functions)
}

/// Whether a static library defines a global symbol.
pub fn exports(library: &Path, symbol: &str) -> Result<bool> {
    Ok(Archive::parse(&files::read(library)?)?.exports(symbol))
}

fn examine(bytes: &[u8]) -> Result<Findings> {
    if bytes.starts_with(&object::archive::MAGIC) {
        Archive::parse(bytes)?.examine(Roots::Exports)
    } else if bytes.starts_with(&object::elf::ELFMAG) {
        image::examine(bytes)
    } else {
        bail!(
            "it is neither an enclave image nor a static library; `cargo fastsgx build` makes them"
        )
    }
}
