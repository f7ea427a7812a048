//! The bound on every lock-free loop.

use crate::tuning::FUEL;
use crate::{Error, Invariant};

/// The steps that one operation may still spend on retries and scans.
///
/// Without it, a hostile host could make a compare-and-swap fail for ever.
pub(crate) struct Fuel(usize);

impl Fuel {
    #[inline]
    pub(crate) fn new() -> Self {
        Fuel(FUEL)
    }

    #[inline]
    pub(crate) fn burn(&mut self, steps: usize) -> Result<(), Error> {
        self.0 = self.0.checked_sub(steps).ok_or(Invariant::Progress)?;
        Ok(())
    }
}
