//! Sleeping without losing a wake-up.
//!
//! | A sleeper | A waker |
//! | --- | --- |
//! | 1. arms its futex word | 1. changes the queue or the pool |
//! | 2. enrols in the set for what it awaits | 2. looks at that set |
//! | 3. looks once more for what it awaits | 3. removes a sleeper from the set |
//! | 4. sleeps while its futex word is armed | 4. sets that sleeper's futex word to "woken" |
//!
//! All these steps are `SeqCst`, and enrolling publishes the sleeper's filter. So either the
//! sleeper's step 3 sees the change, or the waker's step 2 sees the sleeper.
//!
//! A waker wakes only one sleeper for each message. That sleeper may then leave the message, so
//! when it stops waiting, it wakes the next if there is still something to be had.
//!
//! A set's bitmap is the truth, and its count is a summary that any thread can compute again. So a
//! process that is killed between the two leaves no lasting error.

mod pace;

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

pub(crate) use pace::Pace;

use crate::layout::{block, header, WorkerIndex};
use crate::memory::{Memory, Word};
use crate::queue::Filter;
use crate::region::Region;
use crate::types::Offset;

/// The word that one worker sleeps on. Its low half is a futex.
#[derive(Clone, Copy, Debug)]
pub struct FutexWord<'a> {
    memory: &'a Memory,
    at: Offset,
}

impl<'a> FutexWord<'a> {
    pub(crate) const ARMED: u64 = 0;
    pub(crate) const WOKEN: u64 = 1;
    /// The value that the futex holds while its thread is, or is about to be, in the kernel.
    pub const PARKED: u32 = 2;

    /// Returns a worker's futex word.
    pub fn new(memory: &'a Memory, worker: WorkerIndex) -> Self {
        FutexWord { memory, at: worker.futex_word() }
    }

    /// Returns whether another thread has ended the sleep.
    pub fn is_woken(&self) -> bool {
        self.memory.load(self.at, Relaxed) == Self::WOKEN
    }

    /// Tells wakers that they need a system call from now on. Returns `false` if the worker has
    /// already been woken.
    pub fn park(&self) -> bool {
        self.memory.cas(self.at, Self::ARMED, Self::PARKED.into()).is_ok()
    }

    /// Returns the address of the robust futex that tells of the host's death.
    pub fn host_address(&self) -> *mut u64 {
        self.memory.address(header::HOST)
    }

    /// Returns the address of the word.
    pub fn address(&self) -> *mut u64 {
        self.memory.address(self.at)
    }
}

impl Region {
    /// Lets a worker's next sleep last. It must come before the worker enrols in any set.
    pub(crate) fn arm(&self, worker: WorkerIndex) {
        // A swap, so that the next look sees what was done before any wake-up that this erases.
        self.memory.swap(worker.futex_word(), FutexWord::ARMED);
    }

    /// Ends a worker's sleep, or keeps it from starting.
    pub(crate) fn wake(&self, worker: WorkerIndex) {
        if self.memory.swap(worker.futex_word(), FutexWord::WOKEN) == u64::from(FutexWord::PARKED) {
            self.exit().wake(worker);
        }
    }

    /// Wakes every worker of every domain, to look again at what it waits for.
    pub(crate) fn wake_all(&self) {
        self.workers().for_each(|worker| self.wake(worker))
    }

    /// Returns a set of sleepers of the block at `base`.
    pub(crate) fn sleepers(&self, base: Offset, awaited: Awaited) -> Sleepers<'_> {
        // The bitmaps come first in a block, and so lie alike in every kind of block.
        let bitmap = base + self.layout.resident.sleepers.at(awaited as u32);
        Sleepers { region: self, count: base + block::SLEEPERS + awaited as usize, bitmap }
    }
}

/// What the sleepers of one set wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    /// A message for the set's domain.
    Message,
    /// Room in that domain's queue.
    Room,
    /// A buffer of that domain's pools.
    Buffer,
}

/// The low half of a set's first word is its count. The high half counts enrolments, so that a
/// recount which has missed one fails its compare-and-swap.
const COUNT: u64 = u32::MAX as u64;

/// The number of workers that sleep in one set, or briefly more. The fast paths read only this.
#[derive(Debug)]
pub(crate) struct SleeperCount(Word);

