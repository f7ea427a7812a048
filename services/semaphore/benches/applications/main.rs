//! Unmodified programs on glibc's semaphores and on the server's, in alternating rounds.
//!
//! `cargo bench --bench applications [-- [--quick] [--rounds N] [--turn N] [--control | --floor] [WORK]...]`. With
//! `FASTSGX_IMAGES`, the enclave is a signed one. `--control` puts glibc on both sides, which shows
//! how large a difference the machine makes by itself. `--floor` measures `floor.c` in the server's place.
//! `--turn` sets the operations of one turn. pgbench connects anew for each.

use std::num::NonZeroUsize;
use std::{env, fs};

use rig::{Backend, Server};
use work::{Work, WORK};

#[path = "../../tests/posix/rig/mod.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod rig;
mod work;

struct Options {
    rounds: usize,
    each_turn: Option<u64>,
    is_quick: bool,
    /// What is compared with glibc, and its label.
    other: (Backend, &'static str),
    names: Vec<String>,
}

impl Options {
    fn parse() -> Result<Self, String> {
        let mut options = Options {
            rounds: 41,
            each_turn: None,
            is_quick: false,
            other: ours(),
            names: Vec::new(),
        };
        let mut arguments = env::args().skip(1);
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                "--quick" => (options.is_quick, options.rounds) = (true, 2),
                "--control" => options.other = (Backend::Glibc, "glibc again"),
                "--floor" => options.other = (Backend::StandIn(work::source("floor.c")), "floor"),
                "--rounds" => {
                    let rounds = arguments.next().and_then(|text| text.parse().ok());
                    options.rounds =
                        NonZeroUsize::get(rounds.ok_or("--rounds needs a number above 0")?);
                }
                "--turn" => {
                    let operations = arguments.next().and_then(|text| text.parse().ok());
                    let operations = operations.filter(|&operations| operations >= 100);
                    options.each_turn =
                        Some(operations.ok_or("--turn needs a number from 100 up")?);
                }
                "--bench" => {}
                name if WORK.iter().any(|work| work.name == name) => options.names.push(argument),
                other => {
                    let names = WORK.map(|work| work.name).join(", ");
                    let known =
                        format!("--quick, --rounds N, --turn N, --control, --floor, {names}");
                    return Err(format!("{other:?} is no option; there are {known}"));
                }
            }
        }
        Ok(options)
    }
}

fn ours() -> (Backend, &'static str) {
    let Some(folder) = env::var_os("FASTSGX_IMAGES") else { return (Backend::Native, "native") };
    let image = std::path::Path::new(&folder).join("fastsgx-semaphore-enclave.signed.so");
    match env::var("SGX_MODE").as_deref() {
        Ok("SIM") => (Backend::Signed(image, "SIM"), "simulation"),
        _ => (Backend::Signed(image, "HW"), "hardware"),
    }
}

/// The values in order, to read ranks from.
struct Ranked(Vec<f64>);

impl Ranked {
    fn new(values: impl Iterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_unstable_by(f64::total_cmp);
        Ranked(values)
    }

    fn at(&self, fraction: f64) -> f64 {
        let rank = (self.0.len() - 1) as f64 * fraction.clamp(0.0, 1.0);
        let [below, above] = [rank.floor(), rank.ceil()].map(|rank| self.0[rank as usize]);
        below + (above - below) * rank.fract()
    }
}

/// The processor time that the server's threads have had.
fn busy_micros(server: &Server) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", server.id())).unwrap();
    let nanos = threads.filter_map(|thread| {
        let times = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        times.split(' ').next()?.parse::<f64>().ok()
    });
    nanos.sum::<f64>() / 1e3
}

fn measure(work: &Work, options: &Options) {
    let (other, label) = &options.other;
    let mut contenders = [&Backend::Glibc, other].map(|on| (work.start)(on, options.is_quick));
    let usual = if options.is_quick { work.each_turn / 10 } else { work.each_turn };
    let operations = options.each_turn.unwrap_or(usual);
    // The first round fills the caches, and is left out.
    let mut rates = vec![[0.0; 2]; options.rounds + 1];
    for (round, rate) in rates.iter_mut().enumerate() {
        for side in [round % 2, 1 - round % 2] {
            rate[side] = contenders[side].turn(operations);
        }
    }
    let rates = &rates[1..];

    println!("\n{}: medians of {} alternating rounds", work.name, options.rounds);
    for (side, label) in ["glibc", label].into_iter().enumerate() {
        let rate = Ranked::new(rates.iter().map(|rate| rate[side])).at(0.5);
        println!("  {label:12} {rate:9.0} {} a second, {:.2} µs each", work.unit, 1e6 / rate);
    }
    let changes = Ranked::new(rates.iter().map(|[glibc, other]| (other / glibc - 1.0) * 100.0));
    let [low, median, high] = [0.25, 0.5, 0.75].map(|fraction| changes.at(fraction));
    println!("  {:12} {median:+8.1}% round by round, quartiles {low:+.1}% to {high:+.1}%", "rate");
    if options.rounds >= 10 {
        // The number of rounds that fall below the true median is binomial.
        let reach = 0.98 / (options.rounds as f64).sqrt();
        let [low, high] = [-reach, reach].map(|offset| changes.at(0.5 + offset));
        println!("  {:22} 95% interval of that median: {low:+.1}% to {high:+.1}%", "");
    }

    if let Some(server) = contenders[1].rig().server() {
        let (served, least) = (server.counters(), contenders[1].least_served());
        println!("  {:12} {served:?}", "server");
        let each = busy_micros(server) / (operations * (options.rounds as u64 + 1)) as f64;
        println!("  {:12} {each:.1} µs of processor time for each of the {}", "", work.unit);
        assert!(served.semaphores + served.posts > 0, "the program did not use the server");
        assert!(served.posts >= least && served.waits >= least && served.refused == 0);
    }
    for contender in contenders {
        contender.check_and_stop();
    }
}

fn main() -> Result<(), String> {
    let options = Options::parse()?;
    for work in &WORK {
        if !options.names.is_empty() && !options.names.iter().any(|name| name == work.name) {
            continue;
        }
        if (work.is_installed)() {
            measure(work, &options);
        } else {
            println!("\n{} is skipped, because its programs are not installed", work.name);
        }
    }
    Ok(())
}
