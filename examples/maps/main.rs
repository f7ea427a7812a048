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
use std::process::{self, ExitCode};
use std::time::Instant;

use clap::Parser;
use maps_driver::{Failure, Layout, Mix, Puts, Remote, Site, Workload};
use maps_enclave::Structure::{Hashmap, Treemap};

use options::Options;
use table::{Section, Table};

fn main() -> ExitCode {
    let options = Options::parse();
    let site = site().unwrap_or_else(|mistake| {
        eprintln!("error: {mistake}");
        process::exit(2)
    });
    let output = evaluate(&options, site).unwrap_or_else(|failure| {
        eprintln!(" failed\nerror: {failure}");
        process::exit(1)
    });
    match writeln!(io::stdout(), "{output}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("error: cannot write the output: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Returns signed enclaves if `cargo fastsgx run` has named a folder of images.
fn site() -> Result<Site, String> {
    let Some(folder) = std::env::var_os("FASTSGX_IMAGES") else { return Ok(Site::Native) };
    let image = std::path::Path::new(&folder).join("maps-enclave.signed.so");
    Ok(Site::Signed { image, mode: fastsgx_untrusted::Mode::from_env()? })
}

/// Measures every layout, with a line of progress for each.
fn evaluate(options: &Options, site: Site) -> Result<Table, Failure> {
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build; pass --release to cargo for real figures");
    }
    let layouts = [
        Layout::OneEnclave(Hashmap),
        Layout::OneEnclave(Treemap),
        Layout::TwoEnclaves(Hashmap),
        Layout::TwoEnclaves(Treemap),
        Layout::TwoEnclavesOneVisited(Hashmap),
        Layout::SharedHashmap(options.workers),
    ];
    let mut sections = Vec::new();
    for (index, layout) in layouts.into_iter().enumerate() {
        let start = Instant::now();
        let title = table::title(layout, options.keys(layout));
        eprint!("[{}/{}] {title}:", index + 1, layouts.len());
        sections.push(evaluate_layout(options, &site, layout)?);
        eprintln!(" ok ({:.1} s)", start.elapsed().as_secs_f64());
    }
    let rounds = options.rounds();
    Ok(Table { site, rounds, sections })
}

/// Fills one map, runs each mix on it, and reads it all back.
fn evaluate_layout(options: &Options, site: &Site, layout: Layout) -> Result<Section, Failure> {
    let keys = options.keys(layout);
    let mut map = Remote::start_at(site, layout, keys, Puts::DoNotWait)?;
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
