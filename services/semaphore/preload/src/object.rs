//! What a `sem_t` holds.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use fastsgx_semaphore::Handle;
use libc::sem_t;

/// What glibc has in the place of the tag, in a semaphore that is private to its process.
const PRIVATE: u32 = 0;
const OURS: u32 = u32::from_be_bytes(*b"FSEM");

/// To glibc this is no token and one waiter. So its post and its wait both call the kernel, with the tag as
/// part of the operation, and abort the process when that is refused.
const ONE_WAITER: u64 = 1 << 32;

pub(crate) enum Kind {
    Private,
    Ours(Handle),
    /// One that a process without this library has made for sharing, or no semaphore at all.
    Foreign,
}

#[repr(C)]
#[derive(Default)]
pub(crate) struct Object {
    /// Where glibc has its value and its count of waiters.
    value: AtomicU64,
    tag: AtomicU32,
    index: AtomicU32,
    key: AtomicU64,
    /// Where `sem_init` made it, or zero.
    place: AtomicU64,
}

const _: () = assert!(size_of::<Object>() == size_of::<sem_t>());

impl Object {
    /// # Safety
    ///
    /// `sem` is valid for as long as the result is used.
    #[inline]
    pub(crate) unsafe fn at<'a>(sem: *mut sem_t) -> &'a Object {
        // SAFETY: the two have one size and alignment, and any bytes will do.
        unsafe { &*sem.cast() }
    }

    pub(crate) fn named(handle: Handle) -> Box<Self> {
        let object = Box::<Object>::default();
        object.set(handle, 0);
        object
    }

    pub(crate) fn address(&self) -> *mut sem_t {
        (self as *const Object).cast_mut().cast()
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        match self.tag.load(Relaxed) {
            PRIVATE => Kind::Private,
            OURS => {
                Kind::Ours(Handle::from_parts(self.index.load(Relaxed), self.key.load(Relaxed)))
            }
            _ => Kind::Foreign,
        }
    }

    /// Returns the handle that an earlier `sem_init` left in this very place, and not in a copy of it.
    pub(crate) fn unnamed_at(&self, place: u64) -> Option<Handle> {
        let Kind::Ours(handle) = self.kind() else { return None };
        (place != 0 && self.place.load(Relaxed) == place).then_some(handle)
    }

    pub(crate) fn set(&self, handle: Handle, place: u64) {
        let (index, key) = handle.parts();
        self.value.store(ONE_WAITER, Relaxed);
        self.tag.store(OURS, Relaxed);
        self.index.store(index, Relaxed);
        self.key.store(key, Relaxed);
        self.place.store(place, Relaxed);
    }
}
