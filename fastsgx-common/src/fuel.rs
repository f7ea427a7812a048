//! The bound on every lock-free loop.

use crate::{Error, Invariant};

/// The steps that one operation may still spend on retries and scans.
///
/// A hostile host could make a compare-and-swap fail for ever. An honest thread would have to lose
/// sixteen million races in a row to run out.
pub(crate) struct Fuel(usize);

impl Fuel {
    #[inline]
    pub(crate) fn new() -> Self {
        Fuel(1 << 24)
    }

    #[inline]
    pub(crate) fn burn(&mut self, steps: usize) -> Result<(), Error> {
        self.0 = self.0.checked_sub(steps).ok_or(Invariant::Progress)?;
        Ok(())
    }
}
