//! The paper's baselines: the ping-pong and the maps behind Intel's ordinary ECALLs and behind its
//! switchless calls, against FastSGX in signed enclaves.
//!
//! This program compiles without an SDK. When it runs, `sdk/build.sh` builds the enclaves and
//! Intel's stubs against the installed one, and it loads those.

mod intel;
mod kit;
mod maps;
mod player;
mod report;
mod round_trip;

use std::process::ExitCode;

use bench_support::cpus::{self, Cpus, Pinned};
use bench_support::figures::print_figures;
use bench_support::rounds::Plan;
use clap::{Parser, ValueEnum};
use fastsgx_untrusted::Mode;
use kit::Kit;

/// Compares FastSGX in signed enclaves with Intel's ECALLs and switchless calls.
///
/// It needs Intel's SDK (see SGX_SDK), cc, openssl and two CPUs. A wrong result fails the run.
#[derive(Parser)]
#[command(bin_name = "cargo run --release -p baselines --")]
struct Options {
    /// Run in the SDK's simulator; otherwise SGX_MODE decides, and the default is hardware
    #[arg(long)]
    sim: bool,
    /// Run each part once with tiny counts; it checks the results and measures nothing
    #[arg(long)]
    quick: bool,
    #[arg(default_values = ["round-trip", "one-enclave", "two-enclaves"])]
    sections: Vec<Section>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    /// One word there and back, and the exits in a million of them
    RoundTrip,
    /// The hashmap and the treemap, at every mix of gets and puts
    OneEnclave,
    /// The same, with the keys in one enclave and the values in another
    TwoEnclaves,
}

/// What every section runs with.
pub struct Bench {
    kit: Kit,
    cpus: Cpus,
    /// Every CPU that the process may use.
    allowed: Vec<usize>,
    plan: Plan,
    quick: bool,
}

fn main() -> ExitCode {
    let Options { sim, quick, sections } = Options::parse();
    if quick && !Cpus::choose().are_distinct() {
        println!("Skipped: Intel's workers need a CPU beside the host's, and only one is allowed.");
        return ExitCode::SUCCESS;
    }
    let outcome = prepare(sim, quick).map(|bench| run(&bench, &sections));
    bench_support::exit_code(outcome.map_err(|cause| format!("the baselines cannot run: {cause}")))
}

fn prepare(simulate: bool, quick: bool) -> Result<Bench, String> {
    if cfg!(debug_assertions) && !quick {
        return Err("this is a debug build; pass --release to cargo".into());
    }
    let cpus = Cpus::choose();
    if !cpus.are_distinct() {
        return Err("two threads must spin, and only one CPU is allowed; allow a second".into());
    }
    let kit = Kit::build(if simulate { Mode::Simulation } else { Mode::from_env()? })?;
    let plan = if quick { Plan::QUICK } else { Plan::FULL };
    Ok(Bench { kit, cpus, allowed: cpus::affinity(), plan, quick })
}

fn run(bench: &Bench, sections: &[Section]) {
    let Bench { kit, plan, .. } = bench;
    let (cpus, model) = (bench.allowed.len(), cpus::model());
    println!("In {}, with the SDK in {}, on {cpus} CPUs of {model}.", kit.mode, kit.sdk.display());
    if bench.quick {
        println!("A quick run: it checks the results, and its times mean nothing.");
    } else {
        println!("Medians of {} alternating rounds of {:?}.", plan.rounds, plan.turn);
    }

    let _pinned = Pinned::to(&[bench.cpus.leader]);
    let figures = Vec::from_iter(sections.iter().flat_map(|section| match section {
        Section::RoundTrip => round_trip::run(bench),
        Section::OneEnclave => maps::one_enclave(bench),
        Section::TwoEnclaves => maps::two_enclaves(bench),
    }));
    println!("\nSummary ({})", kit.mode);
    print_figures(&figures);
}
