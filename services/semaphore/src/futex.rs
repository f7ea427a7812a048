//! Sleeping and waking in the kernel, which keeps the queue of the processes that wait.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_long};
use std::io;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use rustix::thread::futex::{self, Flags};

pub(crate) const ALL: u32 = i32::MAX as u32;

/// The longest sleep that does not see the server die, and the longest that does. The values are odd, so
/// that they do not expire together with a program's own timers.
const SHORT_SLEEP: Duration = Duration::from_micros(731_117);
const LONG_SLEEP: Duration = Duration::from_micros(61_311_173);

const PTHREAD_CANCEL_ASYNCHRONOUS: c_int = 1;

extern "C-unwind" {
    fn pthread_setcanceltype(kind: c_int, before: *mut c_int) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
}

/// Returns how many it has woken.
pub(crate) fn wake(word: &AtomicU32, most: u32) -> usize {
    futex::wake(word, Flags::empty(), most).unwrap_or(0)
}

/// The kernel counts the sleepers as it moves them to the word that they are on already.
pub(crate) fn count_sleepers(word: &AtomicU32) -> u64 {
    let count = |_| futex::cmp_requeue(word, Flags::empty(), 0, ALL, word, word.load(Relaxed)).ok();
    (0..100).find_map(count).unwrap_or(0) as u64
}

/// How a sleep ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slept {
    /// There may be a token, or the server may have gone.
    Woken,
    /// It has lasted as long as it may.
    TimedOut,
    /// A signal handler has run that would have interrupted glibc's wait.
    Signal,
    /// A signal handler has run, and the kernel is too old to have looked at its `SA_RESTART`.
    AnySignal,
    /// In place of a sleep, the waiter has waited in vain for the server's answer.
    Unanswered,
}

/// The kernel's `futex_waitv`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Futex {
    value: u64,
    address: usize,
    flags: u64,
}

/// A sleep until a semaphore has a post, or the server dies.
///
/// Only the kernel reads its two addresses. So it borrows nothing, and a thread can leave it by `longjmp`
/// or by being cancelled.
#[derive(Clone, Copy, Debug)]
pub struct Sleep([Futex; 2]);

impl Sleep {
    pub(crate) fn new(semaphore: (&AtomicU32, u32), host: (*mut u64, u32)) -> Self {
        const SHARED_32_BITS: u64 = 2;
        let both = [(semaphore.0.as_ptr() as usize, semaphore.1), (host.0 as usize, host.1)];
        Sleep(both.map(|(address, value)| Futex {
            value: value.into(),
            address,
            flags: SHARED_32_BITS,
        }))
    }

    /// With a timeout, any signal handler ends the sleep. With none, one that has `SA_RESTART` does not,
    /// on Linux 5.16 and later. Either may time out early.
    ///
    /// If it `is_cancellable`, no caller may own anything, since a cancelled thread unwinds from here.
    pub fn run(self, timeout: Option<Duration>, is_cancellable: bool) -> Slept {
        let (futexes, [semaphore, host]) = (&self.0, self.0);
        let mut result = -libc::ENOSYS;
        if timeout.is_none() {
            let end = timespec(monotonic_time() + LONG_SLEEP);
            let (list, end) = (futexes.as_ptr() as usize, &raw const end as usize);
            let arguments = [list, futexes.len(), 0, end, libc::CLOCK_MONOTONIC as usize];
            result = block(libc::SYS_futex_waitv, arguments, is_cancellable);
        }
        // An older kernel, or a sandbox, has no `futex_waitv`.
        if result < 0 && ![libc::EINTR, libc::EAGAIN, libc::ETIMEDOUT].contains(&-result) {
            let left = timespec(timeout.map_or(SHORT_SLEEP, |left| left.min(SHORT_SLEEP)));
            let (wait, value) = (libc::FUTEX_WAIT as usize, semaphore.value as usize);
            let arguments = [semaphore.address, wait, value, &raw const left as usize, 0];
            result = block(libc::SYS_futex, arguments, is_cancellable);
            if result == -libc::EINTR && timeout.is_none() {
                return Slept::AnySignal;
            }
        }
        if result == 1 {
            // When the host dies, the kernel wakes only one sleeper.
            block(
                libc::SYS_futex,
                [host.address, libc::FUTEX_WAKE as usize, ALL as usize, 0, 0],
                false,
            );
        }
        match -result {
            libc::EINTR => Slept::Signal,
            libc::ETIMEDOUT => Slept::TimedOut,
            _ => Slept::Woken,
        }
    }
}

fn monotonic_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().unwrap_or_default()
}

fn timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }
}

/// Returns the system call's result, or the negative `errno`. It is a cancellation point in the way that
/// glibc's are. It owns nothing and is never inlined, so a thread can unwind from any of its instructions.
#[inline(never)]
fn block(number: c_long, [a, b, c, d, e]: [usize; 5], is_cancellable: bool) -> c_int {
    let mut before = 0;
    if is_cancellable {
        // SAFETY: it writes one number.
        unsafe { pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &mut before) };
    }
    // SAFETY: the futex calls only read memory, and the kernel checks each address.
    let result = unsafe { syscall(number, a, b, c, d, e) } as c_int;
    if is_cancellable {
        // SAFETY: it takes a type that it has given, and writes one number. It leaves `errno` alone.
        unsafe { pthread_setcanceltype(before, &mut before) };
    }
    if result < 0 {
        -errno()
    } else {
        result
    }
}

#[inline(never)]
fn errno() -> c_int {
    io::Error::last_os_error().raw_os_error().unwrap_or(0)
}
