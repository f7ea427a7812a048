//! The waits: their deadlines, signals and cancellation.
//!
//! A signal handler runs only after a request, when the wait may hold a token. If that handler leaves by
//! `longjmp` or its thread ends, the token goes back.

use std::cell::Cell;
use std::ffi::c_int;
use std::time::Duration;

use fastsgx_semaphore::internal::{Attempt, Slept, GRACE};
use fastsgx_semaphore::{Handle, HostError, SocketFault};

use crate::cleanup::with_cleanup;
use crate::deferral::{forget_arrivals, has_interruption, uninterrupted};
use crate::failure::{report, status, Failure};
use crate::glibc::errno;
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

/// Runs `ask` on how the wait's last sleep has ended. It may take a token. Returns `None` after it has set `errno`.
#[inline]
fn request(
    function: &str,
    handle: Handle,
    mut slept: Option<Slept>,
    ask: impl Fn(Option<Slept>) -> Result<Attempt, Failure> + Copy,
) -> Option<Attempt> {
    let has_token = Cell::new(false);
    let give_back = || match has_token.take() {
        true => link::ask(|client| client.post_eagerly(handle)),
        false => Ok(()),
    };
    loop {
        let take = || {
            let attempt = report(function, || ask(slept));
            has_token.set(matches!(attempt, Some(Attempt::Taken)));
            attempt
        };
        match with_cleanup(|| uninterrupted(take), || _ = status("longjmp", give_back)) {
            // A handler has jumped away and back, so the wait starts afresh.
            Some(Attempt::Taken) if !has_token.get() => slept = None,
            attempt => return attempt,
        }
    }
}

#[inline]
pub(crate) fn try_wait(handle: Handle) -> c_int {
    let ask = |_| match link::ask(|client| client.take(handle, GRACE))? {
        Some(true) => Ok(Attempt::Taken),
        Some(false) => Err(Failure::Errno(libc::EAGAIN)),
        None => Ok(Attempt::Unanswered),
    };
    loop {
        match request("sem_trywait", handle, None, ask) {
            Some(Attempt::Taken) => return 0,
            Some(_) => {}
            None => return -1,
        }
    }
}

/// A cancelled thread unwinds from here, where it holds nothing.
#[inline]
pub(crate) fn wait(function: &str, handle: Handle, deadline: Option<Deadline>) -> c_int {
    forget_arrivals();
    let mut slept = None;
    loop {
        // A waiter that a post has woken goes on, since no other would take that token.
        if slept != Some(Slept::Woken) {
            // SAFETY: it takes no arguments, and no frame up to the caller's has anything to drop.
            unsafe { pthread_testcancel() };
        }
        match request(function, handle, slept, |slept| attempt(handle, deadline, slept)) {
            Some(Attempt::Taken) => return 0,
            Some(_) if has_interruption(deadline.is_none()) => slept = Some(Slept::Signal),
            Some(Attempt::Unanswered) => slept = Some(Slept::Unanswered),
            Some(Attempt::Empty(sleep)) => {
                let before = errno().get();
                slept = Some(sleep.run(deadline.map(|deadline| deadline.left()), true));
                errno().set(before);
            }
            None => return -1,
        }
    }
}

#[inline]
fn attempt(
    handle: Handle,
    deadline: Option<Deadline>,
    slept: Option<Slept>,
) -> Result<Attempt, Failure> {
    if deadline.is_some_and(|deadline| !deadline.is_valid()) {
        return Err(Failure::Errno(libc::EINVAL));
    } else if slept == Some(Slept::Signal) {
        return Err(Failure::Errno(libc::EINTR));
    }
    let left = || deadline.map(|deadline| deadline.left());
    let timeout = left().map_or(Duration::MAX, |left| left.max(GRACE));
    let attempt = link::ask_within(timeout, |client| client.attempt(handle, left(), slept));
    match (attempt, left() == Some(Duration::ZERO)) {
        (Ok(Attempt::Taken), _) => Ok(Attempt::Taken),
        (Ok(_), true) => Err(Failure::Errno(libc::ETIMEDOUT)),
        (Err(Failure::Attach(error)), true) if is_silence(&error) => {
            Err(Failure::Errno(libc::ETIMEDOUT))
        }
        (other, _) => other,
    }
}

fn is_silence(error: &HostError) -> bool {
    matches!(error, HostError::Socket { fault: SocketFault::NoAnswer, .. })
}
