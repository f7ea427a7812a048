//! The types that clients and the server share.

use core::fmt;

/// The highest value of a semaphore, which is Linux's `SEM_VALUE_MAX`.
pub const MAX_VALUE: u32 = i32::MAX as u32;

/// The most semaphores of a server. One process can create half as many unnamed ones.
pub const MAX_SEMAPHORES: usize = 131_072;

/// The most bytes in a name, after its leading slashes. It is glibc's limit.
pub const MAX_NAME_LEN: usize = 251;

/// Names one semaphore. It holds 64 random bits, so it names no other, even after a restart of the server.
///
/// Any process that has the handle of an ordinary semaphore can use it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle {
    index: u32,
    key: u64,
}

impl Handle {
    /// For a request that names no semaphore.
    #[doc(hidden)]
    pub const NONE: Handle = Handle { index: 0, key: 0 };

    #[doc(hidden)]
    #[inline]
    pub fn from_parts(index: u32, key: u64) -> Self {
        Handle { index, key }
    }

    #[doc(hidden)]
    #[inline]
    pub fn parts(self) -> (u32, u64) {
        (self.index, self.key)
    }

    /// Its bytes, to give to another process.
    pub fn to_bytes(self) -> [u8; 12] {
        let bytes = (u128::from(self.key) << 32 | u128::from(self.index)).to_le_bytes();
        core::array::from_fn(|at| bytes[at])
    }

    /// Undoes [`to_bytes`](Self::to_bytes).
    #[inline]
    pub fn from_bytes([a, b, c, d, key @ ..]: [u8; 12]) -> Self {
        Handle { index: u32::from_le_bytes([a, b, c, d]), key: u64::from_le_bytes(key) }
    }
}

/// Omits the random bits.
impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("index", &self.index).finish_non_exhaustive()
    }
}

/// Which enclaves share a semaphore. Each binding has names of its own, so nobody else can even take
/// a name first. A debug enclave shares only with debug enclaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// Enclaves with this one's `MRENCLAVE` and `MRSIGNER`.
    Enclave,
    /// Enclaves with this one's `MRSIGNER` and product.
    Product {
        /// The least security version that they have. All must name the same.
        min_version: u16,
    },
    /// Enclaves with this one's `MRSIGNER`.
    Signer,
}

/// What a server holds, and what it has done since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Attached clients, the one that asks included.
    pub clients: u64,
    /// Semaphores.
    pub semaphores: u64,
    /// Waits that are blocked now.
    pub waiters: u64,
    /// Waits that have taken a token.
    pub waits: u64,
    /// Waits that had to block.
    pub blocked: u64,
    /// Posts.
    pub posts: u64,
    /// Requests that were malformed, forged or not permitted.
    pub refused: u64,
}

impl Statistics {
    #[doc(hidden)]
    pub fn to_words(self) -> [u64; 7] {
        let Statistics { clients, semaphores, waiters, waits, blocked, posts, refused } = self;
        [clients, semaphores, waiters, waits, blocked, posts, refused]
    }

    #[doc(hidden)]
    pub fn from_words(
        [clients, semaphores, waiters, waits, blocked, posts, refused]: [u64; 7],
    ) -> Self {
        Statistics { clients, semaphores, waiters, waits, blocked, posts, refused }
    }
}
