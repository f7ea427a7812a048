//! Clocks. The host tells the time, and each reading leaves the enclave.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastsgx_trusted::internal::{Edge, Ocall};
use libc::{c_int, clockid_t, time_t, timespec, timeval};

use crate::host::Host;
use crate::symbols::fail;

#[derive(Clone, Copy)]
pub(crate) enum Clock {
    Monotonic,
    Wall,
}

impl Clock {
    pub(crate) fn with_id(id: clockid_t) -> Option<Self> {
        use libc::*;
        match id {
            CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME => {
                Some(Clock::Monotonic)
            }
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE => Some(Clock::Wall),
            _ => None,
        }
    }

    /// Returns the time. The monotonic clock never returns less than it has to any thread before.
    pub(crate) fn now(self) -> Duration {
        static LATEST: AtomicU64 = AtomicU64::new(0);
        Duration::from_nanos(match self {
            Clock::Monotonic => {
                let told = Host::exit(Ocall::Now);
                LATEST.fetch_max(told, Relaxed).max(told)
            }
            Clock::Wall => Host::exit(Ocall::WallTime),
        })
    }

    /// Returns the moment that `time` names, or `None` if it is not valid.
    pub(crate) fn deadline(self, time: &timespec, is_absolute: bool) -> Option<Deadline> {
        let nanos = u32::try_from(time.tv_nsec).ok().filter(|&nanos| nanos < 1_000_000_000)?;
        let time = Duration::new(time.tv_sec.try_into().ok()?, nanos);
        Some(Deadline(self, if is_absolute { time } else { self.now().saturating_add(time) }))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Deadline(Clock, Duration);

impl Deadline {
    pub(crate) fn time_left(self) -> Duration {
        self.1.saturating_sub(self.0.now())
    }
}

pub(crate) extern "C" fn clock_gettime(id: clockid_t, time: *mut timespec) -> isize {
    let Some(now) = Clock::with_id(id).map(Clock::now) else { return fail(libc::EINVAL) };
    let now = timespec { tv_sec: now.as_secs() as time_t, tv_nsec: now.subsec_nanos().into() };
    // SAFETY: the caller passes room for the result.
    unsafe { time.write(now) };
    0
}
export!(clock_gettime: clock_gettime);

extern "C" fn gettimeofday(time: *mut timeval) -> c_int {
    let now = Clock::Wall.now();
    let now = timeval { tv_sec: now.as_secs() as time_t, tv_usec: now.subsec_micros().into() };
    // SAFETY: the caller passes room for the result.
    unsafe { time.write(now) };
    0
}
export!(gettimeofday: gettimeofday);

extern "C" fn time(copy: Option<&mut time_t>) -> time_t {
    let now = Clock::Wall.now().as_secs() as time_t;
    copy.into_iter().for_each(|copy| *copy = now);
    now
}
export!(time: time);
