//! The thread that starts, retires and joins a pool's workers.

use std::ops::RangeInclusive;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::governor::{Change, Governor, Sample};
use super::{Member, Shared, State, WorkerPool};
use crate::roster::Roster;
use crate::{sys, Eid, Error, HostError, WorkerHandle};

/// After a worker could not start or has ended by itself, none is started for this long.
const RESPITE: Duration = Duration::from_millis(50);

/// What a pool is to do.
pub(crate) struct Terms<F> {
    pub(crate) eid: Eid,
    pub(crate) workers: RangeInclusive<usize>,
    pub(crate) linger: Duration,
    pub(crate) start_worker: F,
}

/// The runtime's hold on a pool.
pub(crate) struct Supervisor {
    shared: Arc<Shared>,
    thread: JoinHandle<()>,
}

impl Supervisor {
    /// Returns once the fewest workers are running.
    pub(crate) fn start(
        roster: &Arc<Roster>,
        terms: Terms<impl Fn() -> Result<WorkerHandle, HostError> + Send + 'static>,
    ) -> Result<(Self, WorkerPool), HostError> {
        let (fewest, most) = (*terms.workers.start(), *terms.workers.end());
        if fewest == 0 {
            return Err(HostError::Limit { name: "a pool's minimum", value: 0, limit: 1 });
        } else if most < fewest {
            return Err(HostError::Limit { name: "a pool's maximum", value: most, limit: fewest });
        }
        let (roster, eid) = (Arc::clone(roster), terms.eid);
        let shared =
            Arc::new(Shared { roster, eid, state: Mutex::default(), ended: Condvar::new() });
        let pool = WorkerPool(Arc::clone(&shared));
        let mut rounds =
            Rounds { shared: Arc::clone(&shared), terms, respite_until: Instant::now() };
        let grown = rounds.grow(&mut *shared.lock()?, fewest);
        match grown
            .and_then(|()| sys::spawn(format!("fastsgx-pool-{}", eid.0), move || rounds.run()))
        {
            Ok(thread) => Ok((Supervisor { shared, thread }, pool)),
            Err(error) => {
                // They may have taken work already, and they hold TCSs that the caller will want.
                pool.stop();
                let _ = pool.join();
                Err(error)
            }
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    /// Ends the thread, and leaves the workers as they are.
    pub(crate) fn dismiss(self) {
        if let Ok(mut state) = self.shared.lock() {
            self.shared.end(&mut state);
        }
        // It runs none of the user's code.
        let _ = self.thread.join();
    }
}

struct Rounds<F> {
    shared: Arc<Shared>,
    terms: Terms<F>,
    respite_until: Instant,
}

impl<F: Fn() -> Result<WorkerHandle, HostError>> Rounds<F> {
    fn run(&mut self) {
        // Only a forked child gives an error, and that has no such thread.
        let _ = self.supervise();
    }

    fn supervise(&mut self) -> Result<(), Error> {
        let (shared, mut governor) = (Arc::clone(&self.shared), Governor::new(self.terms.linger));
        let read = || Ok::<_, Error>((Instant::now(), shared.roster.region.counters(shared.eid)?));
        let (mut state, mut before) = (shared.lock()?, read()?);
        loop {
            let waited =
                shared.ended.wait_timeout_while(state, governor.tick, |state| !state.is_over);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            if shared.roster.has_failed(shared.eid) {
                shared.end(&mut state);
            }
            if state.is_over {
                return Ok(());
            }
            self.join_ended(&mut state);
            let now = read()?;
            let change = governor.decide(Sample {
                elapsed: now.0 - before.0,
                taken: now.1.received.wrapping_sub(before.1.received),
                waiting: now.1.queue_depth,
                workers: state.members.len(),
                asleep: state.members.iter().filter(|member| member.handle.is_idle()).count(),
            });
            self.apply(&mut state, change);
            before = now;
        }
    }

    fn apply(&mut self, state: &mut State, change: Option<Change>) {
        let (fewest, most) = (*self.terms.workers.start(), *self.terms.workers.end());
        let (live, room) = (state.members.len(), most - state.members.len());
        let staying = state.members.iter_mut().filter(|member| !member.is_retiring);
        let mut more = fewest.saturating_sub(live);
        match change {
            Some(Change::Grow(workers)) => more = more.max(workers.min(room)),
            Some(Change::Shrink(workers)) => {
                for member in Vec::from_iter(staying).into_iter().skip(fewest).rev().take(workers) {
                    member.is_retiring = true;
                }
                // Also those that stayed for a call or a request, which another worker may have ended.
                let retiring = state.members.iter().filter(|member| member.is_retiring);
                retiring.for_each(|member| member.handle.retire());
            }
            None => {}
        }
        // With no TCS, seat or thread to be had, the pool makes do with what it has.
        if Instant::now() >= self.respite_until && self.grow(state, more).is_err() {
            self.respite_until = Instant::now() + RESPITE;
        }
    }

    fn grow(&mut self, state: &mut State, workers: usize) -> Result<(), HostError> {
        for _ in 0..workers {
            let handle = (self.terms.start_worker)()?;
            handle.join_pool();
            state.members.push(Member { handle, is_retiring: false });
        }
        Ok(())
    }

    fn join_ended(&mut self, state: &mut State) {
        while let Some(place) = state.members.iter().position(|member| member.handle.has_ended()) {
            let Member { handle, is_retiring } = state.members.remove(place);
            if !is_retiring {
                self.respite_until = Instant::now() + RESPITE;
            }
            let failure = handle.join().err();
            state.failure = state.failure.take().or(failure);
        }
    }
}
