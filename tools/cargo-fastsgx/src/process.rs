//! Running other programs.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{ensure, Context, Result};

pub const INSTALL_BINUTILS: &str = "install GNU binutils";
pub const INSTALL_CC: &str = "install gcc and binutils, or name a C compiler in CC";
pub const INSTALL_OPENSSL: &str = "install openssl";

/// The cargo that started this tool, or else the one on the path.
pub fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// The C compiler, which drives the linker.
pub fn cc() -> Command {
    let mut command = named_by("CC", "cc");
    // The linker would write this search path into the image.
    command.env_remove("LD_RUN_PATH");
    command
}

/// The program that a variable names. As in make, it may hold arguments too.
pub fn named_by(variable: &str, default: &str) -> Command {
    let named = env::var(variable).unwrap_or_default();
    if Path::new(&named).is_file() {
        return Command::new(named);
    }
    let mut words = named.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or(default));
    command.args(words);
    command
}

/// Runs a program and returns its standard output. If it fails, the error holds all that it
/// printed; if it cannot start, the error holds `hint`.
pub fn output(command: &mut Command, hint: &str) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot start {program}; {hint}"))?;
    ensure!(
        output.status.success(),
        "{program} failed ({}):\n{}",
        output.status,
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim_end()
    );
    Ok(output.stdout)
}
