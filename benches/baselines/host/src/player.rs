//! A contender whose worker threads the benchmark cannot park.
//!
//! FastSGX's workers and Intel's both spin for a while after their last request, and then sleep.
//! So a turn goes like this:
//! 1. An eighth of the work wakes the workers and warms them up.
//! 2. The timed work follows at once.
//! 3. The host waits until the kernel shows all of the contender's threads asleep.

use std::cell::Cell;
use std::collections::HashSet;
use std::ops::{Add, Sub};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use bench_support::cpus::Pinned;
use bench_support::rounds::{Contender, Turn};

use crate::Bench;

/// How long workers may go on spinning after a turn before the run fails.
const REST_WITHIN: Duration = Duration::from_secs(30);

/// Counts that show how a contender's requests were served.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Times that FastSGX's workers left their enclaves.
    pub exits: u64,
    /// Switchless calls that Intel's workers served.
    pub processed: u64,
    /// Switchless calls that fell back to an ECALL.
    pub missed: u64,
}

impl Counts {
    /// Joins each count with the other's.
    pub fn zip(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            exits: join(self.exits, other.exits),
            processed: join(self.processed, other.processed),
            missed: join(self.missed, other.missed),
        }
    }
}

pub trait Counted {
    /// The totals so far.
    fn counts(&self) -> Counts;
}

/// Operations that the host makes one after the other, and checks.
pub trait Job: Counted {
    type Batch;

    /// Prepares the next `count` operations, off the clock.
    fn plan(&mut self, count: u64) -> Self::Batch;

    /// Returns when they have all taken effect.
    fn run(&mut self, batch: &Self::Batch);
}

/// Which CPUs a contender's workers may use. The host is always pinned to its own.
#[derive(Clone, Copy)]
pub enum Placement {
    /// One other CPU.
    Pinned,
    /// Every other CPU.
    Apart,
    /// Every CPU.
    Free,
}

impl Placement {
    fn cpus(self, bench: &Bench) -> Vec<usize> {
        let is_allowed = |&cpu: &usize| match self {
            _ if cpu == bench.cpus.follower => true,
            Self::Pinned => false,
            Self::Apart => cpu != bench.cpus.leader,
            Self::Free => true,
        };
        bench.allowed.iter().copied().filter(is_allowed).collect()
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pinned => "pinned",
            Self::Apart => "workers off the host's CPU",
            Self::Free => "workers on any CPU",
        })
    }
}

/// The counts of the timed parts, summed over the players that share it.
pub type Tally = Rc<Cell<Counts>>;

pub struct Player<J> {
    pub job: J,
    pub tally: Tally,
    /// The `/proc` folders of the threads that the job started.
    threads: Vec<PathBuf>,
}

impl<J> Player<J> {
    /// The threads that `start` makes are the job's workers.
    pub fn new(
        bench: &Bench,
        placement: Placement,
        tally: Tally,
        start: impl FnOnce() -> J,
    ) -> Self {
        let before = threads();
        let inherited = Pinned::to(&placement.cpus(bench));
        let job = start();
        drop(inherited);
        let player = Self { job, tally, threads: threads().difference(&before).cloned().collect() };
        player.await_rest();
        player
    }

    /// Goes on preparing the job, now that the host is back on its own CPU.
    pub fn then<K>(self, prepare: impl FnOnce(J) -> K) -> Player<K> {
        let player = Player { job: prepare(self.job), tally: self.tally, threads: self.threads };
        player.await_rest();
        player
    }

    pub fn await_rest(&self) {
        let start = Instant::now();
        // One worker may wake another that has been looked at, so all must be seen asleep twice.
        while self.threads.iter().chain(&self.threads).any(|thread| is_running(thread)) {
            assert!(start.elapsed() < REST_WITHIN, "a contender's workers never go to sleep");
            thread::yield_now();
        }
    }
}

impl<J: Job> Contender for Player<J> {
    fn turn(&mut self, count: u64) -> Turn {
        let [warm_up, timed] = [count.div_ceil(8), count].map(|count| self.job.plan(count));
        self.job.run(&warm_up);
        let before = self.job.counts();
        let start = Instant::now();
        self.job.run(&timed);
        let elapsed = start.elapsed();
        self.tally.set(self.tally.get().zip(self.job.counts().zip(before, u64::sub), u64::add));
        self.await_rest();
        Turn::new(count, elapsed)
    }
}

fn threads() -> HashSet<PathBuf> {
    let tasks = fs::read_dir("/proc/self/task").expect("cannot list this process's threads");
    tasks.flatten().map(|task| task.path()).collect()
}

/// Whether the thread is on a CPU or waits for one.
fn is_running(thread: &Path) -> bool {
    let stat = fs::read_to_string(thread.join("stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_name, state)| state.starts_with('R'))
}
