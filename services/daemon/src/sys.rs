//! Signals, limits, inherited descriptors and the names of users.

#![allow(unsafe_code)]

use std::ffi::{c_char, CString};
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{io, ptr};

use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};

/// SIGTERM, SIGINT and SIGHUP, blocked in every thread so that one can wait for them.
pub struct Signals(libc::sigset_t);

pub enum Signal {
    Stop,
    Hangup,
}

impl Signals {
    /// Blocks the signals. Call this before any thread starts.
    pub fn block() -> Self {
        // SAFETY: it holds only numbers, and all zeros is the empty set.
        let mut signals: libc::sigset_t = unsafe { std::mem::zeroed() };
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            // SAFETY: it changes one set.
            unsafe { libc::sigaddset(&mut signals, signal) };
        }
        // SAFETY: it reads one set.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &signals, ptr::null_mut()) };
        Signals(signals)
    }

    /// Returns the signal that arrives within `timeout`.
    pub fn next(&self, timeout: Duration) -> Option<Signal> {
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs() as _,
            tv_nsec: timeout.subsec_nanos().into(),
        };
        // SAFETY: it reads one set and one time.
        match unsafe { libc::sigtimedwait(&self.0, ptr::null_mut(), &timeout) } {
            libc::SIGHUP => Some(Signal::Hangup),
            signal => (signal > 0).then_some(Signal::Stop),
        }
    }
}

/// Raises the limit on descriptors to its hard limit, if it can, and returns it. It also ignores SIGXFSZ,
/// so that a write past `ulimit -f` fails instead of killing the process.
pub fn raise_file_limit() -> usize {
    // SAFETY: it installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// Returns the descriptors that a service manager has passed. A second call returns none.
pub fn take_passed_files() -> io::Result<Vec<OwnedFd>> {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    if IS_TAKEN.swap(true, Relaxed) {
        return Ok(Vec::new());
    }
    // SAFETY: `listen_fds` has checked that each is open and meant for this process, and only this
    // call takes them.
    Ok(sd_notify::listen_fds()?.map(|file| unsafe { OwnedFd::from_raw_fd(file) }).collect())
}

pub fn user_id(text: &str) -> Result<u32, String> {
    id(text, libc::getpwnam, |user| user.pw_uid).ok_or_else(|| "there is no such user".into())
}

pub fn group_id(text: &str) -> Result<u32, String> {
    id(text, libc::getgrnam, |group| group.gr_gid).ok_or_else(|| "there is no such group".into())
}

fn id<T>(
    text: &str,
    find: unsafe extern "C" fn(*const c_char) -> *mut T,
    id: fn(&T) -> u32,
) -> Option<u32> {
    text.parse().ok().or_else(|| {
        let name = CString::new(text).ok()?;
        // SAFETY: the name is a C string, and no other thread runs yet.
        let entry = unsafe { find(name.as_ptr()) };
        // SAFETY: the entry is null, or valid until the next search.
        unsafe { entry.as_ref() }.map(id)
    })
}
