//! Memory that is wiped when it is dropped.

use alloc::{vec, vec::Vec};
use core::ops::{Deref, DerefMut};

use zeroize::Zeroize;

/// A value on the heap, where it never moves, and whose every byte is zeroed on drop. `ring` does not
/// wipe its keys.
pub(crate) struct Secret<T>(Vec<T>);

impl<T> Secret<T> {
    pub(crate) fn new(value: T) -> Self {
        Secret(vec![value])
    }
}

impl<T> Deref for Secret<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0[0]
    }
}

impl<T> DerefMut for Secret<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0[0]
    }
}

impl<T> Drop for Secret<T> {
    fn drop(&mut self) {
        self.0.clear();
        self.0.spare_capacity_mut().zeroize();
    }
}
