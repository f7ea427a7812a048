//! One call in flight.
//!
//! ```text
//! posted --worker--> accepted --worker--> done
//!    `-----caller--> withdrawn
//! ```
//!
//! Both ways out of *posted* are a compare-and-swap, so a call runs on a worker or falls back, and
//! never both. A worker reads the call only after it has accepted it.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::Status;

const WITHDRAWN: u64 = 0;
const POSTED: u64 = 1;
const ACCEPTED: u64 = 2;
const DONE: u64 = 3;

/// An ECALL or an OCALL, as the stubs of `sgx_edger8r` make it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The function's index in the EDL's table.
    pub index: u64,
    /// The address of its arguments, which the called stub checks.
    pub arguments: usize,
}

/// The shared record of one caller's current call. It is the only cache line that a call moves.
#[derive(Debug)]
#[repr(C, align(128))]
pub struct Task {
    state: AtomicU64,
    index: AtomicU64,
    arguments: AtomicU64,
    status: AtomicU64,
}

impl Task {
    #[inline]
    pub(crate) fn post(&self, call: Call) {
        self.index.store(call.index, Relaxed);
        self.arguments.store(call.arguments as u64, Relaxed);
        // Release: pairs with `leave_posted`.
        self.state.store(POSTED, Release);
    }

    #[inline]
    pub(crate) fn is_posted(&self) -> bool {
        self.state.load(Relaxed) == POSTED
    }

    /// Withdraws the call. Returns `true` if it is then sure never to run.
    pub(crate) fn withdraw(&self) -> bool {
        self.leave_posted(WITHDRAWN)
    }

    /// Accepts the call and returns a private copy of it, if one is posted.
    #[inline]
    pub(crate) fn accept(&self) -> Option<Call> {
        (self.is_posted() && self.leave_posted(ACCEPTED)).then(|| Call {
            index: self.index.load(Relaxed),
            arguments: self.arguments.load(Relaxed) as usize,
        })
    }

    #[inline]
    fn leave_posted(&self, state: u64) -> bool {
        // Acquire: pairs with `post`.
        self.state.compare_exchange(POSTED, state, Acquire, Relaxed).is_ok()
    }

    #[inline]
    pub(crate) fn finish(&self, status: Status) {
        self.status.store(status.0.into(), Relaxed);
        // Release: pairs with `status`.
        self.state.store(DONE, Release);
    }

    /// Returns the call's status, once it is done.
    #[inline]
    pub(crate) fn status(&self) -> Option<Status> {
        // Acquire: pairs with `finish`.
        (self.state.load(Acquire) == DONE).then(|| Status(self.status.load(Relaxed) as u32))
    }
}
