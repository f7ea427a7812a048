//! The results that C sees.

use core::ffi::{c_int, CStr};

use fastsgx_common::Error;

/// An error of `fastsgx.h`, which says what each one means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Code {
    InvalidArgument = -1,
    NotInitialized = -2,
    AlreadyInitialized = -3,
    NotAWorker = -4,
    HostOnly = -5,
    NoSuchEnclave = -6,
    Stopped = -7,
    PeerGone = -8,
    TooLarge = -9,
    Backlog = -10,
    Corrupt = -11,
    Forked = -12,
    OutOfMemory = -13,
    Load = -14,
    CannotStart = -15,
    WorkerFailed = -16,
    Stuck = -17,
    Other = -18,
}

impl Code {
    /// Returns the text of any result.
    pub fn text(result: c_int) -> &'static CStr {
        match result {
            0 => c"success",
            -1 => c"a pointer is null, or a number is out of range",
            -2 => c"the runtime is not initialized; call fastsgx_initialize first",
            -3 => c"the runtime was initialized before, and a process can do that only once",
            -4 => c"this thread is not a worker; a host thread calls fastsgx_register_thread first",
            -5 => c"only the host may make this call",
            -6 => c"no enclave has this eid; eids count from 1, in the order of their paths",
            -7 => c"the runtime is shutting down, or has shut down",
            -8 => c"the other enclave has failed, or its last worker has returned an error",
            -9 => c"the bytes exceed FASTSGX_MAX_BYTES, or the receiver's capacity",
            -10 => c"messages that no receive matches fill the queue; receive with a wider filter",
            -11 => c"the shared memory is corrupt",
            -12 => c"the runtime belongs to the parent process; initialize after fork instead",
            -13 => c"the heap is used up",
            -14 => c"an enclave could not be loaded",
            -15 => c"a worker could not be created",
            -16 => c"a worker has returned an error, or its enclave has crashed",
            -17 => c"a worker did not return at shutdown; it must return once a call has failed",
            -18 => c"the operating system refused a resource, or something else failed",
            _ => c"not an error of FastSGX",
        }
    }
}

/// Why a send or a receive failed.
#[derive(Clone, Copy, Debug)]
pub enum Failure {
    /// An argument is invalid, in this way.
    Argument(&'static str),
    /// The runtime gave an error.
    Runtime(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::Runtime(error)
    }
}

impl From<Failure> for Code {
    fn from(failure: Failure) -> Self {
        let Failure::Runtime(error) = failure else { return Code::InvalidArgument };
        match error {
            Error::NoSuchEnclave(_) => Code::NoSuchEnclave,
            Error::Stopped => Code::Stopped,
            Error::PeerGone(_) => Code::PeerGone,
            Error::TooLarge { .. } => Code::TooLarge,
            Error::Backlog { .. } => Code::Backlog,
            Error::Corrupt { .. } => Code::Corrupt,
            Error::Forked => Code::Forked,
            Error::OutOfMemory => Code::OutOfMemory,
            _ => Code::Other,
        }
    }
}

/// Translates what a C start routine has returned.
pub fn start_routine_result(result: c_int) -> Result<(), Error> {
    let is_clean = result == 0 || result == Code::Stopped as c_int;
    is_clean.then_some(()).ok_or(Error::App(result as u32))
}
