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
use crate::layout::{block, WorkerIndex};
use crate::queue::Filter;
use crate::types::Offset;
use crate::wake::{Awaited, FutexWord};

/// A standby's nap. A message waits for a spare worker for two of them at most.
const NAP: Duration = Duration::from_millis(1);

impl Worker {
    /// Returns whether any worker of the domain at `base` is not among its `asleep` receivers.
    pub(super) fn is_any_awake(&self, base: Offset, asleep: u64) -> bool {
        self.memory.load(base + block::LIVE_WORKERS, Relaxed) > asleep
    }

    /// Returns the filter of the standby of the domain at `base`, if it has one.
    pub(super) fn standby_filter(&self, base: Offset) -> Option<Filter> {
        // SeqCst: pairs with the removal of the name in `sleep_or_stand_by`.
        let standby = (self.memory.load(base + block::STANDBY, SeqCst) as u32).checked_sub(1)?;
        Some(Filter(self.memory.load(WorkerIndex(standby).filter(), Relaxed)))
    }

    /// Sleeps as a receiver that has enrolled and has no deadline, and returns whether another thread
    /// ended the sleep. Sets `must_pass_on` if senders may have left their wake-ups to this worker.
    #[cold]
    pub(super) fn sleep_or_stand_by(&mut self, must_pass_on: &mut bool) -> bool {
        let (at, name) = (self.base + block::STANDBY, u64::from(self.index.0) + 1);
        let asleep = self.region().sleepers(self.base, Awaited::Message).count();
        if self.pace.may_stand_by(self.taken_by_others())
            && self.is_any_awake(self.base, asleep)
            && self.memory.cas(at, 0, name).is_ok()
        {
            let was_woken = self.stand_by(at, name);
            let _ = self.memory.cas(at, name, 0);
            *must_pass_on = true;
            return was_woken;
        }
        let was_woken = self.sleep(None);
        // A sleep runs out after a second. A standby may have stalled meanwhile, so its turn ends.
        *must_pass_on |= !was_woken && self.memory.swap(at, 0) != 0;
        was_woken
    }

    /// Naps while the other workers keep up, and returns whether another thread ended a nap.
    fn stand_by(&mut self, at: Offset, name: u64) -> bool {
        let (mut taken, mut time, mut has_paid_off) = (self.taken_by_others(), self.now(), false);
        let was_woken = loop {
            // The swap arms the futex word for the next nap. A waker may stall before it sets that word.
            if self.sleep(Some(NAP))
                || self.memory.swap(self.index.futex_word(), FutexWord::ARMED) == FutexWord::WOKEN
                || !self.region().sleepers(self.base, Awaited::Message).has(self.index)
            {
                break true;
            }
            let before = replace(&mut taken, self.taken_by_others());
            let since = replace(&mut time, self.now());
            let keep_up =
                self.pace.keeps_up(taken.wrapping_sub(before), time.saturating_sub(since));
            if !keep_up || self.memory.load(at, Relaxed) != name {
                break false;
            }
            has_paid_off = true;
        };
        self.pace.stood_by(taken, has_paid_off);
        was_woken
    }

    /// Returns a wrapping count of the messages that the domain's other workers have taken.
    fn taken_by_others(&self) -> u32 {
        let taken = self.region().queue(self.base).head(&self.memory).count();
        taken.wrapping_sub(self.received.get() as u32)
    }
}
