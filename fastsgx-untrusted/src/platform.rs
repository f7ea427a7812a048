//! Sleeping, waking and time, as the host provides them to every domain.
//!
//! A sleep starts by yielding for a moment. With more workers than cores, that is much cheaper than
//! a futex, and the waker needs no system call, so it does not leave its enclave. It also shows
//! whether another thread wanted the core.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hint::spin_loop;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, yield_now, Thread};
use std::time::{Duration, Instant};

use fastsgx_common::internal::{
    Cpu, ExchangeError, FutexWord, KeyName, Memory, Platform, Reports, Sealing, WorkerIndex,
};
use sha2::{Digest, Sha256};

use crate::config::Idle;
use crate::storage::{self, Folder};
use crate::sys;

/// The default limit on a sleep, in case its waker has stalled.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// How long a sleeper yields before it parks.
const YIELD_FOR: Duration = Duration::from_micros(50);
/// A yield this long went to a CPU-bound thread. A futex wake-up gets the core back sooner.
const SLOW_YIELD: Duration = Duration::from_micros(500);
/// After a slow yield, a thread parks at once for this many times as long as it took.
const YIELD_BAN: u32 = 16;
/// A thread whose core is contended measures again after this many sleeps.
const RECHECK_AFTER: u32 = 32;

thread_local! {
    /// For how many more sleeps this thread assumes that its core is contended.
    static CROWDED_FOR: Cell<u32> = const { Cell::new(0) };
    static NO_YIELD_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The running mean of this thread's sleeps with [`Idle::SleepEarly`].
    static MEAN_SLEEP: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

#[derive(Clone, Debug)]
pub(crate) struct HostPlatform {
    memory: Memory,
    /// The limit on a sleep, in case a waker stalls before its system call.
    longest_sleep: Option<Duration>,
    sleeps_early: bool,
    epoch: Instant,
    /// The thread to unpark when a worker next wakes, and a flag for whether there is any.
    observers: Arc<Mutex<BTreeMap<WorkerIndex, Thread>>>,
    has_observers: Arc<AtomicBool>,
    /// The storage of the enclave that this copy serves. A platform may outlive its enclave.
    folder: Weak<Folder>,
}

impl HostPlatform {
    pub(crate) fn new(memory: Memory, longest_sleep: Option<Duration>, idle: Idle) -> Self {
        let (observers, has_observers, folder) = Default::default();
        HostPlatform {
            memory,
            longest_sleep,
            sleeps_early: idle == Idle::SleepEarly,
            epoch: Instant::now(),
            observers,
            has_observers,
            folder,
        }
    }

    /// Returns a copy for an enclave whose storage is in `folder`.
    pub(crate) fn with_storage(&self, folder: &Arc<Folder>) -> Self {
        HostPlatform { folder: Arc::downgrade(folder), ..self.clone() }
    }

    /// Runs a request of the enclave's sealed storage, and returns the answer.
    pub(crate) fn serve_storage(&self, request: &[u8]) -> Vec<u8> {
        storage::serve(self.folder.upgrade().as_deref(), request)
    }

    /// Registers this thread to be unparked when the worker next wakes. The caller must then check
    /// that the worker is still asleep.
    pub(crate) fn observe(&self, index: WorkerIndex) {
        let mut observers = self.observers.lock().unwrap_or_else(PoisonError::into_inner);
        observers.insert(index, thread::current());
        // SeqCst, here and in `notify_observer`: either the worker sees this store, or the caller's
        // check sees the worker awake.
        self.has_observers.store(true, SeqCst);
    }

    fn notify_observer(&self, index: WorkerIndex) {
        if self.has_observers.load(SeqCst) {
            let mut observers = self.observers.lock().unwrap_or_else(PoisonError::into_inner);
            observers.remove(&index).into_iter().for_each(|observer| observer.unpark());
            self.has_observers.store(!observers.is_empty(), SeqCst);
        }
    }
}

/// Yields until the word is woken or `limit` has passed since `start`.
fn yield_until_woken(word: FutexWord<'_>, start: Instant, limit: Duration) -> Cpu {
    if NO_YIELD_UNTIL.get().is_some_and(|until| start < until) {
        return Cpu::Crowded;
    }
    let preemptions = (CROWDED_FOR.get() == 0).then(sys::preemptions);
    let mut before = start;
    while !word.is_woken() && before - start < limit {
        yield_now();
        let now = Instant::now();
        if now - before > SLOW_YIELD {
            NO_YIELD_UNTIL
                .set(Some(now + ((now - before) * YIELD_BAN).min(Duration::from_secs(1))));
        }
        before = now;
    }
    match preemptions {
        Some(count) if count == sys::preemptions() => return Cpu::Spare,
        Some(_) => CROWDED_FOR.set(RECHECK_AFTER),
        // A signal handler may have slept on this thread meanwhile.
        None => CROWDED_FOR.set(CROWDED_FOR.get().saturating_sub(1)),
    }
    Cpu::Crowded
}

impl Platform for HostPlatform {
    fn sleep(&self, index: WorkerIndex, timeout: Option<Duration>) -> Cpu {
        let word = FutexWord::new(&self.memory, index);
        let timeout = timeout.into_iter().chain(self.longest_sleep).min();
        let start = Instant::now();
        let cpu = if self.sleeps_early && MEAN_SLEEP.get() > YIELD_FOR {
            Cpu::Crowded
        } else {
            yield_until_woken(
                word,
                start,
                timeout.map_or(YIELD_FOR, |timeout| timeout.min(YIELD_FOR)),
            )
        };
        if word.park() {
            let _ = sys::futex_wait(
                word,
                timeout.map(|timeout| timeout.saturating_sub(start.elapsed())),
            );
        }
        if self.sleeps_early {
            // Each sleep counts for so little that one pause does not end the yielding.
            MEAN_SLEEP.set((MEAN_SLEEP.get() * 7 + start.elapsed().min(4 * YIELD_FOR)) / 8);
        }
        self.notify_observer(index);
        cpu
    }

    fn wake(&self, index: WorkerIndex) {
        sys::futex_wake(FutexWord::new(&self.memory, index));
    }

    fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    fn yield_now(&self) {
        yield_now();
    }

    fn fill_random(&self, bytes: &mut [u8]) -> bool {
        sys::fill_random(bytes)
    }

    fn reports(&self) -> Option<&dyn Reports> {
        None
    }

    fn sealing(&self) -> Option<&dyn Sealing> {
        Some(self)
    }
}

/// Native sealing, which protects nothing: a key follows from its name, which is stored beside the
/// data. This code is in the host's crate, so that no SGX enclave can fall back to it.
impl Sealing for HostPlatform {
    fn is_insecure(&self) -> bool {
        true
    }

    fn versions(&self) -> Option<[u8; 20]> {
        Some([0; 20])
    }

    fn derive_key(&self, name: &KeyName, _: bool, key: &mut [u8; 16]) -> bool {
        key.copy_from_slice(&Sha256::digest(name)[..16]);
        true
    }

    fn exchange(&self, request: &[u8]) -> Result<Vec<u8>, ExchangeError> {
        Ok(self.serve_storage(request))
    }
}

/// Measures the spin-loop hint, which takes from 3 to 70 ns depending on the CPU.
pub(crate) fn pauses_per_micro() -> usize {
    const PAUSES: usize = 256;
    let time = || {
        let start = Instant::now();
        (0..PAUSES).for_each(|_| spin_loop());
        start.elapsed().as_nanos() as usize
    };
    let fastest = (0..5).map(|_| time()).min().unwrap_or(1).max(1);
    (PAUSES * 1000).div_ceil(fastest).min(1024)
}
