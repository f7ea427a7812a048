//! Waiting for a reply as a blocking system call does: until a signal handler has run.
//!
//! A handler that runs while the thread is awake goes unnoticed. So this hardly spins, and avoids
//! every wake-up that it can.

#![allow(unsafe_code)]

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fastsgx_common::internal::{FutexWord, WakeHandle, WorkerIndex};

use crate::{sys, Call, Worker};

/// How long `spin` lasts, in microseconds.
const SPIN: u32 = 4;

/// The longest sleeps, in case a waker or the host has died unnoticed. The values are odd, so that they
/// do not expire together with a program's own timers.
const SHORT_SLEEP: Duration = Duration::from_micros(731_117);
const LONG_SLEEP: Duration = Duration::from_micros(7_311_173);

/// After this long a wait wakes its callee again. A timer that is due before the kernel's next tick would
/// cost more.
const WAKE_AGAIN: Duration = Duration::from_millis(10);

/// How an [`Interruptible`] wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Waited {
    /// The call [is ready](Call::is_ready).
    Ready,
    /// The timeout passed.
    TimedOut,
    /// A signal handler has run on this thread.
    Signal,
    /// Another thread has called [`interrupt`](Interruptible::interrupt).
    Interrupted,
}

/// Lets one worker wait for a call in a way that a signal or another thread can end. It is for
/// libraries that stand in for a blocking system call; [`Worker::collect`] is faster.
#[derive(Debug)]
pub struct Interruptible {
    waker: WakeHandle,
    is_interrupted: AtomicBool,
    callee: Option<WorkerIndex>,
}

impl Interruptible {
    /// Creates one for `worker`.
    pub fn new(worker: &Worker) -> Self {
        let (waker, is_interrupted) = (worker.wake_handle(), AtomicBool::new(false));
        Interruptible { waker, is_interrupted, callee: None }
    }

    /// Names the one worker that answers the calls, by its [index](crate::WorkerHandle::index).
    ///
    /// A process that is stopped just as it wakes that worker leaves it asleep for up to a second. A wait
    /// that has lasted 10 ms now wakes it again.
    #[must_use]
    pub fn calling(self, callee: u32) -> Self {
        Interruptible { callee: Some(WorkerIndex(callee)), ..self }
    }

    /// Spins for a few microseconds, in which a callee that is awake can answer, and returns whether
    /// the reply has come.
    #[inline]
    pub fn spin(&self, worker: &mut Worker, call: &Call) -> bool {
        (0..SPIN).any(|_| worker.await_briefly(call))
    }

    /// Sleeps until `call` is ready. However it ends, the call goes on.
    ///
    /// With a timeout, any signal handler ends the wait. With none, one that has `SA_RESTART` does
    /// not, on Linux 5.16 and later. One that runs before the thread is asleep does not either.
    ///
    /// # Panics
    ///
    /// If `worker` is not the one that this was made for.
    pub fn wait(&self, worker: &mut Worker, call: &Call, timeout: Option<Duration>) -> Waited {
        assert!(
            self.waker.is_of(worker),
            "an Interruptible serves the worker that it was made for"
        );
        if self.waker.is_forked() {
            return Waited::Ready;
        }
        worker.wake_only_for(Some(call));
        let waited = self.sleep(worker, call, timeout);
        if !self.waker.is_forked() {
            worker.wake_only_for(None);
        }
        waited
    }

    fn sleep(&self, worker: &Worker, call: &Call, timeout: Option<Duration>) -> Waited {
        let (start, mut callee) = (Instant::now(), self.callee);
        // A signal handler may have forked.
        while !self.waker.is_forked() {
            let futex_word = self.waker.arm();
            let host = self.waker.host_word();
            if host.is_none() {
                wake_all(futex_word.host_address());
            }
            if worker.watch_call(call) {
                break;
            } else if self.is_interrupted.swap(false, SeqCst) {
                return Waited::Interrupted;
            }
            if let (Some(index), true) = (callee, start.elapsed() >= WAKE_AGAIN) {
                self.waker.wake_again(index);
                callee = None;
            }
            let longest = |usual| callee.map_or(usual, |_| WAKE_AGAIN);
            let slept = match (timeout.map(|timeout| timeout.saturating_sub(start.elapsed())), host)
            {
                (Some(Duration::ZERO), _) => return Waited::TimedOut,
                _ if !futex_word.park() => {
                    // The reply may be half written, by a thread that needs this core.
                    std::thread::yield_now();
                    continue;
                }
                (None, Some(host)) => sleep_on_both(futex_word, host, longest(LONG_SLEEP)),
                (left, _) => {
                    let left = left.unwrap_or(Duration::MAX).min(longest(SHORT_SLEEP));
                    sys::futex_wait(futex_word, Some(left))
                }
            };
            if slept.is_err_and(|error| error.kind() == ErrorKind::Interrupted) {
                return Waited::Signal;
            }
        }
        Waited::Ready
    }

    /// Ends the wait that is under way, or else the next one that comes to sleep.
    pub fn interrupt(&self) {
        if !self.waker.is_forked() {
            // SeqCst: the flag is set before the wake-up, and the sleeper reads it after arming its
            // futex word, so one of the two sees the other.
            self.is_interrupted.store(true, SeqCst);
            self.waker.wake();
        }
    }
}

/// The kernel's `futex_waitv`.
#[repr(C)]
struct Futex {
    value: u64,
    address: u64,
    flags: u64,
}

/// Sleeps until the worker is woken or the host dies. Unlike a plain futex with a timeout, the kernel
/// resumes this sleep after a handler that has `SA_RESTART`.
fn sleep_on_both(futex_word: FutexWord<'_>, host: u32, longest: Duration) -> io::Result<()> {
    const SHARED_32_BITS: u64 = 2;
    let futexes = [(FutexWord::PARKED, futex_word.address()), (host, futex_word.host_address())]
        .map(|(value, address)| Futex {
            value: value.into(),
            address: address as u64,
            flags: SHARED_32_BITS,
        });
    let end = sys::timespec(sys::clock(rustix::time::ClockId::Monotonic) + longest);
    // SAFETY: the kernel only reads the list, the two words and the time, which outlive the call.
    let woken = unsafe {
        libc::syscall(
            libc::SYS_futex_waitv,
            futexes.as_ptr(),
            futexes.len(),
            0,
            &end,
            libc::CLOCK_MONOTONIC,
        )
    };
    let error = io::Error::last_os_error();
    match error.raw_os_error() {
        _ if woken >= 0 => Ok(()),
        Some(libc::EINTR | libc::EAGAIN | libc::ETIMEDOUT) => Err(error),
        // An older kernel, or a sandbox.
        _ => sys::futex_wait(futex_word, Some(longest.min(SHORT_SLEEP))),
    }
}

/// When the host dies the kernel wakes only one sleeper, which calls this to wake the others.
fn wake_all(word: *mut u64) {
    // SAFETY: the kernel uses the address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, i32::MAX) };
}
