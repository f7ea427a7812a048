//! Received bytes.

use alloc::vec::Vec;
use core::fmt;
use core::mem::{replace, ManuallyDrop};

use super::pools::Pooled;
use crate::layout::class_of;
use crate::types::Error;

/// The bytes of a message.
///
/// Up to 64 are on the receiver's heap. More stay in shared memory, and count against their domain's
/// quota until this is dropped. The host can change those at any moment, so two copies may differ: copy
/// once, then parse the copy.
///
/// ```
/// # use fastsgx_common::{Error, Worker};
/// fn next_key(worker: &mut Worker) -> Result<Option<[u8; 32]>, Error> {
///     let Some(buffer) = worker.recv(None, None)?.buffer else { return Ok(None) };
///     let mut key = [0; 32];
///     let len = buffer.copy_to(&mut key)?;
///     Ok((len == key.len()).then_some(key))
/// }
/// ```
pub struct Buffer(ManuallyDrop<Place>);

/// It never holds the bytes themselves. A larger message would slow the receive of a single word.
enum Place {
    Pooled(Pooled),
    Private(Vec<u8>),
}

impl Buffer {
    #[inline]
    pub(crate) fn pooled(pooled: Pooled) -> Self {
        Buffer(ManuallyDrop::new(Place::Pooled(pooled)))
    }

    #[inline]
    pub(crate) fn private(bytes: Vec<u8>) -> Self {
        Buffer(ManuallyDrop::new(Place::Private(bytes)))
    }

    /// Returns the number of bytes. It never changes, and is at most `Config::max_buffer_len`.
    #[inline]
    pub fn len(&self) -> usize {
        match &*self.0 {
            Place::Pooled(pooled) => pooled.len(),
            Place::Private(bytes) => bytes.len(),
        }
    }

    /// Returns whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Copies the bytes to the start of `destination`, and returns their number.
    ///
    /// # Errors
    ///
    /// [`Error::TooLarge`] if they do not fit. For bytes in shared memory, [`Error::Forked`] in a
    /// forked child, and [`Error::Stopped`] if the enclave that received them has been restarted.
    #[inline]
    pub fn copy_to(&self, destination: &mut [u8]) -> Result<usize, Error> {
        let (len, limit) = (self.len(), destination.len());
        let destination = destination.get_mut(..len).ok_or(Error::TooLarge { len, limit })?;
        match &*self.0 {
            Place::Pooled(pooled) => pooled.memory()?.read(pooled.start(), destination),
            Place::Private(bytes) => destination.copy_from_slice(bytes),
        }
        Ok(len)
    }

    /// Copies the bytes to the end of `bytes`. After an error, it has appended nothing.
    ///
    /// It makes only as much room as these bytes need. To append many buffers, reserve room first.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`] if `bytes` cannot grow, and the last two of [`copy_to`](Self::copy_to).
    pub fn append_to(&self, bytes: &mut Vec<u8>) -> Result<(), Error> {
        bytes.try_reserve_exact(self.len()).map_err(|_| Error::OutOfMemory)?;
        match &*self.0 {
            Place::Pooled(pooled) => pooled.memory()?.append(pooled.start(), pooled.len(), bytes),
            Place::Private(private) => bytes.extend_from_slice(private),
        }
        Ok(())
    }

    /// Copies the bytes to a `Vec`. In a forked child or after a restart, it copies none from shared
    /// memory, where they are no longer ours.
    ///
    /// The sender chooses the length, and like any `Vec` this panics if the heap is used up. An
    /// enclave that must not should use [`append_to`](Self::append_to) or [`copy_to`](Self::copy_to).
    pub fn to_vec(&self) -> Vec<u8> {
        match &*self.0 {
            Place::Pooled(pooled) => pooled.to_vec(),
            Place::Private(bytes) => bytes.clone(),
        }
    }

    /// Returns the size class of which it takes a buffer, if it takes one.
    pub(crate) fn class(&self) -> Option<usize> {
        matches!(*self.0, Place::Pooled(_)).then(|| class_of(self.len()))
    }
}

/// With all the work in one call, the compiler inlines the drop of a message, and so leaves it out for
/// one that has no bytes. The empty vector that stays behind holds no memory.
impl Drop for Buffer {
    #[inline(never)]
    fn drop(&mut self) {
        drop(replace(&mut *self.0, Place::Private(Vec::new())));
    }
}

/// Leaves out the bytes.
impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len()).finish_non_exhaustive()
    }
}
