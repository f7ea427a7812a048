//! The waits that block: their deadlines, signals and cancellation.

use std::ffi::c_int;
use std::time::Duration;

use fastsgx_semaphore::internal::{Attempt, Sleep, Slept, GRACE};
use fastsgx_semaphore::{Handle, HostError, SocketFault};

use crate::failure::{errno, report, Failure};
use crate::link;

extern "C-unwind" {
    fn pthread_testcancel();
}

#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    pub(crate) clock: libc::clockid_t,
    pub(crate) end: libc::timespec,
}

impl Deadline {
    fn is_valid(&self) -> bool {
        matches!(self.clock, libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC)
            && (0..1_000_000_000).contains(&self.end.tv_nsec)
    }

    fn left(&self) -> Duration {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes one time.
        unsafe { libc::clock_gettime(self.clock, &mut now) };
        let since_zero = |time: libc::timespec| {
            u64::try_from(time.tv_sec)
                .map_or(Duration::ZERO, |seconds| Duration::new(seconds, time.tv_nsec as u32))
        };
        since_zero(self.end).saturating_sub(since_zero(now))
    }
}

/// A cancelled thread unwinds from here, where it holds nothing.
#[inline]
pub(crate) fn wait(function: &str, handle: Handle, deadline: Option<Deadline>) -> c_int {
    // SAFETY: it takes no arguments, and no frame up to the caller's has anything to drop.
    unsafe { pthread_testcancel() };
    let mut slept = None;
    loop {
        let sleep = match report(function, || attempt(handle, deadline, slept)) {
            Some(Some(sleep)) => sleep,
            Some(None) => return 0,
            None => return -1,
        };
        let before = errno().get();
        slept = Some(sleep.run(deadline.map(|deadline| deadline.left()), true));
        errno().set(before);
    }
}

/// Returns `None` once it has taken a token.
#[inline]
fn attempt(
    handle: Handle,
    deadline: Option<Deadline>,
    slept: Option<Slept>,
) -> Result<Option<Sleep>, Failure> {
    if deadline.is_some_and(|deadline| !deadline.is_valid()) {
        return Err(Failure::Errno(libc::EINVAL));
    } else if slept == Some(Slept::Signal) {
        return Err(Failure::Errno(libc::EINTR));
    }
    let left = || deadline.map(|deadline| deadline.left());
    let timeout = left().map_or(Duration::MAX, |left| left.max(GRACE));
    let attempt = link::ask_within(timeout, |client| client.attempt(handle, left(), slept));
    match (attempt, left() == Some(Duration::ZERO)) {
        (Ok(Attempt::Taken), _) => Ok(None),
        (Ok(Attempt::Signal), _) => Err(Failure::Errno(libc::EINTR)),
        (Ok(Attempt::Empty(sleep)), false) => Ok(Some(sleep)),
        // The deadline's clock has been set back.
        (Ok(Attempt::TimedOut), false) => self::attempt(handle, deadline, slept),
        (Ok(_), true) => Err(Failure::Errno(libc::ETIMEDOUT)),
        (Err(Failure::Attach(error)), true) if is_silence(&error) => {
            Err(Failure::Errno(libc::ETIMEDOUT))
        }
        (Err(failure), _) => Err(failure),
    }
}

fn is_silence(error: &HostError) -> bool {
    matches!(error, HostError::Socket { fault: SocketFault::NoAnswer, .. })
}
