//! What the processes share about each semaphore: the word that its waiters sleep on, and two hints.
//!
//! A hint only ever saves a request. Tokens come from the enclave alone, so whoever damages this memory
//! can delay a wait or hide a post's error, but cannot make a wait succeed.
//!
//! A post sends its request, and then counts itself here. A waiter reads that count, and then sends its
//! request. The server takes requests in order, so it has seen each post that the waiter has counted.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use fastsgx_untrusted::Eid;
use rustix::fs::{fcntl_get_seals, SealFlags};
use rustix::mm::{mmap, mremap, munmap, MapFlags, MremapFlags, ProtFlags};

use crate::{futex, Handle, MAX_SEMAPHORES, MAX_VALUE};

/// The lowest bit of a futex says that a waiter may sleep on it. The bits above count the posts.
const HAS_SLEEPERS: u32 = 1;
const ONE_POST: u32 = 2;
/// An answer of the server that there is room holds until the count of posts crosses a multiple of this.
const WINDOW: u32 = 1 << 20;
/// No two clients that are attached at once have the same eid modulo this.
const CLIENTS: usize = 2048;

/// All of it is read and written with `SeqCst`, since each protocol here has two sides that write one
/// word and then read another.
#[repr(C)]
struct Slot {
    futex: AtomicU32,
    /// The semaphore's tag, and the count of posts at which it had no token.
    empty: AtomicU64,
    /// Its tag, and the window of posts in which it cannot overflow.
    room: AtomicU64,
}

#[repr(C)]
struct Table {
    /// How many waits have slept.
    blocked: AtomicU64,
    /// No waiter has slept in this slot or a later one.
    slots_used: AtomicU32,
    server_worker: AtomicU32,
    has_stopped: AtomicU32,
    /// For each client, how many of its waits have slept and not ended. One that a signal ends stays counted.
    waits: [AtomicU32; CLIENTS],
    slots: [Slot; MAX_SEMAPHORES],
}

/// A mapping of the file that the server gives to each client.
#[derive(Debug)]
pub(crate) struct Hints {
    table: NonNull<Table>,
    /// The page of `keep_mapped`, or null.
    kept: AtomicPtr<c_void>,
}

// SAFETY: the table holds only atomics.
unsafe impl Send for Hints {}
// SAFETY: as above.
unsafe impl Sync for Hints {}

impl Hints {
    pub(crate) const LEN: usize = size_of::<Table>();

    pub(crate) fn map(file: &File) -> io::Result<Self> {
        // A mapping of a file that can shrink could fault.
        let is_sealed = fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        if !is_sealed || file.metadata()?.len() != Hints::LEN as u64 {
            return Err(io::Error::other("it is of another release"));
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks addresses that are not in use.
        let start =
            unsafe { mmap(ptr::null_mut(), Hints::LEN, access, MapFlags::SHARED, file, 0) }?;
        let table = NonNull::new(start.cast()).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Hints { table, kept: AtomicPtr::default() })
    }

    #[inline]
    fn table(&self) -> &Table {
        // SAFETY: it is mapped until `self` is dropped, and any bytes will do for its atomics.
        unsafe { self.table.as_ref() }
    }

    /// Maps a page of the file, which the server [can see](crate::lineage). This process and any that it forks
    /// keep it until they end or call `unmap_kept`. Returns whether that has worked.
    pub(crate) fn keep_mapped(&self) -> bool {
        // SAFETY: with an old size of zero, it adds a mapping and changes none.
        let copy = || unsafe { mremap(self.table.as_ptr().cast(), 0, 1, MremapFlags::MAYMOVE) };
        !self.kept.load(SeqCst).is_null() || copy().map(|page| self.replace_kept(page)).is_ok()
    }

    /// Undoes `keep_mapped` in this process.
    pub(crate) fn unmap_kept(&self) {
        self.replace_kept(ptr::null_mut());
    }

    fn replace_kept(&self, page: *mut c_void) {
        if let Some(old) = NonNull::new(self.kept.swap(page, SeqCst)) {
            // SAFETY: nothing accesses that page, and only this thread has its address.
            let _ = unsafe { munmap(old.as_ptr(), 1) };
        }
    }

    #[inline]
    pub(crate) fn of(&self, semaphore: Handle) -> Hint<'_> {
        let (table, (index, key)) = (self.table(), semaphore.parts());
        let index = index % MAX_SEMAPHORES as u32;
        Hint { table, index, slot: &table.slots[index as usize], tag: (key | 1) << 32 }
    }

    pub(crate) fn server_worker(&self) -> u32 {
        self.table().server_worker.load(Relaxed)
    }

    #[inline]
    pub(crate) fn has_stopped(&self) -> bool {
        self.table().has_stopped.load(SeqCst) != 0
    }

    fn waits_of(&self, client: Eid) -> &AtomicU32 {
        &self.table().waits[client.0 as usize % CLIENTS]
    }

    pub(crate) fn note_blocked(&self, client: Eid) {
        self.table().blocked.fetch_add(1, Relaxed);
        self.waits_of(client).fetch_add(1, SeqCst);
    }

    pub(crate) fn note_unblocked(&self, client: Eid) {
        self.waits_of(client).fetch_sub(1, SeqCst);
    }

    pub(crate) fn blocked(&self) -> u64 {
        self.table().blocked.load(Relaxed)
    }

    fn with_sleepers(&self) -> impl Iterator<Item = &Slot> {
        let used = self.table().slots.iter().take(self.table().slots_used.load(SeqCst) as usize);
        used.filter(|slot| slot.futex.load(SeqCst) & HAS_SLEEPERS != 0)
    }

    pub(crate) fn count_sleepers(&self) -> u64 {
        self.with_sleepers().map(|slot| futex::count_sleepers(&slot.futex)).sum()
    }
}

