//! Times ciphers inside and outside the enclave, and round trips with and without `std`.

use std::time::{Duration, Instant};

use bench_support::cpus::{self, Cpus, Pinned};
use bench_support::rounds::{alternate, Contender, Plan, Series, Turn};
use crates_enclave::{speed, PING_PONG, TIME};
use fastsgx_untrusted::{initialize, Eid, Enclave, Mid, Runtime, Worker};
use ping_pong_enclave::{PING, PONG};

use crate::{signed, Result};

/// A function that does a number of operations, and returns how long they took.
struct Timed<F>(F);

impl<F: FnMut(u64) -> Duration> Contender for Timed<F> {
    fn turn(&mut self, count: u64) -> Turn {
        Turn::new(count, self.0(count))
    }
}

fn time(count: u64, mut operation: impl FnMut(u64)) -> Duration {
    let start = Instant::now();
    (0..count).for_each(&mut operation);
    start.elapsed()
}

fn report(name: &str, series: &[Series]) {
    let [first, second] = [0, 1].map(|at| series[at].nanos() / 1000.0);
    println!("{name:<36}{first:>12.3}{second:>12.3}{:>9.3}x", series[0].over(&series[1]).median());
}

fn start(enclave: Enclave, cpu: usize) -> Result<(Runtime, Worker)> {
    let _pinned = Pinned::to(&[cpu]);
    let (runtime, main) = initialize([enclave])?;
    runtime.new_worker(Eid(1))?;
    Ok((runtime, main))
}

pub fn compare() -> Result<()> {
    let Cpus { leader, follower } = Cpus::choose();
    let _pinned = Pinned::to(&[leader]);
    println!("{}, {}", bench_support::label(), cpus::model());

    // Both sides run on one CPU. The enclave times itself, so its wake-up does not count.
    println!("\n{:<36}{:>12}{:>12}{:>10}", "µs", "inside", "outside", "ratio");
    let (_runtime, mut main) = start(signed("crates-enclave")?, leader)?;
    for ((name, mut operation), mid) in speed::operations().into_iter().zip(TIME.0..) {
        let mut inside = Timed(|count: u64| {
            let nanos = main.call(Eid(1), Mid(mid), count.to_string().as_bytes()).unwrap().to_vec();
            Duration::from_nanos(String::from_utf8(nanos).unwrap().parse().unwrap())
        });
        let mut outside = Timed(|count| time(count, |_| operation()));
        report(&name, &alternate(&Plan::FULL, &mut [&mut inside, &mut outside]));
    }

    println!("\n{:<36}{:>12}{:>12}{:>10}", "µs", "std", "no_std", "ratio");
    // Where a region lies in memory changes its speed, so the rounds are shared among many.
    let (mut series, mut exits) =
        ([Series::default(), Series::default()], [Vec::new(), Vec::new()]);
    for _ in 0..40 {
        let [with_std, without] = exits.each_mut();
        let mut with_std =
            round_trips(signed("crates-enclave")?.startup_bytes(PING_PONG), follower, with_std)?;
        let mut without = round_trips(signed("no-std-enclave")?, follower, without)?;
        let plan = Plan { rounds: 12, ..Plan::FULL };
        for (all, some) in
            series.iter_mut().zip(alternate(&plan, &mut [&mut with_std, &mut without]))
        {
            all.0.extend(some.0);
        }
    }
    report("round trip", &series);
    let [with_std, without] = exits.map(|mut exits| {
        exits.sort_unstable();
        exits[exits.len() / 2]
    });
    println!("{:<36}{with_std:>12}{without:>12}", "exits in the median turn");
    Ok(())
}

/// Starts an enclave that plays ping-pong, and notes in `exits` how often it leaves in each turn.
fn round_trips(enclave: Enclave, cpu: usize, exits: &mut Vec<u64>) -> Result<impl Contender + '_> {
    let (runtime, mut main) = start(enclave, cpu)?;
    Ok(Timed(move |count| {
        let mut play = |count| {
            time(count, |number| {
                main.send(Eid(1), PING, number).unwrap();
                assert_eq!(main.recv(Eid(1), PONG).unwrap().value, number + 1);
            })
        };
        let exits_so_far = || runtime.counters(Eid(1)).unwrap().exits;
        // The worker has slept since its last turn, and spins for a while after this one.
        play(1000);
        let before = exits_so_far();
        let elapsed = play(count);
        exits.push(exits_so_far() - before);
        let sleeps = || runtime.counters(Eid(1)).unwrap().sleeps;
        let (before, start) = (sleeps(), Instant::now());
        while sleeps() == before && start.elapsed() < Duration::from_millis(20) {
            std::thread::sleep(Duration::from_millis(1));
        }
        elapsed
    }))
}
