//! The handle of a worker thread.

use std::fmt;
use std::sync::Arc;

use fastsgx_common::internal::Control;

use crate::registry::{Registration, Registry};
use crate::worker_exit::WorkerExit;
use crate::{Eid, HostError, WorkerId};

/// Stops or joins a worker that the runtime runs. Dropping it leaves the worker running.
pub struct WorkerHandle(pub(crate) Registration);

impl WorkerHandle {
    /// Runs a worker on a new thread, and returns once it has entered its domain or has ended.
    pub(crate) fn spawn(
        registry: &Arc<Registry>,
        eid: Eid,
        run: impl FnOnce(&Registration) -> WorkerExit + Send + 'static,
    ) -> Result<Self, HostError> {
        let handle = WorkerHandle(registry.spawn(eid, run)?);
        if handle.0.exit.get().is_some_and(WorkerExit::is_at_entry) {
            return Err(handle.join().expect_err("a refusal is an error"));
        }
        Ok(handle)
    }

    /// Returns the id by which errors name this worker.
    pub fn id(&self) -> WorkerId {
        self.0.id
    }

    /// Returns the worker's index in the region, for [`Interruptible::calling`](crate::Interruptible::calling).
    pub fn index(&self) -> u32 {
        self.0.index.0
    }

    /// Makes the worker's receives fail with [`Stopped`](crate::Error::Stopped), and also its sends
    /// that would block. Messages that it has not received stay for the domain's other workers.
    pub fn stop(&self) {
        self.0.with_index(Control::stop);
    }

    /// Blocks until the worker has ended. Returning `Ok` or [`Stopped`](crate::Error::Stopped) is a
    /// clean exit.
    ///
    /// # Errors
    ///
    /// [`HostError::Returned`] with any other error that it returned; [`HostError::Panicked`];
    /// and [`HostError::Sgx`] if its enclave was lost or has crashed.
    pub fn join(self) -> Result<(), HostError> {
        self.0.registry.join(self.0.id)?;
        let exit = self.0.exit.get().expect("a worker records its exit before it frees its index");
        exit.clone().into_result(self.0.id)
    }

    /// Whether the worker has ended, so that [`join`](Self::join) would not wait for it.
    pub fn is_finished(&self) -> bool {
        self.0.exit.get().is_some()
    }

    /// Whether the worker is asleep, waiting for new work.
    pub(crate) fn is_idle(&self) -> bool {
        self.0.with_index(|region, index| region.is_idle(self.0.id.eid, index)) == Some(true)
    }

    pub(crate) fn join_pool(&self) {
        self.0.with_index(Control::join_pool);
    }

    pub(crate) fn retire(&self) {
        self.0.with_index(Control::retire);
    }
}

impl fmt::Debug for WorkerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerHandle").field("id", &self.0.id).finish_non_exhaustive()
    }
}
