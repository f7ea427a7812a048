//! Waiting without blocking a worker: another thread sleeps on that worker's futex word.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use crate::call::Call;
use crate::layout::WorkerIndex;
use crate::region::Region;
use crate::types::Eid;
use crate::wake::{Awaited, FutexWord};
use crate::worker::{Goal, SleeperSet, Worker};

/// A set of sleepers that a worker can be in while it does other things.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest(SleeperSet);

/// Lets any thread sleep on a worker's futex word, or wake whoever does.
#[derive(Clone, Debug)]
pub struct WakeHandle {
    region: Arc<Region>,
    worker: WorkerIndex,
}

impl WakeHandle {
    /// Sleeps until the worker is woken, or for `longest`, and arms the futex word again. The caller
    /// must then look at all that the worker watches.
    pub fn wait(&self, longest: Option<Duration>) {
        self.region.exit().sleep(self.worker, longest);
        self.region.arm(self.worker);
    }

    /// Arms and returns the futex word, for a caller that sleeps on it by itself.
    pub fn arm(&self) -> FutexWord<'_> {
        self.region.arm(self.worker);
        FutexWord::new(&self.region.memory, self.worker)
    }

    /// Returns whether this is the handle of `worker`.
    pub fn is_of(&self, worker: &Worker) -> bool {
        Arc::ptr_eq(&self.region, &worker.domain.region) && self.worker == worker.index
    }

    /// Returns what the word at [`FutexWord::host_address`] holds, unless the host has died.
    pub fn host_word(&self) -> Option<u32> {
        self.region.host_word()
    }

    /// Ends a `wait`.
    pub fn wake(&self) {
        self.region.wake(self.worker);
    }

    /// Wakes another worker, whose waker may have been stopped before its system call.
    pub fn wake_again(&self, other: WorkerIndex) {
        if (other.0 as usize) < self.region.layout.limits.max_workers {
            self.region.wake_again(other);
        }
    }

    /// Returns whether this is a forked child, where no other method may be called.
    pub fn is_forked(&self) -> bool {
        !self.region.is_alive()
    }
}

#[doc(hidden)]
impl Worker {
    /// Returns a handle to this worker's futex word.
    pub fn wake_handle(&self) -> WakeHandle {
        WakeHandle { region: Arc::clone(&self.domain.region), worker: self.index }
    }

    /// Returns what a receive waits for.
    pub fn interest_in_messages(&self) -> Interest {
        Interest(SleeperSet::new(self.base, Awaited::Message))
    }

    /// Returns what a send that has failed with `Full` waits for.
    pub fn interest_in_sending(&self, to: Eid, needs_buffer: bool) -> Interest {
        let base = self.region().base_of(to);
        // A send that finds no room frees its buffer, which would wake the sender itself.
        let lacks_buffer = needs_buffer && !self.region().queue(base).is_full(&self.memory);
        Interest(SleeperSet::new(base, if lacks_buffer { Awaited::Buffer } else { Awaited::Room }))
    }

    /// Has this worker woken when there is news. The caller must then try once more.
    pub fn watch(&self, Interest(set): Interest) {
        if !self.region().sleepers(set.base, set.awaited).has(self.index) {
            set.enrol(self);
            self.wake_receiver_for(set);
        }
    }

    /// Undoes `watch`. If a waker has chosen this worker, it passes the wake-up on.
    pub fn unwatch(&self, Interest(set): Interest) {
        if !self.region().sleepers(set.base, set.awaited).remove(self.index) {
            self.wake_next(set);
        }
    }

    /// Spins for a microsecond at most, and returns whether the call's reply has come.
    #[inline]
    pub fn await_briefly(&self, call: &Call) -> bool {
        call.slot(self).is_ok_and(|slot| self.pace.spin_until(|| slot.has_ended(&self.memory)))
    }

    /// Keeps the eviction of a client from waking this worker, unless that concerns `call`. `None`
    /// undoes this.
    pub fn wake_only_for(&self, call: Option<&Call>) {
        let at = call.and_then(|call| call.slot(self).ok()).map_or(0, |slot| slot.at.0 as u64);
        // SeqCst: pairs with `Control::evict`.
        self.memory.store(self.index.awaited_slot(), at, SeqCst);
    }

    /// Returns whether the call is ready. If it is not, this worker is woken once it is, or when this
    /// should be asked again.
    pub fn watch_call(&self, call: &Call) -> bool {
        let Ok(slot) = call.slot(self) else { return true };
        let will_wake = slot.is_watched(&self.memory) || slot.enrol(&self.memory, self.index);
        let is_ready = call.is_ready();
        if !will_wake && !is_ready {
            self.region().wake(self.index);
        }
        is_ready
    }
}
