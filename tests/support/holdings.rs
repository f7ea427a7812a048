//! Finding what a process has leaked.

use std::fs;

use super::PATIENCE;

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
