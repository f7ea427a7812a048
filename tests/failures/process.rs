//! Limiting or measuring the process of a test that has its own.

use std::fs;

use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};

/// Runs `body` with a lower soft limit on a resource.
pub fn with_limit<T>(resource: Resource, limit: usize, body: impl FnOnce() -> T) -> T {
    let before = getrlimit(resource);
    setrlimit(resource, Rlimit { current: Some(limit as u64), ..before }).unwrap();
    let result = body();
    setrlimit(resource, before).unwrap();
    result
}

/// A field of `/proc/self/status` that counts memory, in bytes.
pub fn status_bytes(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    kib.unwrap().trim_start_matches(':').trim().parse::<usize>().unwrap() << 10
}
