//! A soak test: workers that come and go in every domain, with every message checked.
//!
//! ```text
//! cargo run --release --example soak -- --help
//! ```
//!
//! Messages travel in *runs*, each from one worker to one domain. The ledger holds every run that
//! is under way, and the worker that takes a run's last message sends the next, to another domain.
//! So a fixed number of runs circulate, and the checks need no more memory as time passes. Now and
//! then a flood fills one queue, and the longest buffers follow it.
//!
//! The enclaves are native, which lets them share the ledger without going through the runtime.

mod crew;
mod dice;
mod fault;
mod ledger;
mod options;
mod pump;
mod receive;
mod report;
mod run;
mod scale;
mod send;
#[cfg(test)]
mod tests;
mod watch;
mod world;

use std::io::{self, Write};
use std::process::{self, ExitCode};

use options::{Command, USAGE};

fn main() -> ExitCode {
    // The runtime survives a worker's panic, which would then pass for a hang.
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print_panic(panic);
        process::exit(1);
    }));

    let output = match Command::parse(std::env::args_os().skip(1)) {
        Ok(Command::Help) => USAGE.to_owned(),
        Ok(Command::Run(options)) => match watch::soak(options) {
            Ok(report) => report.to_string(),
            Err(fault) => {
                eprintln!("FAILED with seed {}: {fault}", options.seed);
                return ExitCode::FAILURE;
            }
        },
        Err(mistake) => {
            eprintln!("error: {mistake}; see --help");
            return ExitCode::from(2);
        }
    };
    writeln!(io::stdout(), "{output}").map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
