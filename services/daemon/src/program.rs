//! A program's entry: its command line, its man pages and its exit code.

use std::env;
use std::error::Error;
use std::process::ExitCode;

use clap::Parser;

/// Runs a program with its options, logs the error that it ends with, and flushes the log.
///
/// With the arguments `--write-man-pages DIR`, it writes a page for the program and for each of its
/// subcommands instead.
pub fn main<O: Parser>(run: impl FnOnce(O) -> Result<(), Box<dyn Error>>) -> ExitCode {
    let outcome = match &Vec::from_iter(env::args_os())[..] {
        [_, option, folder] if option == "--write-man-pages" => {
            clap_mangen::generate_to(O::command(), folder).map_err(|error| {
                format!("cannot write the man pages in {folder:?}: {error}").into()
            })
        }
        _ => run(O::parse()),
    };
    let outcome = outcome.map_err(|error| log!("{error}"));
    crate::log::flush();
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
