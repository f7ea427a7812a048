//! Completing a wake-up that was interrupted.
//!
//! A client's signal handler may make a call while its thread is in the middle of waking the callee.
//! Nobody else would complete that wake-up while the handler runs, so the handler repeats it.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::layout::WorkerIndex;
use crate::region::{Region, WakeTracker};
use crate::wake::FutexWord;
use crate::worker::Worker;

/// The wake-ups that a client's threads have begun and not ended. They are counted, since signal
/// handlers nest them.
pub(super) struct UnfinishedWakes {
    all: AtomicU32,
    of_worker: Vec<AtomicU32>,
}

impl UnfinishedWakes {
    pub(super) fn new(workers: usize) -> Self {
        let of_worker = (0..workers).map(|_| AtomicU32::new(0)).collect();
        UnfinishedWakes { all: AtomicU32::new(0), of_worker }
    }
}

// SeqCst throughout: a signal handler sees its thread's changes in program order.
impl WakeTracker for UnfinishedWakes {
    fn track(&self, worker: WorkerIndex, wake: &mut dyn FnMut()) {
        let counts = [&self.of_worker[worker.0 as usize], &self.all];
        counts.iter().for_each(|count| _ = count.fetch_add(1, SeqCst));
        wake();
        counts.iter().for_each(|count| _ = count.fetch_sub(1, SeqCst));
    }

    fn for_each_unfinished(&self, wake: &dyn Fn(WorkerIndex)) {
        if self.all.load(SeqCst) != 0 {
            let unfinished =
                (0..).zip(&self.of_worker).filter(|(_, count)| count.load(SeqCst) != 0);
            unfinished.for_each(|(index, _)| wake(WorkerIndex(index)));
        }
    }
}

impl Region {
    /// Wakes a worker whose waker may have stopped between the futex word and the system call.
    pub(super) fn wake_again(&self, worker: WorkerIndex) {
        self.memory.swap(worker.futex_word(), FutexWord::WOKEN);
        self.exit().wake(worker);
    }
}

impl Worker {
    /// Repeats the wake-ups that this process has begun and not ended, before a call sleeps.
    pub(crate) fn finish_waking(&self) {
        let Some(tracker) = &self.region().wake_tracker else { return };
        tracker.for_each_unfinished(&|worker| {
            // The first waker may now find the worker woken, and leave the system call to this one.
            if worker != self.index {
                tracker.track(worker, &mut || self.region().wake_again(worker));
            }
        });
    }
}
