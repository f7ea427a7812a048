//! Errors with their details, and each thread's last one.

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use fastsgx_c_common::{Code, Failure};
use fastsgx_untrusted::{Error as RuntimeError, HostError};

const TEXT_LEN: usize = 1024;

thread_local! {
    /// A C string. It has no destructor, so the handlers of `atexit` can still use it.
    static LAST: Cell<[u8; TEXT_LEN]> = const { Cell::new([0; TEXT_LEN]) };
}

pub struct Error {
    pub code: Code,
    pub text: String,
}

impl Error {
    pub fn argument(text: impl Into<String>) -> Self {
        Error { code: Code::InvalidArgument, text: text.into() }
    }
}

impl From<Code> for Error {
    fn from(code: Code) -> Self {
        Error { code, text: Code::text(code as c_int).to_string_lossy().into() }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let code = Code::from(failure);
        match failure {
            Failure::Argument(text) => Error::argument(text),
            // These errors' own texts name a cause that the code does not, and no call of Rust's.
            Failure::Runtime(
                error @ (RuntimeError::NoSuchEnclave(_) | RuntimeError::Corrupt { .. }),
            ) => Error { code, text: error.to_string() },
            Failure::Runtime(error) if code == Code::Other => {
                Error { code, text: error.to_string() }
            }
            Failure::Runtime(_) => code.into(),
        }
    }
}

impl From<HostError> for Error {
    fn from(error: HostError) -> Self {
        let (code, text) = match error {
            HostError::Runtime(error) => return Failure::from(error).into(),
            HostError::Stuck { .. } => return Code::Stuck.into(),
            HostError::Returned { worker, error: RuntimeError::App(result), .. } => {
                let cause = Code::text(result as c_int).to_string_lossy();
                (Code::WorkerFailed, format!("{worker} returned {}: {cause}", result as c_int))
            }
            HostError::TooManyWorkers { limit, .. } => {
                (Code::CannotStart, format!("all {limit} workers are in use; end one"))
            }
            // The advice in these texts is for Rust.
            HostError::Load { ref reason, .. }
                if reason.contains("cargo fastsgx") || reason.contains("--sim") =>
            {
                (Code::Load, format!("{error} (for C, build it with fastsgx.mk and its SGX_MODE)"))
            }
            HostError::Load { .. } => (Code::Load, error.to_string()),
            HostError::Refused { .. } | HostError::Sgx { .. } => {
                (Code::CannotStart, error.to_string())
            }
            _ => (Code::Other, error.to_string()),
        };
        Error { code, text }
    }
}

/// Returns C's result, and keeps an error's text for [`last`].
pub fn report(result: Result<(), Error>) -> c_int {
    let Err(Error { code, text }) = result else { return 0 };
    let (mut bytes, len) = ([0; TEXT_LEN], text.floor_char_boundary(TEXT_LEN - 1));
    bytes[..len].copy_from_slice(&text.as_bytes()[..len]);
    LAST.set(bytes);
    code as c_int
}

pub fn last() -> *const c_char {
    LAST.with(Cell::as_ptr).cast()
}
