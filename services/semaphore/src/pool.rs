//! A client's workers. It keeps one, and an operation that finds that busy makes another for itself. So any
//! thread or signal handler can start an operation at any moment, and a burst of them leaves nothing behind.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use fastsgx_untrusted::{Attachment, Call, HostError, Interruptible, Waited, Worker};

use crate::sys::{nap, Undisturbed};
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

    fn does_spinning_pay(&self) -> bool {
        self.misses < 2
    }

    /// Spins for the reply, and returns whether it has come.
    #[inline]
    pub(crate) fn spin(&mut self, call: &Call) -> bool {
        let may_spin = self.does_spinning_pay() || self.misses.is_multiple_of(SPIN_EVERY);
        let has_come = may_spin && self.sleep.spin(&mut self.worker, call);
        self.misses = if has_come { 0 } else { self.misses.wrapping_add(1) };
        has_come
    }

    #[inline]
    pub(crate) fn await_reply(&mut self, call: &Call, timeout: Option<Duration>) -> Waited {
        if self.spin(call) {
            return Waited::Ready;
        }
        self.sleep.wait(&mut self.worker, call, timeout)
    }
}

pub(crate) struct WorkerPool {
    /// The second is made only after the first [has been given up](Self::give_up_first).
    kept: [Mutex<Option<Pooled>>; 2],
    is_first_lost: AtomicBool,
    server_worker: u32,
}

impl WorkerPool {
    pub(crate) fn new(worker: Worker, server_worker: u32) -> Self {
        let kept = [Some(Pooled::new(worker, server_worker)), None].map(Mutex::new);
        WorkerPool { kept, is_first_lost: AtomicBool::new(false), server_worker }
    }

    /// Runs an operation on the first worker, if that is free and has lately had its replies from spins.
    #[inline]
    pub(crate) fn with_first<T>(&self, run: impl FnOnce(&mut Pooled) -> Option<T>) -> Option<T> {
        if self.is_first_lost.load(Relaxed) {
            return None;
        }
        self.kept[0]
            .try_lock()
            .ok()?
            .as_mut()
            .filter(|first| first.does_spinning_pay())
            .and_then(run)
    }

    /// Stops using the first worker, which a jump may have left locked and in any state.
    pub(crate) fn give_up_first(&self) {
        self.is_first_lost.store(true, Relaxed);
    }

    /// Runs an operation on a worker of its own.
    #[inline]
    pub(crate) fn with<T>(
        &self,
        attachment: &Attachment,
        run: impl FnOnce(&mut Pooled) -> Result<T, SemaphoreError>,
    ) -> Result<T, SemaphoreError> {
        for attempt in 0..YIELDS + NAPS {
            let kept = &self.kept[usize::from(self.is_first_lost.load(Relaxed))];
            if let Ok(mut kept) = kept.try_lock() {
                if kept.is_none() {
                    *kept = self.make(attachment)?;
                }
                if let Some(kept) = kept.as_mut() {
                    return run(kept);
                }
            }
            let Some(naps) = attempt.checked_sub(YIELDS) else {
                thread::yield_now();
                continue;
            };
            if let Some(mut extra) = self.make(attachment)? {
                let result = run(&mut extra);
                let _undisturbed = Undisturbed::begin();
                drop(extra);
                return result;
            }
            nap(FIRST_NAP * (1 << naps.min(MAX_DOUBLINGS)));
        }
        Err(SemaphoreError::TooManyThreads)
    }

    /// Returns `None` if the server allows no further worker.
    #[cold]
    fn make(&self, attachment: &Attachment) -> Result<Option<Pooled>, SemaphoreError> {
        // Making and dropping a worker take a lock, which a signal handler may need too.
        let _undisturbed = Undisturbed::begin();
        match attachment.worker() {
            Ok(worker) => Ok(Some(Pooled::new(worker, self.server_worker))),
            Err(HostError::Runtime(error)) => Err(error.into()),
            Err(_) => Ok(None),
        }
    }
}
