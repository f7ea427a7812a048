//! What the two libraries share beside the region.
//!
//! The board is host memory of a fixed size, so an enclave checks its place once. It holds only
//! aligned atomic words, and all zeros is a board whose lanes are closed.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::{Settings, Task, MAX_POOL};

/// The first word of a board: "FSSL", then the version of what this crate describes.
pub const PROTOCOL: u64 = (u32::from_be_bytes(*b"FSSL") as u64) << 32 | 1;

/// The argument of `sl_init_switchless`.
#[derive(Debug)]
#[repr(C)]
pub struct Board {
    /// Where the region is, and the settings.
    pub greeting: Greeting,
    /// Calls into the enclave.
    pub ecalls: Lane,
    /// Calls out of it.
    pub ocalls: Lane,
}

/// What each library tells the other at the start.
#[derive(Debug)]
#[repr(C)]
pub struct Greeting {
    /// The host's [`PROTOCOL`].
    pub protocol: AtomicU64,
    /// The address of the region.
    pub region: AtomicU64,
    /// Its length in bytes.
    pub region_len: AtomicU64,
    settings: [AtomicU64; 5],
    /// The enclave's [`PROTOCOL`], once it has attached.
    pub answer: AtomicU64,
    /// The [`Width`](crate::Width) in the SDK that the enclave was linked with, or zero.
    pub sdk_width: AtomicU64,
}

impl Greeting {
    /// Leaves the settings for the enclave.
    pub fn set_settings(&self, settings: Settings) {
        self.settings
            .iter()
            .zip(settings.to_words())
            .for_each(|(to, word)| to.store(word, Relaxed));
    }

    /// An unchecked copy of the settings.
    pub fn settings(&self) -> Settings {
        Settings::from_words(self.settings.each_ref().map(|word| word.load(Relaxed)))
    }
}

/// An `sgx_uswitchless_worker_stats_t`. Callers count, so each call is in it when it returns.
#[derive(Debug)]
#[repr(C, align(128))]
pub struct Counts {
    /// Calls that a worker ran.
    pub processed: AtomicU64,
    /// Calls that fell back.
    pub missed: AtomicU64,
}

/// The calls of one direction.
#[derive(Debug)]
#[repr(C)]
pub struct Lane {
    /// Every call reads this line, and few write it.
    open: AtomicU64,
    asleep: AtomicU64,
    unreported_miss: AtomicU64,
    wake_request: AtomicU64,
    /// What the callbacks are shown.
    pub counts: Counts,
    tasks: [Task; MAX_POOL],
}

impl Lane {
    /// Whether workers take calls.
    #[inline]
    pub fn is_open(&self) -> bool {
        // Acquire: pairs with `set_open`.
        self.open.load(Acquire) != 0
    }

    /// Closing makes callers fall back and workers return. Accepted calls still finish.
    pub fn set_open(&self, open: bool) {
        // Release: pairs with `is_open`.
        self.open.store(open.into(), Release);
    }

    /// The workers that sleep. A waiting caller reads it again and again, so it may be stale.
    #[inline]
    pub fn asleep(&self) -> u64 {
        self.asleep.load(Relaxed)
    }

    /// Publishes how many workers sleep.
    pub fn set_asleep(&self, workers: u64) {
        self.asleep.store(workers, Relaxed);
    }

    /// Asks the thread that watches this lane to wake a worker.
    pub fn request_wake(&self) {
        self.wake_request.store(1, Relaxed);
    }

    /// Whether a caller has asked for a worker since this was last asked.
    pub fn take_wake_request(&self) -> bool {
        self.wake_request.swap(0, Relaxed) != 0
    }

    pub(crate) fn count_miss(&self) {
        self.counts.missed.fetch_add(1, Relaxed);
        // Release: pairs with `take_miss`, whose callback reads the count.
        self.unreported_miss.store(1, Release);
    }

    /// Whether a call has fallen back since this was last asked.
    pub fn take_miss(&self) -> bool {
        // Acquire: pairs with `count_miss`.
        self.unreported_miss.load(Relaxed) != 0 && self.unreported_miss.swap(0, Acquire) != 0
    }

    /// The number may come from the host: the mask holds even while the CPU speculates.
    #[inline]
    pub(crate) fn task(&self, number: u32) -> &Task {
        const { assert!(MAX_POOL.is_power_of_two()) };
        &self.tasks[number as usize & (MAX_POOL - 1)]
    }
}
