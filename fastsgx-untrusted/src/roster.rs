//! Who sits where: the host's record of seats, threads and each enclave's health.
//!
//! A forked child may inherit the lock in any state, so every way in checks the process first.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastsgx_common::internal::{Health, Region, Seat};

use crate::{Eid, Error, HostError, WorkerHandle, WorkerId};

/// How a worker's thread ended.
#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Returned(Result<(), Error>),
    Panicked(Option<String>),
    /// The enclave did not let it in.
    Refused(String),
}

/// Runs a routine of this process, and survives its panic.
pub(crate) fn catch(routine: impl FnOnce() -> Result<(), Error>) -> Ending {
    catch_unwind(AssertUnwindSafe(routine)).map_or_else(
        |panic| {
            let text = panic.downcast_ref::<&str>().map(ToString::to_string);
            Ending::Panicked(text.or_else(|| panic.downcast_ref::<String>().cloned()))
        },
        Ending::Returned,
    )
}

#[derive(Default)]
struct State {
    seated: BTreeMap<WorkerId, Seat>,
    /// Seats that were used before. The lowest goes first, which keeps the region's scans short.
    vacant: BTreeSet<Seat>,
    /// The runtime's threads that nobody has joined yet.
    threads: BTreeMap<WorkerId, JoinHandle<()>>,
    failed: BTreeSet<Eid>,
    next_number: u64,
}

impl State {
    fn seats_of(&self, eid: Eid) -> impl Iterator<Item = Seat> + '_ {
        self.seated.iter().filter(move |(id, _)| id.eid == eid).map(|(_, &seat)| seat)
    }

    fn vacate(&mut self, id: WorkerId) {
        self.vacant.extend(self.seated.remove(&id));
    }

    /// The threads that have not ended, other than the caller's.
    fn running(&self) -> impl Iterator<Item = WorkerId> + '_ {
        let caller = thread::current().id();
        let runs = move |(id, thread): &(&WorkerId, &JoinHandle<()>)| {
            self.seated.contains_key(id) && thread.thread().id() != caller
        };
        self.threads.iter().filter(runs).map(|(&id, _)| id)
    }

    /// Hands over the threads whose workers have ended, to be joined outside the lock.
    fn take_ended(
        &mut self,
        select: impl Fn(WorkerId, &JoinHandle<()>) -> bool,
    ) -> Vec<JoinHandle<()>> {
        let caller = thread::current().id();
        let has_ended = |(id, thread): &(&WorkerId, &JoinHandle<()>)| {
            !self.seated.contains_key(id) && thread.thread().id() != caller && select(**id, thread)
        };
        let ended: Vec<_> = self.threads.iter().filter(has_ended).map(|(&id, _)| id).collect();
        ended.iter().filter_map(|id| self.threads.remove(id)).collect()
    }
}

fn join_all(threads: Vec<JoinHandle<()>>) {
    for thread in threads {
        // The worker's own panic was caught, and is in its `Ending`.
        let _ = thread.join();
    }
}

pub(crate) struct Roster {
    pub(crate) region: Arc<Region>,
    state: Mutex<State>,
    /// Signalled whenever a thread gives up its seat.
    vacated: Condvar,
}

/// The seat of a worker whose thread is the user's. Dropping it frees the seat.
pub(crate) struct Lease {
    roster: Arc<Roster>,
    id: WorkerId,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Ok(mut state) = self.roster.lock() {
            state.vacate(self.id);
        }
    }
}

impl Roster {
    pub(crate) fn new(region: Arc<Region>) -> Arc<Self> {
        Arc::new(Roster { region, state: Mutex::default(), vacated: Condvar::new() })
    }

    fn lock(&self) -> Result<MutexGuard<'_, State>, Error> {
        self.region.check_process()?;
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn seat(&self, state: &mut State, eid: Eid) -> Result<(WorkerId, Seat), HostError> {
        let limit = self.region.layout().limits().max_workers;
        if state.seated.len() == limit {
            return Err(HostError::TooManyWorkers { limit });
        }
        let seat = state.vacant.pop_first().unwrap_or(Seat(state.seated.len() as u32));
        let id = WorkerId { number: state.next_number, eid };
        state.next_number += 1;
        state.seated.insert(id, seat);
        self.region.prepare_seat(seat);
        Ok((id, seat))
    }

    /// A seat for a host worker that the user runs.
    pub(crate) fn lease(self: &Arc<Self>) -> Result<(Seat, Lease), HostError> {
        let (id, seat) = self.seat(&mut *self.lock()?, Eid::HOST)?;
        Ok((seat, Lease { roster: Arc::clone(self), id }))
    }

