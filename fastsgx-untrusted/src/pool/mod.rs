//! Workers whose number follows the load.

mod governor;
mod supervisor;

use std::fmt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::Thread;

use crate::roster::Roster;
use crate::{Eid, Error, HostError, WorkerHandle};
pub(crate) use supervisor::{Supervisor, Terms};

#[derive(Default)]
struct State {
    /// The workers that have not been joined, oldest first.
    members: Vec<Member>,
    /// How the first worker that failed ended.
    failure: Option<HostError>,
    is_over: bool,
    supervisor: Option<Thread>,
}

struct Member {
    handle: WorkerHandle,
    is_retiring: bool,
}

struct Shared {
    roster: Arc<Roster>,
    eid: Eid,
    state: Mutex<State>,
    ended: Condvar,
}

impl Shared {
    fn lock(&self) -> Result<MutexGuard<'_, State>, Error> {
        self.roster.region.check_process()?;
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// No worker starts or retires from now on.
    fn end(&self, state: &mut State) {
        state.is_over = true;
        state.supervisor.iter().for_each(Thread::unpark);
        self.ended.notify_all();
    }
}

/// Workers of one domain whose number follows the load. Dropping it leaves them running.
///
/// The pool grows within milliseconds when work waits, as far as its maximum and the enclave's
/// free TCSs allow, and replaces workers that end. It shrinks after
/// [`Config::pool_linger`](crate::Config::pool_linger).
///
/// A worker leaves only from a `recv_request` or a `recv(None, None)` that finds nothing, and only
/// if it has no call or request open. That receive gives [`Error::Stopped`]. So no work is lost,
/// but keep any state that must last in [`Worker::shared`](crate::Worker::shared).
pub struct WorkerPool(Arc<Shared>);

impl WorkerPool {
    /// The workers that it has now.
    pub fn size(&self) -> usize {
        let running = |state: MutexGuard<'_, State>| {
            state.members.iter().filter(|member| !member.handle.is_finished()).count()
        };
        self.0.lock().map_or(0, running)
    }

    /// Starts no more workers, and [stops](WorkerHandle::stop) those that it has.
    pub fn stop(&self) {
        let Ok(mut state) = self.0.lock() else { return };
        self.0.end(&mut state);
        state.members.iter().for_each(|member| member.handle.stop());
    }

    /// Waits until the pool has ended, by [`stop`](Self::stop), by shutdown or because its enclave
    /// has failed, and joins its workers.
    ///
    /// # Errors
    ///
    /// What [`WorkerHandle::join`] gave for the first worker that did not end cleanly, at any time
    /// in the pool's life.
    pub fn join(self) -> Result<(), HostError> {
        let state = self.0.ended.wait_while(self.0.lock()?, |state| !state.is_over);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        let (members, failure) = (std::mem::take(&mut state.members), state.failure.take());
        drop(state);
        let outcomes = Vec::from_iter(members.into_iter().map(|member| member.handle.join()));
        failure.map_or_else(|| outcomes.into_iter().collect(), Err)
    }
}

impl fmt::Debug for WorkerPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerPool").field("eid", &self.0.eid).finish_non_exhaustive()
    }
}
