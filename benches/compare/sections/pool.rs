//! A worker pool against fixed numbers of workers, under bursts of calls with pauses between them.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use bench_support::cpus::{load_over, Pinned};
use bench_support::rounds::{Series, Turn};
use bench_support::stats::Distribution;
use fastsgx_untrusted::service::Dispatcher;
use fastsgx_untrusted::{service, Config, Eid, Enclave, Runtime, Worker};
use serde::{Deserialize, Serialize};

use super::Findings;
use crate::report::Figure;
use crate::Bench;

const ENCLAVE: Eid = Eid(1);
const SIZES: [usize; 4] = [1, 2, 4, 8];
const IN_FLIGHT: usize = 32;
/// Shorter than a pause, so that the pool meets each burst with one worker.
const LINGER: Duration = Duration::from_millis(100);

/// What a call costs its worker. Each favours another number of workers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Job {
    Empty,
    /// Arithmetic, for some tens of microseconds.
    Computing,
    /// Half a millisecond off the CPU, as for I/O.
    Waiting,
}

#[service]
trait Jobs {
    fn run(&self, job: Job, number: u64) -> u64 {
        match job {
            Job::Empty => {}
            Job::Computing => (0..40_000).for_each(|step| _ = std::hint::black_box(step)),
            Job::Waiting => thread::sleep(Duration::from_micros(500)),
        }
        !number
    }
}

impl Jobs for () {}

fn start() -> (Runtime, Worker) {
    let enclave = Enclave::native(|worker| JobsDispatcher(()).serve(worker));
    Config::default().pool_linger(LINGER).initialize([enclave]).expect("initialize")
}

/// Keeps calls in flight for `time`, and collects them all.
fn burst(worker: &mut Worker, job: Job, time: Duration) -> Turn {
    let (mut flying, mut count, start) = (VecDeque::with_capacity(IN_FLIGHT), 0, Instant::now());
    let mut is_over = false;
    loop {
        while !is_over && flying.len() < IN_FLIGHT {
            flying.push_back((
                count,
                JobsClient(ENCLAVE).run(job, count).start(worker).expect("start"),
            ));
            count += 1;
            is_over = count % IN_FLIGHT as u64 == 0 && start.elapsed() >= time;
        }
        let Some((number, call)) = flying.pop_front() else {
            return Turn::new(count, start.elapsed());
        };
        assert_eq!(call.collect(worker), Ok(!number));
    }
}

pub fn run(bench: &Bench) -> Findings {
    let _confined = Pinned::to(&[bench.cpus.leader, bench.cpus.follower]);
    let [time, pause, gap] = [200, 500, 20].map(|full| Duration::from_millis(bench.size(full, 1)));
    let (pooled, mut client) = start();
    let pool = pooled.new_pool(ENCLAVE, 1..=8).expect("new_pool");
    let mut fixed = SIZES.map(|size| {
        let (runtime, client) = start();
        (0..size).for_each(|_| drop(runtime.new_worker(ENCLAVE).expect("new_worker")));
        (runtime, client)
    });

    println!("  Bursts of {time:?} and pauses of {pause:?}; thousands of calls a second.");
    println!(
        "  {:<12}{:>8}{:>8}{:>8}{:>8}{:>8}  the pool's size before and after",
        "workers", 1, 2, 4, 8, "pool"
    );
    let mut figures = Vec::new();
    for job in [Job::Empty, Job::Computing, Job::Waiting] {
        let (mut series, mut own) = (SIZES.map(|_| Series::default()), Series::default());
        let (mut loads, mut sizes) = (Vec::new(), Vec::new());
        for _ in 0..bench.size(9, 1) {
            for ((_, client), series) in fixed.iter_mut().zip(&mut series) {
                series.0.push(burst(client, job, time));
                thread::sleep(gap);
            }
            let before = pool.size();
            own.0.push(burst(&mut client, job, time));
            sizes.push([before, pool.size()]);
            loads.push(100.0 * load_over(pause));
        }
        let size = |end: usize| {
            Distribution::from_iter(sizes.iter().map(|both| both[end] as f64)).median()
        };
        let rates =
            series.iter().chain([&own]).map(|series| format!("{:>8.1}", 1e6 / series.nanos()));
        println!(
            "  {:<12}{}  {} and {}",
            format!("{job:?}"),
            String::from_iter(rates),
            size(0),
            size(1)
        );

        if let Job::Empty = job {
            figures.extend(SIZES.iter().zip(&series).skip(1).map(|(size, fixed)| {
                Figure::ratio(
                    format!("Empty calls: speed of {size} workers over one"),
                    series[0].over(fixed).median(),
                )
            }));
        }
        let share = series.iter().map(|fixed| fixed.over(&own).median()).fold(f64::MAX, f64::min);
        let what = format!("Pool, {job:?} calls: throughput of the best fixed size");
        figures.push(Figure::percent(what, 100.0 * share));
        let what = format!("Pool, {job:?} calls: share of a core in the pauses");
        figures.push(Figure::percent(what, Distribution::from_iter(loads).median()));
    }
    figures.into()
}