impl SleeperCount {
    pub(crate) fn new(memory: &Memory, base: Offset, awaited: Awaited) -> Self {
        SleeperCount(memory.keep(base + block::SLEEPERS + awaited as usize))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        // SeqCst: pairs with `Sleepers::enrol`.
        self.0.load(SeqCst) & COUNT
    }
}

/// A set of sleeping workers: a count, and a bit for each worker.
#[derive(Clone, Copy)]
pub(crate) struct Sleepers<'a> {
    region: &'a Region,
    count: Offset,
    bitmap: Offset,
}

impl Sleepers<'_> {
    /// Adds a worker, and publishes what it waits for.
    pub(crate) fn enrol(&self, worker: WorkerIndex, filter: Filter) {
        let memory = &self.region.memory;
        memory.store(worker.filter(), filter.0, Relaxed);
        memory.set_bit(self.bitmap + worker.0 as usize / 64, worker.0);
        memory.fetch_add(self.count, 1 << 32 | 1);
        // A waker may have removed the worker and recounted in between. The count is then too high.
        if !self.has(worker) {
            self.recount();
        }
    }

    /// Removes a worker, and returns whether it was still in the set.
    pub(crate) fn remove(&self, worker: WorkerIndex) -> bool {
        let memory = &self.region.memory;
        let removed = memory.take_bit(self.bitmap + worker.0 as usize / 64, worker.0);
        if removed {
            self.recount();
        }
        removed
    }

    /// Computes the count from the bitmap. If this keeps losing races, the count stays too high
    /// until the next removal.
    pub(crate) fn recount(&self) {
        let memory = &self.region.memory;
        let words = 0..self.region.layout.resident.sleepers.stride;
        // SeqCst, here and below: pairs with `enrol`.
        let mut seen = memory.load(self.count, SeqCst);
        for _ in 0..4 {
            let count: u32 =
                words.clone().map(|at| memory.load(self.bitmap + at, SeqCst).count_ones()).sum();
            match memory.cas(self.count, seen, seen & !COUNT | u64::from(count)) {
                Ok(_) => return,
                Err(found) => seen = found,
            }
        }
    }

    pub(crate) fn count(&self) -> u64 {
        // SeqCst: pairs with `enrol`.
        self.region.memory.load(self.count, SeqCst) & COUNT
    }

    pub(crate) fn has(&self, worker: WorkerIndex) -> bool {
        // SeqCst: pairs with `remove`, which comes before the wake-up.
        let bits = self.region.memory.load(self.bitmap + worker.0 as usize / 64, SeqCst);
        bits >> (worker.0 % 64) & 1 != 0
    }

    /// Returns the first sleeper from the index `start` on whose filter passes `concerns`.
    fn find(&self, start: u32, concerns: &impl Fn(Filter) -> bool) -> Option<WorkerIndex> {
        let memory = &self.region.memory;
        if self.count() == 0 {
            return None;
        }
        let mut next = start;
        let workers = self.region.layout.limits.max_workers as u32;
        while next < workers {
            // SeqCst: pairs with `enrol`.
            let bits = memory.load(self.bitmap + next as usize / 64, SeqCst) >> (next % 64);
            if bits == 0 {
                next = (next | 63) + 1;
                continue;
            }
            let worker = WorkerIndex(next + bits.trailing_zeros());
            if worker.0 < workers && concerns(Filter(memory.load(worker.filter(), Relaxed))) {
                return Some(worker);
            }
            next = worker.0 + 1;
        }
        None
    }

    /// Returns whether the filter of any sleeper passes `concerns`.
    pub(crate) fn any(&self, concerns: impl Fn(Filter) -> bool) -> bool {
        self.find(0, &concerns).is_some()
    }

    /// Wakes up to `most` sleepers whose filters pass `concerns`.
    pub(crate) fn wake(&self, mut most: usize, concerns: impl Fn(Filter) -> bool) {
        let mut start = 0;
        while most > 0 {
            let Some(worker) = self.find(start, &concerns) else {
                return;
            };
            // Of several wakers that find this sleeper, only the one that removes it counts it.
            let mut wake = || {
                if self.remove(worker) {
                    self.region.wake(worker);
                    most -= 1;
                }
            };
            match &self.region.wake_tracker {
                Some(tracker) => tracker.track(worker, &mut wake),
                None => wake(),
            }
            start = worker.0 + 1;
        }
    }

    pub(crate) fn wake_one(&self) {
        self.wake(1, |_| true);
    }

    pub(crate) fn wake_all(&self) {
        self.wake(usize::MAX, |_| true);
    }
}
