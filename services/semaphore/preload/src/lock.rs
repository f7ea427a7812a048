//! A lock that a forked child can take, whoever held it in the parent.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{process, thread};

/// It holds its holder's process id, or zero. Whoever takes it must not be cancelled meanwhile.
pub(crate) struct Lock(AtomicU32);

pub(crate) struct Held<'a>(&'a Lock);

impl Lock {
    pub(crate) const fn new() -> Self {
        Lock(AtomicU32::new(0))
    }

    pub(crate) fn take(&self) -> Held<'_> {
        let own = process::id();
        // Acquire: pairs with `release`.
        while self.0.swap(own, Ordering::Acquire) == own {
            thread::sleep(Duration::from_micros(20));
        }
        Held(self)
    }

    /// For a holder that has forgotten its [`Held`].
    pub(crate) fn release(&self) {
        // Release: pairs with `take`.
        self.0.store(0, Ordering::Release);
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.release();
    }
}
