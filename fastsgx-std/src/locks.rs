//! The locks of POSIX threads, for the C code of crates. Rust's own locks use futexes directly.
//!
//! Each lock is the first word of its C type, which the static initializers set to zero. No function
//! here creates attributes, so every lock is of the default kind.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use libc::{c_int, timespec};

use crate::clock::Clock;
use crate::futex;

/// A lock's word is this, or else the number of its readers.
const EXCLUSIVE: u32 = u32::MAX;

extern "C" fn init(lock: *mut u32) -> c_int {
    // SAFETY: the caller passes room for a lock.
    unsafe { lock.write(0) };
    0
}
export!(init:
    pthread_cond_destroy pthread_cond_init pthread_mutex_destroy pthread_mutex_init pthread_rwlock_destroy
    pthread_rwlock_init
);

/// Blocks until `next` accepts the word's value and has replaced it.
fn acquire(lock: &AtomicU32, next: impl Fn(u32) -> Option<u32>) -> c_int {
    while let Err(found) = lock.fetch_update(SeqCst, SeqCst, &next) {
        let _ = futex::wait(lock, found, None);
    }
    0
}

pub(crate) extern "C" fn lock_exclusive(lock: &AtomicU32) -> c_int {
    acquire(lock, |holders| (holders == 0).then_some(EXCLUSIVE))
}
export!(lock_exclusive: pthread_mutex_lock pthread_rwlock_wrlock);

pub(crate) extern "C" fn lock_shared(lock: &AtomicU32) -> c_int {
    acquire(lock, |readers| readers.checked_add(1))
}
export!(lock_shared: pthread_rwlock_rdlock);

extern "C" fn try_lock(lock: &AtomicU32) -> c_int {
    lock.compare_exchange(0, EXCLUSIVE, SeqCst, SeqCst).map_or(libc::EBUSY, |_| 0)
}
export!(try_lock: pthread_mutex_trylock pthread_rwlock_trywrlock);

pub(crate) extern "C" fn unlock(lock: &AtomicU32) -> c_int {
    let address = lock.as_ptr() as usize;
    let release = |holders: u32| if holders == EXCLUSIVE { Some(0) } else { holders.checked_sub(1) };
    match lock.fetch_update(SeqCst, SeqCst, release) {
        Ok(1 | EXCLUSIVE) => _ = futex::wake(address, usize::MAX),
        Ok(_) => {}
        Err(_) => return libc::EPERM,
    }
    0
}
export!(unlock: pthread_mutex_unlock pthread_rwlock_unlock);

/// A condition variable counts its signals. POSIX lets one signal wake all waiters.
pub(crate) extern "C" fn signal(signals: &AtomicU32) -> c_int {
    signals.fetch_add(1, SeqCst);
    futex::wake(signals.as_ptr() as usize, usize::MAX);
    0
}
export!(signal: pthread_cond_broadcast pthread_cond_signal);

pub(crate) extern "C" fn wait_until(signals: &AtomicU32, lock: &AtomicU32, time: Option<&timespec>) -> c_int {
    let deadline = match time.map(|time| Clock::Wall.deadline(time, true)) {
        Some(None) => return libc::EINVAL,
        deadline => deadline.flatten(),
    };
    let before = signals.load(SeqCst);
    unlock(lock);
    let result = futex::wait(signals, before, deadline);
    lock_exclusive(lock);
    result.err().filter(|&error| error == libc::ETIMEDOUT).unwrap_or(0)
}
export!(wait_until: pthread_cond_timedwait);

extern "C" fn wait(signals: &AtomicU32, lock: &AtomicU32) -> c_int {
    wait_until(signals, lock, None)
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