#[cfg(feature = "server")]
impl Hints {
    pub(crate) fn set_server_worker(&self, index: u32) {
        self.table().server_worker.store(index, Relaxed);
    }

    /// A client that has died in a wait may be the one that a post has woken. This then wakes a waiter of
    /// each semaphore that may have a token. It does no more, since a needless wake-up changes the order.
    pub(crate) fn note_left(&self, client: Eid) {
        if self.waits_of(client).swap(0, SeqCst) == 0 {
            return;
        }
        let has_posts = |slot: &&Slot| slot.empty.load(SeqCst) as u32 != slot.posts();
        self.with_sleepers().filter(has_posts).for_each(|slot| _ = futex::wake(&slot.futex, 1));
    }

    pub(crate) fn stop(&self) {
        self.table().has_stopped.store(1, SeqCst);
        self.with_sleepers().for_each(Slot::wake_all);
    }
}

impl Drop for Hints {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the table any more.
        let _ = unsafe { munmap(self.table.as_ptr().cast(), Hints::LEN) };
    }
}

impl Slot {
    #[inline]
    fn posts(&self) -> u32 {
        self.futex.load(SeqCst) & !HAS_SLEEPERS
    }

    /// Counts as a post, so that every waiter asks the server again.
    fn wake_all(&self) {
        if self.futex.fetch_add(ONE_POST, SeqCst) & HAS_SLEEPERS != 0 {
            futex::wake(&self.futex, futex::ALL);
        }
    }
}

/// The hints of one semaphore. Its tag tells them from those of an earlier one in the same slot.
#[derive(Clone, Copy)]
pub(crate) struct Hint<'a> {
    table: &'a Table,
    index: u32,
    slot: &'a Slot,
    tag: u64,
}

impl<'a> Hint<'a> {
    #[inline]
    pub(crate) fn posts(self) -> u32 {
        self.slot.posts()
    }

    /// Wakes one waiter. The kernel picks it by its priority, among those that really sleep.
    #[inline]
    pub(crate) fn announce_post(self) {
        let word = &self.slot.futex;
        let now = word.fetch_add(ONE_POST, SeqCst).wrapping_add(ONE_POST);
        if now & HAS_SLEEPERS != 0
            && futex::wake(word, 1) == 0
            && word.compare_exchange(now, now & !HAS_SLEEPERS, SeqCst, SeqCst).is_ok()
        {
            // A waiter may have gone to sleep between the two, and must set the bit again.
            futex::wake(word, futex::ALL);
        }
    }

    #[inline]
    pub(crate) fn is_empty_at(self, posts: u32) -> bool {
        self.slot.empty.load(SeqCst) == self.tag | u64::from(posts)
    }

    #[inline]
    pub(crate) fn note_empty(self, posts: u32) {
        self.slot.empty.store(self.tag | u64::from(posts), SeqCst);
    }

    /// Returns whether the semaphore exists, and is far from its maximum.
    #[inline]
    pub(crate) fn has_room(self) -> bool {
        self.slot.room.load(SeqCst) == self.tag | u64::from(self.posts() / WINDOW)
    }

    /// Records the value that the server has given, after at least this many posts.
    pub(crate) fn note_value(self, posts: u32, value: u64) {
        if value < u64::from(MAX_VALUE - WINDOW) {
            self.slot.room.store(self.tag | u64::from(posts / WINDOW), SeqCst);
        }
    }

    /// Makes the next wait and the next post ask the server.
    pub(crate) fn doubt(self) {
        self.slot.room.store(0, SeqCst);
        self.slot.empty.fetch_and(u32::MAX.into(), SeqCst);
    }

    /// Like `doubt`, and it also wakes every waiter.
    pub(crate) fn forget(self) {
        self.doubt();
        self.slot.wake_all();
    }

    /// Returns the futex and the value to sleep on, unless there have been further posts.
    pub(crate) fn prepare_sleep(self, posts: u32) -> Option<(&'a AtomicU32, u32)> {
        if self.table.slots_used.load(SeqCst) <= self.index {
            self.table.slots_used.fetch_max(self.index + 1, SeqCst);
        }
        let (word, asleep) = (&self.slot.futex, posts | HAS_SLEEPERS);
        let (Ok(before) | Err(before)) = word.compare_exchange(posts, asleep, SeqCst, SeqCst);
        (before | HAS_SLEEPERS == asleep).then_some((word, asleep))
    }
}
