//! Choosing two CPUs, pinning threads to them, and reading how much CPU the process uses.

use std::marker::PhantomData;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::thread::{sched_getaffinity, sched_setaffinity, CpuSet};
use rustix::time::{clock_gettime, ClockId};

/// The CPUs of the two measured threads. They are the same if only one is allowed.
#[derive(Clone, Copy, Debug)]
pub struct Cpus {
    /// For the thread that holds the clock.
    pub leader: usize,
    /// For the thread that answers it.
    pub follower: usize,
}

impl Cpus {
    /// Takes the first allowed CPU and the next one on another core, or else its sibling.
    pub fn choose() -> Self {
        let mut allowed = affinity();
        // A cgroup's quota can allow less than the affinity mask does.
        if thread::available_parallelism().is_ok_and(|cpus| cpus.get() == 1) {
            allowed.truncate(1);
        }
        let leader = allowed[0];
        let others = allowed[1..].iter().copied();
        let follower = others.min_by_key(|&cpu| core_of(cpu) == core_of(leader));
        Self { leader, follower: follower.unwrap_or(leader) }
    }

    /// Whether two threads can spin at the same time.
    pub fn are_distinct(self) -> bool {
        self.leader != self.follower
    }
}

fn core_of(cpu: usize) -> Option<String> {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    fs::read_to_string(path).ok()
}

/// The processor's name, as the kernel gives it.
pub fn model() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let line = info.lines().find(|line| line.starts_with("model name"));
    let name = line.and_then(|line| line.split_once(':'));
    name.map_or("unknown processor", |(_, name)| name.trim()).to_owned()
}

/// Keeps this thread, and those that it starts, on some CPUs until it is dropped.
#[must_use]
pub struct Pinned {
    before: Vec<usize>,
    this_thread: PhantomData<*const ()>,
}

impl Pinned {
    pub fn to(cpus: &[usize]) -> Self {
        let before = affinity();
        set_affinity(cpus);
        Self { before, this_thread: PhantomData }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        set_affinity(&self.before);
    }
}

/// The CPUs that this thread may run on.
pub fn affinity() -> Vec<usize> {
    let set = sched_getaffinity(None).expect("read the allowed CPUs");
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

fn set_affinity(cpus: &[usize]) {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    sched_setaffinity(None, &set).expect("pin a thread");
}

/// Sleeps for `window`, and returns the share of one core that the process used meanwhile.
pub fn load_over(window: Duration) -> f64 {
    let (start, before) = (Instant::now(), process_time());
    thread::sleep(window);
    (process_time() - before).as_secs_f64() / start.elapsed().as_secs_f64()
}

fn process_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("the CPU time is not negative")
}
