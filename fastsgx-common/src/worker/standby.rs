//! Leaving a domain's spare workers asleep while those that are awake keep up.
//!
//! A sender wakes a sleeper for each message that is not taken at once. For short jobs that is a
//! loss: the workers compete for the queue's head, and for the cores. But a sender cannot know that
//! the worker that is awake will come back soon. So one sleeper *stands by*, and answers for that:
//!
//! | The standby | A sender |
//! | --- | --- |
//! | 1. names itself in its domain's block | 1. publishes its message |
//! | 2. naps for as long as the head moves fast | 2. wakes nobody if the standby wants the message |
//! | 3. removes its name | |
//! | 4. looks at the queue, and passes a wake-up on | |
//!
//! These steps are `SeqCst`, so the standby's step 4 sees every message whose sender saw its name.

use core::mem::replace;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::time::Duration;

use super::Worker;
use crate::domain::Standby;
use crate::layout::{block, WorkerIndex};
use crate::queue::Filter;
use crate::tuning::STANDBY_AFTER;
use crate::types::Offset;
use crate::wake::{Awaited, FutexWord};

/// A standby's nap, and so about the longest that a message waits for a spare worker.
const NAP: Duration = Duration::from_millis(1);
/// How often the number of messages between two tries can double.
const MAX_FAILURES: usize = 3;

impl Worker {
    /// Returns whether any worker of the domain at `base` is not among its `asleep` receivers.
    pub(super) fn is_any_awake(&self, base: Offset, asleep: u64) -> bool {
        self.memory.load(base + block::LIVE_WORKERS, Relaxed) > asleep
    }

    /// Returns the filter of the standby of the domain at `base`, if it has one.
    pub(super) fn standby_filter(&self, base: Offset) -> Option<Filter> {
        // SeqCst: pairs with the store in `stand_by`.
        let standby = (self.memory.load(base + block::STANDBY, SeqCst) as u32).checked_sub(1)?;
        Some(Filter(self.memory.load(WorkerIndex(standby).filter(), Relaxed)))
    }

    /// Sleeps as the standby, and returns whether another thread ended the sleep. Returns `None` at
    /// once if the domain needs no standby, or has one. The caller has enrolled as a receiver.
    #[cold]
    pub(super) fn stand_by(&mut self) -> Option<bool> {
        let (queue, at) = (self.region().queue(self.base), self.base + block::STANDBY);
        let Standby { ended_at, failures } = &self.domain.standby;
        let (mut seen, mut failures) = (queue.head(&self.memory).count(), failures.load(Relaxed));
        // A domain with long jobs loses a nap to each try, so it tries ever more seldom.
        let is_due = seen.wrapping_sub(ended_at.load(Relaxed) as u32) >= STANDBY_AFTER << failures;
        let asleep = self.region().sleepers(self.base, Awaited::Message).count();
        if !is_due || !self.is_any_awake(self.base, asleep) {
            return None;
        }
        self.memory.cas(at, 0, u64::from(self.index.0) + 1).ok()?;
        let mut time = self.now();
        failures = MAX_FAILURES.min(failures + 1);
        let was_woken = loop {
            // The swap arms the futex word for the next nap, and loses no wake-up.
            if self.sleep(Some(NAP))
                || self.memory.swap(self.index.futex_word(), FutexWord::ARMED) == FutexWord::WOKEN
            {
                break true;
            }
            let before = replace(&mut seen, queue.head(&self.memory).count());
            let since = replace(&mut time, self.now());
            if !self.pace.keeps_up(seen.wrapping_sub(before), time.saturating_sub(since)) {
                break false;
            }
            failures = 0;
        };
        self.domain.standby.ended_at.store(seen as usize, Relaxed);
        self.domain.standby.failures.store(failures, Relaxed);
        self.memory.store(at, 0, SeqCst);
        Some(was_woken)
    }
}
