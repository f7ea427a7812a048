//! Giving a test a process of its own, and limiting or measuring that process.

use std::process::Command;
use std::{env, fs};

use crate::support::PATIENCE;

/// Set in the child.
const MARK: &str = "FASTSGX_TEST_CHILD";

/// Runs the calling test again in a child, where this call runs `body`. The closure must be written
/// in the test function itself, since its type gives the test's name.
#[track_caller]
pub fn in_own_process<F: FnOnce()>(body: F) {
    if env::var_os(MARK).is_some() {
        die_if_hung();
        return body();
    }
    let path = std::any::type_name::<F>().trim_end_matches("::{{closure}}");
    let (_binary, test) = path.split_once("::").unwrap();
    let output = Command::new(env::current_exe().unwrap())
        .args([test, "--exact", "--nocapture"])
        .env(MARK, "1")
        .env_remove("RUST_MIN_STACK")
        // With spare arenas or stacks, the C library would hide limits and look like a leak.
        .env("GLIBC_TUNABLES", "glibc.malloc.arena_max=1:glibc.pthread.stack_cache_size=0")
        .output()
        .unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    let passed = output.status.success() && stdout.contains(" 1 passed");
    assert!(passed, "the child ended with {}\n{stdout}{stderr}", output.status);
}

/// Has `SIGALRM` end this process if it takes far too long.
pub fn die_if_hung() {
    // SAFETY: the call has no precondition.
    unsafe { libc::alarm(3 * PATIENCE.as_secs() as u32) };
}

/// Runs `body` with a lower soft limit on a resource.
pub fn with_limit<T>(
    resource: libc::__rlimit_resource_t,
    limit: usize,
    body: impl FnOnce() -> T,
) -> T {
    let mut before = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it writes one `rlimit`.
    assert_eq!(unsafe { libc::getrlimit(resource, &mut before) }, 0);
    // SAFETY: it reads one `rlimit`.
    let set = |limit: libc::rlimit| assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
    set(libc::rlimit { rlim_cur: limit as u64, ..before });
    let result = body();
    set(before);
    result
}

/// A field of `/proc/self/status` that counts memory, in bytes.
pub fn status_bytes(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    kib.unwrap().trim_start_matches(':').trim().parse::<usize>().unwrap() << 10
}

fn entries(directory: &str) -> usize {
    fs::read_dir(directory).unwrap().count()
}

/// What the kernel holds for this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holdings {
    pub threads: usize,
    pub descriptors: usize,
    /// The mappings other than the heap, which the kernel may split and merge.
    pub mappings: usize,
}

impl Holdings {
    pub fn now() -> Self {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        Holdings {
            threads: entries("/proc/self/task"),
            descriptors: entries("/proc/self/fd"),
            mappings: maps.lines().filter(|line| !line.ends_with("[heap]")).count(),
        }
    }

    /// Waits until the process holds just this again. A joined thread is listed a little longer.
    #[track_caller]
    pub fn assert_restored(self) {
        let start = std::time::Instant::now();
        while Holdings::now() != self && start.elapsed() < PATIENCE {
            std::thread::yield_now();
        }
        assert_eq!(Holdings::now(), self);
    }
}
