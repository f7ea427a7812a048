//! Printing. Unlike `println!`, nothing here panics when a reader such as `head` has left.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};

/// Prints a line of the result on standard output. With no reader the command still does its work.
pub fn print(line: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

/// Prints a line on standard error. If that fails, there is nowhere to say so.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Reports a step in cargo's layout.
pub fn status(verb: &str, what: impl Display) {
    note(format_args!("{verb:>12} {what}"));
}
