//! Keeps private keys in an SGX enclave, for PKCS#11.

mod audit;
mod commands;
mod error;
mod key_file;
mod legacy_pem;
mod log_server;
mod options;
mod serve;

use std::process::ExitCode;

use clap::Parser;
use options::{Command, Options};

fn main() -> ExitCode {
    let options = Options::parse();
    fastsgx_daemon::exit_code(match options.command {
        Some(Command::Import(import)) => commands::import(import),
        Some(Command::List(access)) => commands::list(access),
        None => serve::serve(options.serve),
    })
}
