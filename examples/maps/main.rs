//! The FastSGX paper's evaluation: a hashmap and a treemap in one enclave and in two.
//!
//! ```text
//! cargo run --release --example maps -- --help
//! ```
//!
//! `enclave/` is the code that runs in the enclaves, and `driver/` holds the host's client and the
//! workload.

mod measure;
mod options;
mod table;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use maps_driver::{Failure, Layout, Mix, Puts, Remote, Workload};
use maps_enclave::Structure::{Hashmap, Treemap};

use options::{Command, Options, USAGE};
use table::{Section, Table};

fn main() -> ExitCode {
    let output = match Command::parse(std::env::args_os().skip(1)) {
        Ok(Command::Help) => USAGE.to_owned(),
        Ok(Command::Run(options)) => match evaluate(options) {
            Ok(table) => table.to_string(),
            Err(failure) => {
                eprintln!(" failed\nerror: {failure}");
                return ExitCode::FAILURE;
            }
        },
        Err(mistake) => {
            eprintln!("error: {mistake}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    match writeln!(io::stdout(), "{output}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("error: cannot write the output: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Measures every layout, with a line of progress for each.
fn evaluate(options: Options) -> Result<Table, Failure> {
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build; pass --release to cargo for real figures");
    }
    let layouts = [
        Layout::OneEnclave(Hashmap),
        Layout::OneEnclave(Treemap),
        Layout::TwoEnclaves(Hashmap),
        Layout::TwoEnclaves(Treemap),
        Layout::SharedHashmap(options.workers),
    ];
    let mut sections = Vec::new();
    for (index, layout) in layouts.into_iter().enumerate() {
        let start = Instant::now();
        let title = table::title(layout, options.keys(layout));
        eprint!("[{}/{}] {title}:", index + 1, layouts.len());
        sections.push(evaluate_layout(&options, layout)?);
        eprintln!(" ok ({:.1} s)", start.elapsed().as_secs_f64());
    }
    let rounds = options.rounds();
    Ok(Table { site: options.site, rounds, sections })
}

/// Fills one map, runs each mix on it, and reads it all back.
fn evaluate_layout(options: &Options, layout: Layout) -> Result<Section, Failure> {
    let keys = options.keys(layout);
    let mut map = Remote::start_at(&options.site, layout, keys, Puts::DoNotWait)?;
    let mut workload = Workload::load(&mut map, keys)?;
    let mut rows = Vec::new();
    for mix in Mix::ALL {
        eprint!(" {mix}");
        // As in the paper, a round has as many operations as the map has keys.
        let plans = (0..options.rounds()).map(|_| workload.plan(mix, keys.get()));
        rows.push((mix, measure::rounds(&mut map, plans)?));
    }
    workload.verify(&mut map)?;
    map.finish()?;
    Ok(Section { layout, keys, rows })
}
