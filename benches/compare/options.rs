//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::sections::Section;

/// Compares FastSGX with its peers, natively. A wrong result fails the run.
///
/// It uses the first two allowed CPUs that are on different cores; choose others with `taskset`.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench compare [--features iceoryx2] --")]
pub struct Options {
    /// Draw round-trip and stream as an SVG chart
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    /// Run each part once with tiny counts, as `cargo test` does; it measures nothing
    #[arg(long, alias = "test")]
    pub quick: bool,
    /// The sections to run [default: all]
    sections: Vec<Section>,
    // What cargo and test runners pass.
    #[arg(long, hide = true)]
    pub bench: bool,
    #[arg(long, hide = true)]
    pub list: bool,
    #[arg(long, hide = true)]
    ignored: bool,
    #[arg(long = "format", hide = true)]
    _format: Option<String>,
    #[arg(short = 'q', long = "quiet", aliases = ["exact", "nocapture"], hide = true, action = clap::ArgAction::Count)]
    _without_effect: u8,
}

impl Options {
    /// Returns the chosen sections, in running order.
    pub fn sections(&self) -> impl Iterator<Item = Section> + '_ {
        let is_named = |section: &_| self.sections.is_empty() || self.sections.contains(section);
        Section::value_variants().iter().copied().filter(|_| !self.ignored).filter(is_named)
    }
}
