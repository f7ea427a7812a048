//! The numbers that trade speed against waste. No promise depends on their values, so the models
//! run the same code with tiny ones. Times are in microseconds, counted in spin-loop hints.

/// A sender takes a lease once it has pushed this often with no sign of another sender.
pub(crate) const LEASE_AFTER: u32 = 16;

/// The lengths at which a message's bytes travel inline, and so take no buffer. None can exceed 64.
pub(crate) const INLINE_MESSAGE_LENS: core::ops::RangeInclusive<usize> = 0..=64;

/// How long a receiver waits for a claimed slot that holds up others, before it closes the slot.
pub(crate) const STALL_TIMEOUT: usize = 4;

/// How long a worker spins before it sleeps, if no other thread wants the core. It is longer than a
/// wake-up takes, so that two workers which have both slept get back to spinning.
pub(crate) const SPIN: u32 = 60;

/// The most further spinning that a busy worker can earn. It outlasts a preemption of its peer.
pub(crate) const MAX_CREDIT: u32 = 10_000;

/// The retries after which an operation fails with `Corrupt`. An honest thread would have to lose this
/// many races in a row. The fuzz targets use it up often, so they get a smaller one.
pub(crate) const RETRY_BUDGET: usize = if cfg!(fastsgx_fuzz) { 1 << 10 } else { 1 << 24 };

/// The messages that other workers take before a worker stands by again.
pub(crate) const STANDBY_AFTER: u32 = 1024;

/// The most routes that a worker keeps open, a power of two. The default limits never close one.
pub(crate) const MAX_ROUTES: u32 = 128;

/// The reply slots that a worker keeps for its next calls.
pub(crate) const SPARE_REPLY_SLOTS: usize = 64;

/// What a layout tries in turn while the region exceeds its address budget: the bytes of each size
/// class that a block holds itself, and the slots of a segment.
pub(crate) const SMALLER_BLOCKS: [(usize, usize); 2] = [(1 << 20, 256), (64 << 10, 64)];

/// The most extensions of a region, which bounds the search for one.
pub(crate) const MAX_EXTENSIONS: usize = 4096;

/// The bytes of long replies that a domain keeps on its heap before it holds back or refuses more.
pub(crate) const DEFERRED_BYTES: usize = 16 << 20;

/// The least bytes of an extension. One also holds the longest buffer.
pub(crate) const EXTENSION_BYTES: usize = 1 << 20;
