//! Keeps private keys in an SGX enclave, for PKCS#11.

mod audit;
mod client;
mod error;
mod files;
mod import;
mod key_file;
mod legacy_pem;
mod list;
mod log_server;
mod options;
mod pem_file;
mod published;
mod serve;
mod transfer;

use std::process::ExitCode;

use fastsgx_daemon::print_stats;
use options::{client_socket, Command, Options};

fn main() -> ExitCode {
    fastsgx_daemon::main(|options: Options| match options.command {
        Some(Command::Import(options)) => import::import(options),
        Some(Command::List(access)) => list::list(&access),
        Some(Command::Send(options)) => transfer::send(&options),
        Some(Command::Receive(server)) => transfer::receive(&server),
        None => match options.serve.stats {
            Some(format) => print_stats(
                &client_socket(options.serve.socket),
                format,
                "fastsgx_keyd",
                Vec::new(),
            ),
            None => serve::serve(options.serve),
        },
    })
}
