//! A client's workers. Each operation borrows one, so any thread or signal handler can start one at any
//! moment, and never waits for another.

use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, MutexGuard, OnceLock};

use fastsgx_untrusted::{Attachment, HostError, Interruptible, Worker};

use crate::sys::Undisturbed;
use crate::SemaphoreError;

/// A list that only grows, to as many operations as were ever under way at once.
pub(crate) struct Lane {
    worker: Mutex<Worker>,
    pub(crate) sleep: Interruptible,
    /// The thread that waits here for a token, or zero.
    pub(crate) waiter: AtomicUsize,
    next: OnceLock<Box<Lane>>,
}

impl Lane {
    pub(crate) fn new(worker: Worker) -> Box<Self> {
        let (sleep, waiter, next) =
            (Interruptible::new(&worker), AtomicUsize::new(0), OnceLock::new());
        Box::new(Lane { worker: Mutex::new(worker), sleep, waiter, next })
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Lane> {
        std::iter::successors(Some(self), |lane| lane.next.get().map(Box::as_ref))
    }

    /// The ticket of the wait in this lane, which no other of the client's has.
    pub(crate) fn ticket(&self) -> u64 {
        self as *const Lane as u64
    }

    #[inline]
    pub(crate) fn borrow(
        &self,
        attachment: &Attachment,
    ) -> Result<(&Lane, MutexGuard<'_, Worker>), SemaphoreError> {
        loop {
            if let Some(free) =
                self.all().find_map(|lane| Some((lane, lane.worker.try_lock().ok()?)))
            {
                return Ok(free);
            }
            self.grow(attachment)?;
        }
    }

    #[cold]
    fn grow(&self, attachment: &Attachment) -> Result<(), SemaphoreError> {
        let _undisturbed = Undisturbed::begin();
        let mut new = Lane::new(attachment.worker().map_err(|error| match error {
            HostError::Runtime(error) => error.into(),
            _ => SemaphoreError::TooManyThreads,
        })?);
        while let Err(refused) = self.all().last().unwrap_or(self).next.set(new) {
            new = refused;
        }
        Ok(())
    }
}

/// One by one, since recursion could overflow a small stack.
impl Drop for Lane {
    fn drop(&mut self) {
        let mut next = self.next.take();
        while let Some(mut lane) = next {
            next = lane.next.take();
        }
    }
}
