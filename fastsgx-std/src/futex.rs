//! Futexes, on which all of `std`'s locks stand, and sleeping.
//!
//! The futex and its waiters lie in the enclave. The host only puts a thread to sleep, and a thread that
//! it wakes too early goes back to sleep. Nothing here allocates, since the allocator may take a lock.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{fence, AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::Arc;
use std::time::Duration;

use fastsgx_common::internal::{Lock, Sleeper};
use fastsgx_trusted::internal::{Edge, Ocall};
use libc::{c_int, clockid_t, timespec};

use crate::clock::{Clock, Deadline};
use crate::host::Host;
use crate::symbols::fail;
use crate::thread;

/// The longest sleep. After it a waiter looks whether the lock's holder has panicked.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// A thread in `wait`. It lies on that thread's stack.
struct Waiter {
    address: usize,
    is_woken: AtomicBool,
    sleeper: Option<Arc<Sleeper>>,
    next: Link,
}

/// Points at a waiter, or is null at the end of the list.
struct Link(Cell<*const Waiter>);

// SAFETY: links are only used under the list's lock, and the rest of a waiter is `Sync`.
unsafe impl Send for Link {}

impl Link {
    fn waiter(&self) -> Option<&Waiter> {
        // SAFETY: a waiter leaves the list, under its lock, before it ends.
        unsafe { self.0.get().as_ref() }
    }

    /// Returns the link to the first waiter that `select` picks, or else the last link.
    fn find(&self, select: impl Fn(&Waiter) -> bool) -> &Link {
        let mut link = self;
        while let Some(waiter) = link.waiter().filter(|waiter| !select(waiter)) {
            link = &waiter.next;
        }
        link
    }
}

/// The waiters of all futexes, oldest first. There is one for each TCS at most.
static WAITERS: Lock<Link> = Lock::new(Link(Cell::new(ptr::null())));
/// The number of threads in `wait`, so that a waker seldom needs the lock.
static WAITING: AtomicUsize = AtomicUsize::new(0);

/// Blocks until `wake`. Fails with `EAGAIN` if the futex does not hold `expected`, or with `ETIMEDOUT`.
pub(crate) fn wait(futex: &AtomicU32, expected: u32, deadline: Option<Deadline>) -> Result<(), c_int> {
    wait_if(futex.as_ptr() as usize, || futex.load(SeqCst) == expected, deadline)
}

/// Like `wait`, if `must_wait` says so. That runs once a `wake` at `address` would reach this thread.
pub(crate) fn wait_if(address: usize, must_wait: impl FnOnce() -> bool, deadline: Option<Deadline>) -> Result<(), c_int> {
    let sleeper = thread::sleeper();
    let waiter = Waiter { address, is_woken: false.into(), sleeper, next: Link(Cell::new(ptr::null())) };
    let is_woken = || waiter.is_woken.load(SeqCst);

    // SeqCst: pairs with the fence in `wake`. Either this sees the new value, or that sees the count.
    WAITING.fetch_add(1, SeqCst);
    WAITERS.lock(Host::yield_now).find(|_| false).0.set(&waiter);
    let mut error = libc::EAGAIN;
    if must_wait() {
        error = libc::ETIMEDOUT;
        while !is_woken() {
            Host::abandon_after_panic();
            match (deadline.map_or(LONGEST_SLEEP, Deadline::time_left), &waiter.sleeper) {
                (Duration::ZERO, _) => break,
                (left, Some(sleeper)) => sleeper.sleep(left.min(LONGEST_SLEEP), is_woken),
                // A thread that is no worker has no futex word to sleep on.
                (_, None) => _ = Host::exit(Ocall::Yield),
            }
        }
    }
    let list = WAITERS.lock(Host::yield_now);
    list.find(|other| ptr::eq(other, &waiter)).0.set(waiter.next.0.get());
    drop(list);
    WAITING.fetch_sub(1, SeqCst);
    // A waker may have chosen this thread just before it left the list. That wake-up must count.
    is_woken().then_some(()).ok_or(error)
}

/// Wakes `most` of the threads that wait at `address`, and returns how many it woke.
pub(crate) fn wake(address: usize, most: usize) -> usize {
    fence(SeqCst);
    let choose = |waiter: &Waiter| waiter.address == address && !waiter.is_woken.swap(true, SeqCst);
    let mut woken = 0;
    for _ in 0..most.min(WAITING.load(SeqCst)) {
        let list = WAITERS.lock(Host::yield_now);
        let Some(sleeper) = list.find(choose).waiter().map(|it| it.sleeper.clone()) else { break };
        // Waking may leave the enclave, so it comes after the lock.
        drop(list);
        sleeper.inspect(|sleeper| sleeper.wake());
        woken += 1;
    }
    woken
}

/// The system call, with the operations that wait and wake. Only the bit set of all ones is supported.
pub(crate) fn futex(futex: *mut u32, op: c_int, value: u32, time: *const timespec, bits: u32) -> isize {
    let clock = if op & libc::FUTEX_CLOCK_REALTIME == 0 { Clock::Monotonic } else { Clock::Wall };
    let is_absolute = match op & libc::FUTEX_CMD_MASK {
        // The futex may have been freed by now, so only its address is used.
        libc::FUTEX_WAKE => return wake(futex as usize, value as usize) as isize,
        libc::FUTEX_WAIT => false,
        libc::FUTEX_WAIT_BITSET if bits == u32::MAX => true,
        _ => return fail(libc::ENOSYS),
    };
    // SAFETY: a waiter passes a time or null.
    let deadline = match unsafe { time.as_ref() }.map(|time| clock.deadline(time, is_absolute)) {
        Some(None) => return fail(libc::EINVAL),
        deadline => deadline.flatten(),
    };
    // SAFETY: a waiter keeps its futex alive.
    wait(unsafe { AtomicU32::from_ptr(futex) }, value, deadline).map_or_else(fail, |()| 0)
}

pub(crate) extern "C" fn clock_nanosleep(id: clockid_t, flags: c_int, time: &timespec) -> c_int {
    let is_absolute = flags & libc::TIMER_ABSTIME != 0;
    let Some(deadline) = Clock::with_id(id).and_then(|clock| clock.deadline(time, is_absolute)) else {
        return libc::EINVAL;
    };
    // A late wake-up for a futex that once lay at this address must not end the sleep.
    while wait(&AtomicU32::new(0), 0, Some(deadline)).is_ok() {}
    0
}
export!(clock_nanosleep: clock_nanosleep);

extern "C" fn nanosleep(time: &timespec) -> isize {
    match clock_nanosleep(libc::CLOCK_MONOTONIC, 0, time) {
        0 => 0,
        error => fail(error),
    }
}
export!(nanosleep: nanosleep);

/// A thread that yields may be waiting for a spin lock, so it too gives up after a panic.
pub(crate) extern "C" fn sched_yield() -> isize {
    Host::abandon_after_panic();
    Host::exit(Ocall::Yield);
    0
}
export!(sched_yield: sched_yield);
