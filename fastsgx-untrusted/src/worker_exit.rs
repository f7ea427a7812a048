//! How a worker ended, and what that means for its enclave and for `join`.

use std::panic::{catch_unwind, AssertUnwindSafe};

use fastsgx_common::internal::{Health, VERSION};
use fastsgx_trusted::internal::Refusal;

use crate::{Error, HostError, WorkerId};

#[derive(Clone, Debug)]
pub(crate) enum WorkerExit {
    Returned(Result<(), Error>),
    Panicked {
        message: Option<String>,
        backtrace: Option<String>,
    },
    /// The enclave refused the worker.
    Refused(Refusal),
    /// The worker's ECALL failed.
    Sgx {
        status: u32,
        reason: String,
        is_fatal: bool,
    },
}

impl WorkerExit {
    /// Runs a routine in this process, and catches its panic.
    pub(crate) fn of(routine: impl FnOnce() -> Result<(), Error>) -> Self {
        catch_unwind(AssertUnwindSafe(routine)).map_or_else(
            |panic| {
                let text = panic.downcast_ref::<&str>().map(ToString::to_string);
                let message = text.or_else(|| panic.downcast_ref::<String>().cloned());
                WorkerExit::Panicked { message, backtrace: None }
            },
            WorkerExit::Returned,
        )
    }

    /// Returns the enclave's health if this was its last worker.
    pub(crate) fn health(&self) -> Health {
        match self {
            WorkerExit::Returned(Ok(()) | Err(Error::Stopped)) => Health::Running,
            WorkerExit::Panicked { .. }
            | WorkerExit::Refused(Refusal::Failed)
            | WorkerExit::Sgx { is_fatal: true, .. } => Health::Failed,
            WorkerExit::Returned(Err(_)) | WorkerExit::Refused(_) | WorkerExit::Sgx { .. } => {
                Health::Errored
            }
        }
    }

    /// Whether the ECALL or the entry checks ended the worker, and not its start routine.
    pub(crate) fn is_at_entry(&self) -> bool {
        matches!(self, WorkerExit::Refused(_) | WorkerExit::Sgx { .. })
    }

    pub(crate) fn into_result(self, worker: WorkerId) -> Result<(), HostError> {
        match self {
            WorkerExit::Returned(Ok(()) | Err(Error::Stopped)) => Ok(()),
            WorkerExit::Returned(Err(error)) => Err(HostError::Returned { worker, error }),
            WorkerExit::Panicked { message, backtrace } => {
                Err(HostError::Panicked { worker, message, backtrace })
            }
            WorkerExit::Refused(refusal) => {
                Err(HostError::Refused { eid: worker.eid, reason: explain(refusal) })
            }
            WorkerExit::Sgx { status, reason, .. } => {
                Err(HostError::Sgx { eid: worker.eid, status, reason })
            }
        }
    }
}

fn explain(refusal: Refusal) -> String {
    match refusal {
        Refusal::Malformed => "the region is null, misaligned, wraps around or has an impossible size".into(),
        Refusal::NotOutside => "the region overlaps the enclave".into(),
        Refusal::Version(theirs) => format!(
            "it has layout version {}, and the host has {}; build both with the same FastSGX release",
            theirs as u32, VERSION as u32
        ),
        Refusal::SecondRegion => "it already serves another runtime; create a new instance of it".into(),
        Refusal::Invalid(error) => error.to_string(),
        Refusal::SmallHeap => "its heap cannot hold one buffer of Config::max_buffer_len; lower that, \
                               or raise HeapMaxSize (with cargo fastsgx, `heap` in [package.metadata.fastsgx])"
            .into(),
        Refusal::Failed => "one of its workers has panicked; restart it, or create a new instance if it was adopted".into(),
    }
}
