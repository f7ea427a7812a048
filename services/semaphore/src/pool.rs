//! A client's workers. It keeps one, and an operation that finds that busy makes another for itself. So any
//! thread or signal handler can start an operation at any moment, and a burst of them leaves nothing behind.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use fastsgx_untrusted::{Attachment, Call, HostError, Interruptible, Waited, Worker};

use crate::sys::Undisturbed;
use crate::SemaphoreError;

/// How often an operation lets others run before it makes a worker, which takes longer than most operations.
const YIELDS: u32 = 8;
/// If the server allows no further worker, an operation naps for a second in all. It must give up, since it
/// may be in a signal handler that has interrupted the operation that it waits for.
const NAPS: u32 = 70;
const FIRST_NAP: Duration = Duration::from_micros(62);
const MAX_DOUBLINGS: u32 = 8;
/// With no spare core, a spin only keeps the server from running. So after two spins in vain, only one
/// operation in this many spins, until that succeeds.
const SPIN_EVERY: u8 = 16;

pub(crate) struct Pooled {
    pub(crate) worker: Worker,
    sleep: Interruptible,
    /// How many operations in a row have not had their reply from a spin.
    misses: u8,
}

impl Pooled {
    fn new(worker: Worker, server_worker: u32) -> Self {
        Pooled { sleep: Interruptible::new(&worker).calling(server_worker), worker, misses: 0 }
    }

    /// Returns whether the reply has come in time. Signals do not end this wait.
    #[inline]
    pub(crate) fn await_reply(&mut self, call: &Call, timeout: Option<Duration>) -> bool {
        let may_spin = self.misses < 2 || self.misses.is_multiple_of(SPIN_EVERY);
        if may_spin && self.sleep.spin(&mut self.worker, call) {
            self.misses = 0;
            return true;
        }
        self.misses = self.misses.wrapping_add(1);
        let start = Instant::now();
        loop {
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            match self.sleep.wait(&mut self.worker, call, left) {
                Waited::Signal => {}
                waited => return waited == Waited::Ready,
            }
        }
    }
}

pub(crate) struct WorkerPool {
    kept: Mutex<Pooled>,
    server_worker: u32,
}

impl WorkerPool {
    pub(crate) fn new(worker: Worker, server_worker: u32) -> Self {
        WorkerPool { kept: Pooled::new(worker, server_worker).into(), server_worker }
    }

    /// Runs an operation on a worker of its own.
    #[inline]
    pub(crate) fn with<T>(
        &self,
        attachment: &Attachment,
        run: impl FnOnce(&mut Pooled) -> Result<T, SemaphoreError>,
    ) -> Result<T, SemaphoreError> {
        for attempt in 0..YIELDS + NAPS {
            if let Ok(mut kept) = self.kept.try_lock() {
                return run(&mut kept);
            }
            let Some(naps) = attempt.checked_sub(YIELDS) else {
                thread::yield_now();
                continue;
            };
            // Making and dropping a worker take a lock, which a signal handler may need too. And a handler
            // that left by `longjmp` would leak the worker.
            let undisturbed = Undisturbed::begin();
            match attachment.worker() {
                Ok(worker) => return run(&mut Pooled::new(worker, self.server_worker)),
                Err(HostError::Runtime(error)) => return Err(error.into()),
                Err(_) => drop(undisturbed),
            }
            thread::sleep(FIRST_NAP * (1 << naps.min(MAX_DOUBLINGS)));
        }
        Err(SemaphoreError::TooManyThreads)
    }
}
