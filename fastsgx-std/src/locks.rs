//! The locks of POSIX threads, for the C code of crates. Rust's own locks use futexes directly.
//!
//! Each lock lies in the first eight bytes of its C type, which the static initializers set to zero.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use libc::{c_int, timespec};

use crate::clock::Clock;
use crate::{futex, thread};

extern "C" fn init(lock: *mut u64) -> c_int {
    // SAFETY: the caller passes room for a lock.
    unsafe { lock.write(0) };
    0
}
export!(init:
    pthread_cond_destroy pthread_cond_init pthread_mutex_destroy pthread_mutex_init pthread_rwlock_destroy
    pthread_rwlock_init
);

/// Blocks until `next` accepts the word's value and has replaced it.
fn acquire(word: &AtomicU32, next: impl Fn(u32) -> Option<u32>) -> c_int {
    while let Err(found) = word.fetch_update(SeqCst, SeqCst, &next) {
        let _ = futex::wait(word, found, None);
    }
    0
}

/// Every mutex is recursive, whatever its attributes say. POSIX allows that for the default kind.
#[repr(C)]
pub(crate) struct Mutex {
    /// The id of the thread that holds it, or zero.
    pub(crate) owner: AtomicU32,
    /// How many further times that thread has locked it.
    pub(crate) depth: AtomicU32,
}

pub(crate) extern "C" fn lock(mutex: &Mutex) -> c_int {
    let id = thread::id() as u32;
    if mutex.owner.load(SeqCst) == id {
        mutex.depth.fetch_add(1, SeqCst);
        return 0;
    }
    acquire(&mutex.owner, |owner| (owner == 0).then_some(id))
}
export!(lock: pthread_mutex_lock);

/// It fails for the owner too, as the default kind must.
extern "C" fn try_lock(mutex: &Mutex) -> c_int {
    let taken = mutex.owner.compare_exchange(0, thread::id() as u32, SeqCst, SeqCst);
    taken.map_or(libc::EBUSY, |_| 0)
}
export!(try_lock: pthread_mutex_trylock);

pub(crate) extern "C" fn unlock(mutex: &Mutex) -> c_int {
    let address = mutex.owner.as_ptr() as usize;
    if mutex.owner.load(SeqCst) != thread::id() as u32 {
        return libc::EPERM;
    } else if mutex.depth.fetch_update(SeqCst, SeqCst, |depth| depth.checked_sub(1)).is_err() {
        mutex.owner.store(0, SeqCst);
        futex::wake(address, 1);
    }
    0
}
export!(unlock: pthread_mutex_unlock);

/// A read-write lock's word is this, or else the number of its readers.
const WRITER: u32 = u32::MAX;

pub(crate) extern "C" fn lock_to_write(lock: &AtomicU32) -> c_int {
    acquire(lock, |holders| (holders == 0).then_some(WRITER))
}
export!(lock_to_write: pthread_rwlock_wrlock);

extern "C" fn try_lock_to_write(lock: &AtomicU32) -> c_int {
    lock.compare_exchange(0, WRITER, SeqCst, SeqCst).map_or(libc::EBUSY, |_| 0)
}
export!(try_lock_to_write: pthread_rwlock_trywrlock);

pub(crate) extern "C" fn lock_to_read(lock: &AtomicU32) -> c_int {
    acquire(lock, |readers| readers.checked_add(1))
}
export!(lock_to_read: pthread_rwlock_rdlock);

pub(crate) extern "C" fn release(lock: &AtomicU32) -> c_int {
    let address = lock.as_ptr() as usize;
    let leave = |holders: u32| if holders == WRITER { Some(0) } else { holders.checked_sub(1) };
    match lock.fetch_update(SeqCst, SeqCst, leave) {
        Ok(1 | WRITER) => _ = futex::wake(address, usize::MAX),
        Ok(_) => {}
        Err(_) => return libc::EPERM,
    }
    0
}
export!(release: pthread_rwlock_unlock);

/// A condition variable is only an address to wait at. POSIX lets one signal wake all waiters.
pub(crate) extern "C" fn signal(address: usize) -> c_int {
    futex::wake(address, usize::MAX);
    0
}
export!(signal: pthread_cond_broadcast pthread_cond_signal);

pub(crate) extern "C" fn wait_until(address: usize, mutex: &Mutex, time: Option<&timespec>) -> c_int {
    let deadline = match time.map(|time| Clock::Wall.deadline(time, true)) {
        Some(None) => return libc::EINVAL,
        deadline => deadline.flatten(),
    };
    let result = futex::wait_if(address, || unlock(mutex) == 0, deadline);
    if result == Err(libc::EAGAIN) {
        return libc::EPERM;
    }
    lock(mutex);
    result.err().unwrap_or(0)
}
export!(wait_until: pthread_cond_timedwait);

extern "C" fn wait(address: usize, mutex: &Mutex) -> c_int {
    wait_until(address, mutex, None)
}
export!(wait: pthread_cond_wait);

pub(crate) extern "C" fn once(state: &AtomicU32, routine: extern "C" fn()) -> c_int {
    const RUNNING: u32 = 1;
    const DONE: u32 = 2;
    if state.load(SeqCst) == 0 && state.compare_exchange(0, RUNNING, SeqCst, SeqCst).is_ok() {
        routine();
        state.store(DONE, SeqCst);
        futex::wake(state.as_ptr() as usize, usize::MAX);
    }
    while state.load(SeqCst) != DONE {
        let _ = futex::wait(state, RUNNING, None);
    }
    0
}
export!(once: pthread_once);
