//! Resident memory at the start and under load, and heap allocations.

use std::ops::Range;
use std::time::Duration;
use std::{fs, thread};

use bench_support::rounds::Contender;
use fastsgx_untrusted::{initialize, Config, Eid, Enclave, Worker};

use super::Findings;
use crate::contenders::fastsgx;
use crate::heap::allocations_during;
use crate::pair::Work;
use crate::report::Figure;
use crate::work::{RoundTrip, Stream};
use crate::Bench;

/// The default capacity of a queue.
const CAPACITY: usize = 65_536;
/// Readings of the resident size during the long stream.
const READINGS: u64 = 100;

pub fn run(bench: &Bench) -> Findings {
    let at_start = resident_at_start();
    let messages = bench.size(100_000_000, 10_000);
    let (growth, streaming) = long_stream(bench, messages);

    let trips = bench.size(100_000, 100);
    let mut pair = fastsgx::pair(bench.cpus.follower, Config::default(), RoundTrip);
    let calling = allocations_during(|| pair.turn(trips));
    println!("  Heap allocations: {streaming} in that stream, {calling} in {trips} round trips.");

    vec![
        Figure::kib("Resident memory that initialize adds, two enclaves", at_start),
        Figure::kib(format!("Resident growth over {messages} messages"), growth),
        Figure::count("Heap allocations to send and receive words", (streaming + calling) as f64),
    ]
    .into()
}

/// The whole process's, shared memory included. Unlike `statm`, this file is exact.
fn resident_kib() -> f64 {
    let text = fs::read_to_string("/proc/self/smaps_rollup").expect("read smaps_rollup");
    let size = text.lines().find_map(|line| line.strip_prefix("Rss:")?.strip_suffix("kB"));
    size.and_then(|kib| kib.trim().parse().ok()).expect("smaps_rollup gives no resident size")
}

/// What `initialize` adds, in KiB.
fn resident_at_start() -> f64 {
    let enclaves = [(); 2].map(|()| Enclave::native(|worker| worker.recv(None, None).map(drop)));
    let before = resident_kib();
    let (runtime, _main) = initialize(enclaves).expect("initialize");
    let initialized = resident_kib();
    for eid in [Eid(1), Eid(2)] {
        runtime.new_worker(eid).expect("new_worker");
    }
    println!(
        "  The process holds {before} KiB, {initialized} after initialize, {} with two workers.",
        resident_kib(),
    );
    runtime.shutdown().expect("shutdown");
    initialized - before
}

/// Streams `messages`, and returns the growth in KiB and the number of heap allocations.
///
/// A queue's memory is touched as it first fills, so growth counts from a queue that has been full.
fn long_stream(bench: &Bench, messages: u64) -> (f64, u64) {
    let config = Config::default().queue_capacity(CAPACITY);
    let mut pair = fastsgx::pair(bench.cpus.follower, config, Flood);
    let empty = resident_kib();
    let mut allocations = allocations_during(|| pair.turn(2 * CAPACITY as u64));
    let full = resident_kib();
    let mut peak = full;
    for _ in 0..READINGS {
        allocations += allocations_during(|| pair.turn(messages / READINGS));
        peak = peak.max(resident_kib());
    }
    println!("  It holds {empty} KiB before a stream, and {full} once the queue has been full.");
    println!("  It holds at most {peak} KiB over {messages} more messages.");
    (peak - full, allocations)
}

/// A stream whose receiver first waits for the sender to fill the queue, or to send all it has.
#[derive(Clone, Copy)]
struct Flood;

impl Work<Worker> for Flood {
    fn lead(self, worker: &mut Worker, numbers: Range<u64>) -> Duration {
        Stream.lead(worker, numbers)
    }

    fn follow(self, worker: &mut Worker, numbers: Range<u64>) {
        let depth = (numbers.end - numbers.start).min(CAPACITY as u64);
        while worker.counters(worker.eid()).expect("counters").queue_depth < depth {
            thread::yield_now();
        }
        Stream.follow(worker, numbers);
    }
}