    /// Runs a worker on a new thread, and returns once it has entered its domain or has ended.
    pub(crate) fn spawn(
        self: &Arc<Self>,
        eid: Eid,
        run: impl FnOnce(Seat) -> Ending + Send + 'static,
    ) -> Result<WorkerHandle, HostError> {
        let unclaimed = self.lock()?.take_ended(|_, thread| thread.is_finished());
        join_all(unclaimed);

        let mut state = self.lock()?;
        if state.failed.contains(&eid) {
            return Err(Error::PeerGone(eid).into());
        }
        let (id, seat) = self.seat(&mut state, eid)?;
        let handle =
            WorkerHandle { id, roster: Arc::clone(self), ending: Arc::new(OnceLock::new()) };
        let (roster, ending) = (Arc::clone(self), Arc::clone(&handle.ending));
        let body = move || {
            let ended = run(seat);
            roster.finish(id, ending.get_or_init(|| ended));
        };
        match thread::Builder::new().name(format!("fastsgx-{}-{}", eid.0, id.number)).spawn(body) {
            Ok(thread) => state.threads.insert(id, thread),
            Err(source) => {
                state.vacate(id);
                return Err(HostError::Os {
                    action: "start a worker's thread (raise `ulimit -u` or `ulimit -v`)",
                    source,
                });
            }
        };
        self.region.set_health(eid, Health::Running)?;

        // An enclave tells of its new worker through the region, which cannot signal a condvar.
        while state.seated.contains_key(&id) && !self.region.has_entered(seat) {
            let poll = Duration::from_micros(20);
            state =
                self.vacated.wait_timeout(state, poll).unwrap_or_else(PoisonError::into_inner).0;
        }
        drop(state);
        match handle.ending.get() {
            Some(Ending::Refused(_)) => Err(handle.join().expect_err("a refusal is an error")),
            _ => Ok(handle),
        }
    }

    /// Frees a thread's seat, and tells the other domains what its end means for its enclave.
    fn finish(&self, id: WorkerId, ending: &Ending) {
        let Ok(mut state) = self.lock() else { return };
        state.vacate(id);
        let health = match ending {
            _ if id.eid == Eid::HOST || state.failed.contains(&id.eid) => None,
            Ending::Returned(Ok(()) | Err(Error::Stopped)) => None,
            Ending::Returned(Err(_)) | Ending::Refused(_) => {
                state.seats_of(id.eid).next().is_none().then_some(Health::Deserted)
            }
            Ending::Panicked(_) => {
                state.failed.insert(id.eid);
                state.seats_of(id.eid).for_each(|seat| self.region.stop(seat));
                Some(Health::Failed)
            }
        };
        if let Some(health) = health {
            self.region.set_health(id.eid, health).expect("a worker's enclave exists");
        }
        self.vacated.notify_all();
    }

    pub(crate) fn stop(&self, id: WorkerId) {
        let Ok(state) = self.lock() else { return };
        if let Some(&seat) = state.seated.get(&id) {
            self.region.stop(seat);
        }
    }

    pub(crate) fn join(&self, id: WorkerId) -> Result<(), Error> {
        let state = self.vacated.wait_while(self.lock()?, |state| state.seated.contains_key(&id));
        let thread =
            state.unwrap_or_else(PoisonError::into_inner).take_ended(|ended, _| ended == id);
        join_all(thread);
        Ok(())
    }

    /// Marks every queue, joins each thread that ends within `timeout`, and stops and names the
    /// others.
    pub(crate) fn shut_down(&self, timeout: Duration) -> Result<Vec<WorkerId>, Error> {
        let state = self.lock()?;
        self.region.shut_down();
        let state = self
            .vacated
            .wait_timeout_while(state, timeout, |state| state.running().next().is_some());
        let mut state = state.unwrap_or_else(PoisonError::into_inner).0;
        let stuck: Vec<_> = state.running().collect();
        stuck.iter().for_each(|id| self.region.stop(state.seated[id]));
        let ended = state.take_ended(|_, _| true);
        drop(state);
        join_all(ended);
        Ok(stuck)
    }
}

impl Drop for Roster {
    fn drop(&mut self) {
        if self.region.check_process().is_err() {
            // The threads are the parent's, and one of them may have been changing the state.
            std::mem::forget(std::mem::take(&mut self.state));
        }
    }
}
