//! Sleeping on a worker's futex word, for code that runs on its thread but has no `Worker`.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use crate::layout::{block, WorkerIndex};
use crate::region::Region;
use crate::sync::Lock;
use crate::wake::{FutexWord, Pace};
use crate::worker::Worker;

/// The longest spin of one sleep, in microseconds. Only a worker that never sleeps reaches it.
const LONGEST_SPIN: u128 = 1000;

/// Lets one worker's thread sleep, and any thread wake it.
#[derive(Debug)]
pub struct Sleeper {
    region: Arc<Region>,
    index: WorkerIndex,
    /// Only the worker's own thread takes this lock.
    pace: Lock<Pace>,
}

impl Sleeper {
    /// Creates the sleeper of a worker.
    pub fn of(worker: &Worker) -> Self {
        let region = Arc::clone(&worker.domain.region);
        let pace = Lock::new(Pace::new(&region.layout.limits));
        Sleeper { region, index: worker.index, pace }
    }

    /// Unless `is_done`, spins and then sleeps until [`wake`](Self::wake) or for `longest`. It may
    /// return early.
    pub fn sleep(&self, longest: Duration, is_done: impl Fn() -> bool) {
        let (region, mut pace) = (&*self.region, self.pace.lock(|| ()));
        let word = FutexWord::new(&region.memory, self.index);
        // A waker makes `is_done` true first, so either this sees that or the word ends up woken.
        region.arm(self.index);
        if !is_done() {
            for spun in 0..=longest.as_micros().min(LONGEST_SPIN) as u32 {
                if !pace.may_spin(spun, true, false) {
                    region.count(block::SLEEPS);
                    pace.slept(region.exit().sleep(self.index, Some(longest)));
                    break;
                } else if pace.spin_until(|| word.is_woken()) {
                    break;
                }
            }
        }
        // This may have run inside a wait of the worker, and taken the wake-up that was meant for that.
        region.memory.store(self.index.futex_word(), FutexWord::WOKEN, SeqCst);
    }

    /// Ends the sleep. It leaves the enclave only if the sleeper's thread is in the kernel.
    pub fn wake(&self) {
        self.region.wake(self.index);
    }
}
