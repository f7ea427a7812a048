//! Lending a task to whichever thread comes, with no heap and no thread-local storage.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::MAX_POOL;

/// Says which tasks have a caller. It lies in the callers' private memory.
#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct Pool([AtomicBool; MAX_POOL]);

/// A task's number, which one thread has until it drops this.
pub(crate) struct Loan<'a> {
    pub(crate) number: usize,
    is_lent: &'a AtomicBool,
}

impl Pool {
    pub(crate) const fn new() -> Self {
        Pool([const { AtomicBool::new(false) }; MAX_POOL])
    }

    /// Lends the first free task among `size`, so that workers poll no more than threads call at once.
    #[inline]
    pub(crate) fn borrow(&self, size: usize) -> Option<Loan<'_>> {
        // Acquire: pairs with the drop of the last loan.
        let take = |is_lent: &AtomicBool| !is_lent.load(Relaxed) && !is_lent.swap(true, Acquire);
        let (number, is_lent) = self.0.iter().take(size).enumerate().find(|(_, it)| take(it))?;
        Some(Loan { number, is_lent })
    }
}

impl Drop for Loan<'_> {
    #[inline]
    fn drop(&mut self) {
        self.is_lent.store(false, Release);
    }
}
