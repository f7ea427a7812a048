//! The control block, which the two libraries share.
//!
//! It is host memory of a fixed size, so an enclave checks its address once. It holds only aligned
//! atomic words, and all zeros is a valid block whose task tables are closed.

use core::hint::black_box;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::{Settings, Task, MAX_POOL};

/// The first word of a control block: "FSSL", then the version of this crate's protocol.
pub const PROTOCOL: u64 = (u32::from_be_bytes(*b"FSSL") as u64) << 32 | 2;

/// The argument of `sl_init_switchless`.
#[derive(Debug)]
#[repr(C)]
pub struct ControlBlock {
    /// The versions and the settings.
    pub handshake: Handshake,
    /// Calls into the enclave.
    pub ecalls: TaskTable,
    /// Calls out of the enclave.
    pub ocalls: TaskTable,
}

/// What each library tells the other at the start.
#[derive(Debug)]
#[repr(C)]
pub struct Handshake {
    /// The host's [`PROTOCOL`].
    pub protocol: AtomicU64,
    settings: [AtomicU64; 5],
    /// The enclave's [`PROTOCOL`], once it has attached.
    pub answer: AtomicU64,
    /// The [`Width`](crate::Width) in the SDK that the enclave was linked with, or zero.
    pub sdk_width: AtomicU64,
}

impl Handshake {
    /// Stores the settings for the enclave.
    pub fn set_settings(&self, settings: Settings) {
        self.settings
            .iter()
            .zip(settings.to_words())
            .for_each(|(to, word)| to.store(word, Relaxed));
    }

    /// Returns an unchecked copy of the settings.
    pub fn settings(&self) -> Settings {
        Settings::from_words(self.settings.each_ref().map(|word| word.load(Relaxed)))
    }
}

/// An `sgx_uswitchless_worker_stats_t`. The caller updates it before each call returns.
#[derive(Debug)]
#[repr(C, align(128))]
pub struct Counts {
    /// Calls that a worker ran.
    pub processed: AtomicU64,
    /// Calls that fell back.
    pub missed: AtomicU64,
    /// Whether a call has fallen back since the last callback for that. It follows Intel's fields.
    unreported_miss: AtomicU64,
}

/// The tasks and flags of one direction: ECALLs or OCALLs.
#[derive(Debug)]
#[repr(C)]
pub struct TaskTable {
    /// Every call reads this cache line, and few write it.
    open: AtomicU64,
    asleep: AtomicU64,
    /// How many tasks have ever had a caller.
    used: AtomicU64,
    unattended: AtomicU64,
    wake_request: AtomicU64,
    /// The statistics that the callbacks receive.
    pub counts: Counts,
    tasks: [Task; MAX_POOL],
}

impl TaskTable {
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

    /// Returns how many workers sleep. The value may be stale, so a waiting caller polls it.
    #[inline]
    pub fn asleep(&self) -> u64 {
        self.asleep.load(Relaxed)
    }

    /// Publishes how many workers sleep.
    pub fn set_asleep(&self, workers: u64) {
        self.asleep.store(workers, Relaxed);
    }

    /// Asks the thread that watches this table to wake a worker.
    pub fn request_wake(&self) {
        self.wake_request.store(1, Relaxed);
    }

    /// Returns and clears the flag that `request_wake` sets.
    pub fn take_wake_request(&self) -> bool {
        self.wake_request.swap(0, Relaxed) != 0
    }

    pub(crate) fn count_miss(&self) {
        self.counts.missed.fetch_add(1, Relaxed);
        // Release: pairs with `take_miss`, whose callback reads the count.
        self.counts.unreported_miss.store(1, Release);
    }

    /// Returns and clears the flag that `count_miss` sets.
    pub fn take_miss(&self) -> bool {
        // Acquire: pairs with `count_miss`.
        self.counts.unreported_miss.load(Relaxed) != 0
            && self.counts.unreported_miss.swap(0, Acquire) != 0
    }

    /// Returns whether a caller has waited in vain, and no worker has polled since.
    #[inline]
    pub(crate) fn is_unattended(&self) -> bool {
        self.unattended.load(Relaxed) != 0
    }

    pub(crate) fn set_unattended(&self, is_unattended: bool) {
        self.unattended.store(is_unattended.into(), Relaxed);
    }

    /// Returns a caller's task, and makes the workers poll it from now on.
    #[inline]
    pub(crate) fn task_to_post(&self, number: usize) -> &Task {
        if self.used.load(Relaxed) <= number as u64 {
            self.used.fetch_max(number as u64 + 1, Relaxed);
        }
        &self.tasks[number % MAX_POOL]
    }

    /// Returns the tasks to poll. The host chooses their number, and the mask holds under speculation too.
    #[inline]
    pub(crate) fn used_tasks(&self) -> impl Iterator<Item = &Task> {
        const { assert!(MAX_POOL.is_power_of_two()) };
        let used = MAX_POOL.min(self.used.load(Relaxed) as usize);
        (0..used).map(|number| &self.tasks[black_box(number) % MAX_POOL])
    }
}
