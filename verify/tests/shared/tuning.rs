//! Tiny numbers, so that a few steps reach every path: no spinning, and a lease at once.

pub(crate) const LEASE_AFTER: u32 = 1;
pub(crate) const INLINE_MESSAGE_LENS: core::ops::RangeInclusive<usize> = 32..=64;
pub(crate) const STALL_TIMEOUT: usize = 0;
pub(crate) const SPIN: u32 = 0;
pub(crate) const MAX_CREDIT: u32 = 0;
pub(crate) const STANDBY_AFTER: u32 = 5;
pub(crate) const RETRY_BUDGET: usize = 1 << 10;
pub(crate) const MAX_ROUTES: u32 = 1;
pub(crate) const SPARE_REPLY_SLOTS: usize = 1;
pub(crate) const SMALLER_BLOCKS: [(usize, usize); 1] = [(0, 1024)];
pub(crate) const MAX_EXTENSIONS: usize = 1;
pub(crate) const DEFERRED_BYTES: usize = 0;
pub(crate) const EXTENSION_BYTES: usize = 0;
