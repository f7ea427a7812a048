//! Compares FastSGX with its peers.
//!
//! Run `cargo bench --bench compare -- --help`. The method is in [`bench_support`], what is sent in
//! [`work`], and the peers with their settings in [`contenders`].

mod chart;
mod contenders;
mod field;
mod heap;
mod options;
mod pair;
mod report;
mod sections;
mod work;

use std::process::{self, ExitCode};
use std::{fs, panic};

use bench_support::cpus::{self, Cpus, Pinned};
use bench_support::rounds::Plan;
use chart::Chart;
use clap::{Parser, ValueEnum};
use options::Options;
use sections::Section;

/// What every section runs with.
pub struct Bench {
    cpus: Cpus,
    plan: Plan,
    quick: bool,
}

impl Bench {
    /// Chooses a count for this kind of run.
    fn size(&self, full: u64, quick: u64) -> u64 {
        if self.quick {
            quick
        } else {
            full
        }
    }

    /// What a reader needs to know beside the figures.
    fn conditions(&self) -> [String; 2] {
        let Cpus { leader, follower } = self.cpus;
        let place = if self.cpus.are_distinct() {
            format!("CPUs {leader} and {follower}")
        } else {
            format!("CPU {leader} alone")
        };
        let method = if self.quick {
            "A quick run: it checks the results, and its times mean nothing.".into()
        } else {
            let Plan { rounds, turn, .. } = self.plan;
            format!("Medians of {rounds} alternating rounds of {turn:?}, each peer at its best.")
        };
        [format!("Native (no SGX), on {place} of {}.", cpus::model()), method]
    }
}

fn main() -> ExitCode {
    // A check that fails on one thread would leave the other spinning for ever.
    let print_panic = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        print_panic(panic);
        process::exit(101);
    }));

    bench_support::exit_code(run(&Options::parse()))
}

fn run(options: &Options) -> Result<(), String> {
    let is_charted = |section| matches!(section, Section::RoundTrip | Section::Stream);
    if options.list {
        let names = options.sections().flat_map(|section| section.to_possible_value());
        names.for_each(|name| println!("{}: test", name.get_name()));
        return Ok(());
    } else if options.chart.is_some() && !options.sections().any(is_charted) {
        return Err("--chart needs the section round-trip or stream; see --help".into());
    }
    let quick = options.quick || !options.bench;
    let plan = if quick { Plan::QUICK } else { Plan::FULL };
    let bench = Bench { cpus: Cpus::choose(), plan, quick };
    let conditions = bench.conditions();
    println!("{}", conditions.join("\n"));
    if !cfg!(feature = "iceoryx2") {
        println!("Add `--features iceoryx2` to include iceoryx2.");
    }

    let _pinned = Pinned::to(&[bench.cpus.leader]);
    let (mut figures, mut panels, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    for section in options.sections() {
        let title = section.to_possible_value().expect("no section is hidden");
        println!("\n{}: {}", title.get_name(), title.get_help().unwrap_or_default());
        if section.spins() && !bench.cpus.are_distinct() {
            println!("  Skipped: its two threads spin, and only one CPU is allowed.");
            skipped.push(title.get_name().to_owned());
            continue;
        }
        let findings = section.run(&bench);
        figures.extend(findings.figures);
        panels.extend(findings.panel);
    }
    if !figures.is_empty() {
        println!("\nSummary (native)");
        bench_support::figures::print_figures(&figures);
    }

    if !skipped.is_empty() && (!bench.quick || options.chart.is_some()) {
        return Err(format!("allow a second CPU to run {}", skipped.join(", ")));
    }
    if let Some(path) = &options.chart {
        let chart = Chart { panels: &panels, notes: &conditions };
        fs::write(path, chart.to_string())
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        println!("\nDrew {}.", path.display());
    }
    Ok(())
}
