//! Links one C application with Intel's switchless libraries and with FastSGX's, and times its
//! calls in the SDK's simulator.
//!
//! `cargo run --release -p switchless-bench [-- --quick]`

mod host;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use bench_support::cpus::{self, Cpus};
use bench_support::figures::{print_figures, Figure};
use bench_support::rounds::{alternate, Plan};
use bench_support::tuning::{winner, Setting};
use fastsgx_untrusted::internal::Sdk;
use host::{Counts, Host};

#[derive(Clone, Copy)]
struct Work {
    is_ocall: bool,
    /// An index into [`PAYLOADS`].
    payload: usize,
    callers: usize,
    workers: usize,
}

const EMPTY_OCALL: Work = Work { is_ocall: true, payload: 0, callers: 1, workers: 1 };

/// In the order of the application's `enum payload`.
const PAYLOADS: [&str; 3] = ["empty", "1 KiB [in]", "1 KiB [in, out]"];

/// Retries before a fall-back and before a sleep. Intel's side gets the better of two of these.
const DEFAULTS: (u32, &str) = (0, "default retries");
const NEVER: (u32, &str) = (u32::MAX, "never sleeps or falls back");
/// With more threads than CPUs, it can pay not to wait for a worker.
const FEW: (u32, &str) = (100, "100 retries");
/// From here on, a thread of FastSGX's watches for OCALLs that wait for a sleeping worker.
const MANY: (u32, &str) = (1_000_000, "a million retries");

struct Bench {
    plan: Plan,
    cpus: Cpus,
    folder: PathBuf,
}

impl Bench {
    fn start(&self, library: &str, work: Work, retries: u32, counts: Counts) -> Host {
        Host::start(&self.folder.join(library), work, retries, self.cpus, counts)
    }

    /// Prints both contenders' rows, and returns FastSGX's speed over Intel's.
    fn compare(&self, name: &str, work: Work) -> f64 {
        let (plan, intels) = match work.callers {
            1 => (self.plan, [DEFAULTS, NEVER]),
            _ => (self.plan.for_many_threads(), [DEFAULTS, FEW]),
        };
        let setting = |library, (retries, label): (u32, &str)| {
            let counts = Counts::default();
            let start = || self.start(library, work, retries, counts.clone());
            let setting = Setting::new(&plan, format_args!("{library}, {label}"), start);
            (counts, setting)
        };
        let intel = winner(&plan, intels.map(|retries| setting("intel", retries)));
        let mut both = [intel, setting("fastsgx", DEFAULTS)];
        both.iter().for_each(|(counts, _)| counts.set([0; 2]));
        let [(_, intel), (_, ours)] = &mut both;
        let series = alternate(&plan, &mut [intel, ours]);
        for ((counts, setting), series) in both.iter().zip(&series) {
            let ([processed, missed], nanos) = (counts.get(), series.nanos());
            println!("  {name:<23}{nanos:>7.0}{processed:>11}{missed:>8}  {}", setting.label);
        }
        series[0].over(&series[1]).median()
    }
}

/// Returns the folder with both builds.
fn build(sdk: &Path) -> Result<PathBuf, String> {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let program =
        env::current_exe().map_err(|error| format!("cannot find this program: {error}"))?;
    let folder = program.with_file_name("switchless-kit");
    let mut script = Command::new("bash");
    script.args([&here.join("../build.sh"), &here.join("application"), &folder]);
    match script.arg("-Wl,--wrap=usleep").env("SGX_SDK", sdk).status() {
        Ok(status) if status.success() => Ok(folder),
        Ok(_) => Err("the application was not built; see the error above".into()),
        Err(error) => Err(format!("cannot start bash: {error}")),
    }
}

fn run() -> Result<(), String> {
    let is_quick = env::args().len() > 1;
    if env::args().skip(1).any(|option| option != "--quick") {
        return Err("the only option is --quick, which runs all code and measures nothing".into());
    }
    let (sdk, cpus) = (Sdk::find()?.root, Cpus::choose());
    if !cpus.are_distinct() && !is_quick {
        return Err("a caller and a worker need a CPU each; allow two, or pass --quick".into());
    }
    let plan = if is_quick { Plan::QUICK } else { Plan::FULL };
    let bench = Bench { plan, cpus, folder: build(&sdk)? };

    println!("Simulation with {}, on {}\n", sdk.display(), cpus::model());
    println!("  {:<23}{:>7}{:>11}{:>8}  library", "call", "ns", "processed", "missed");
    let mut figures = Vec::new();
    for (payload, size) in PAYLOADS.into_iter().enumerate() {
        for (is_ocall, direction) in [(false, "ECALL"), (true, "OCALL")] {
            let name = format!("{size} {direction}");
            let lead = bench.compare(&name, Work { is_ocall, payload, ..EMPTY_OCALL });
            figures.push(Figure::ratio(format!("{name}: speed over Intel's"), lead));
        }
    }
    let lead =
        bench.compare("8 callers, 2 workers", Work { callers: 8, workers: 2, ..EMPTY_OCALL });
    figures.push(Figure::ratio("empty OCALLs, 8 callers, 2 workers: speed over Intel's", lead));
    let window = Duration::from_millis(if is_quick { 20 } else { 1000 });
    for (library, (retries, label)) in
        [("intel", DEFAULTS), ("fastsgx", DEFAULTS), ("fastsgx", MANY)]
    {
        let load = bench.start(library, EMPTY_OCALL, retries, Counts::default()).idle_load(window);
        let what = format!("idle, {library}, {label}: share of a core");
        figures.push(Figure::percent(what, 100.0 * load));
    }
    println!();
    print_figures(&figures);
    Ok(())
}

fn main() -> ExitCode {
    bench_support::exit_code(run())
}
