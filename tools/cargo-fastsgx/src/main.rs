//! `cargo fastsgx`: creates, builds, signs, checks and runs FastSGX enclaves.

#![deny(clippy::print_stdout, clippy::print_stderr)]

mod build;
mod c_api;
mod check;
mod checkout;
mod cli;
mod doctor;
mod files;
mod identity;
mod new;
mod output;
mod process;
mod reproducible;
mod run;
mod settings;
mod switchless;
mod verify;
mod workspace;

use std::process::ExitCode;

use cli::Command;

fn main() -> ExitCode {
    let result = reproducible::run_as_compiler()
        .unwrap_or_else(|| run(Command::from_arguments()).map(|()| ExitCode::SUCCESS));
    result.unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::New(options) => new::command(&options),
        Command::Build(options) => build::command(&options),
        Command::Run(options) => run::command(&options),
        Command::Sign(options) => build::sign(&options),
        Command::Switchless(options) => switchless::command(&options),
        Command::CApi(options) => c_api::command(&options),
        Command::Check { files } => check::command(&files),
        Command::Identity { image } => identity::command(&image),
        Command::Verify(options) => verify::command(&options),
        Command::Doctor => doctor::command(),
    }
}
