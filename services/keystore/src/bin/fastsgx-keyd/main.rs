//! Keeps private keys in an SGX enclave, for PKCS#11.

mod audit;
mod clerk;
mod commands;
mod files;
mod key_file;
mod legacy_pem;
mod options;
mod serve;

use std::process::ExitCode;

use clap::Parser;
use options::{Command, Options};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let options = Options::parse();
    fastsgx_daemon::exit_code(match options.command {
        Some(Command::Import(import)) => commands::import(import),
        Some(Command::List(access)) => commands::list(access),
        None => serve::serve(options.serve),
    })
}
