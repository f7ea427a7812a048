//! Making calls to the other side, and serving its calls.
//!
//! An application's EDL has no OCALL of ours, so an enclave can neither sleep nor wake a thread.
//! Both sides therefore use only the `try_` calls of a [`Worker`], and the host's library puts
//! workers to sleep between two calls of [`Endpoint::serve`].

use core::hint::spin_loop;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

use fastsgx_common::internal::{Cpu, Platform, Reports, Sealing, WorkerIndex};
use fastsgx_common::{Eid, Error, Mid, Worker};

use crate::pool::Pool;
use crate::task::Generation;
use crate::{Call, ControlBlock, Settings, Status, Task, TaskTable};

/// Each enclave has a region of its own, in which it is this domain.
pub const ENCLAVE: Eid = Eid(1);

/// A waiting caller checks anything other than its task only after this many pauses.
const CHECK_EVERY: u64 = 256;

/// What differs between the host and the enclave.
pub trait Side {
    /// Creates a worker of this side's domain.
    fn join(&self, worker_index: WorkerIndex) -> Option<Worker>;
    /// Runs one of the other side's calls, if that is allowed.
    fn run(&self, call: Call) -> Status;
    /// Wakes a worker of the other side. Returns `false` if that needs an ordinary call.
    fn wake(&self) -> bool;
    /// Returns an error status if no call in flight will ever finish.
    fn failure(&self) -> Option<Status>;
    /// Returns an error status if the other side will make no more calls.
    fn peer_exit(&self) -> Option<Status> {
        self.failure()
    }
    /// Backs off while a worker runs a long call.
    fn back_off(&self);
}

/// One side's state for the calls in both directions.
#[derive(Debug)]
pub struct Endpoint<'a> {
    settings: Settings,
    peer: Eid,
    peer_workers: u64,
    outgoing: &'a TaskTable,
    incoming: &'a TaskTable,
    callers: Pool,
    servers: Pool,
    /// Set when a queue has failed. Detecting that can be slow, so this side stops using both.
    is_broken: AtomicBool,
}

impl<'a> Endpoint<'a> {
    /// Creates the endpoint of `own`, which is [`Eid::HOST`] or [`ENCLAVE`].
    pub fn new(own: Eid, control: &'a ControlBlock, settings: Settings) -> Result<Self, Status> {
        if !settings.are_in_range() {
            return Err(Status::INVALID_PARAMETER);
        }
        let Settings { pool, untrusted_workers: untrusted, trusted_workers: trusted, .. } =
            settings;
        // The worker indices go to the host's callers and workers first, and then to the enclave's.
        let (first, workers, peer, peer_workers, outgoing, incoming) = match own {
            Eid::HOST => (0, untrusted, ENCLAVE, trusted, &control.ecalls, &control.ocalls),
            _ => {
                (pool + untrusted, trusted, Eid::HOST, untrusted, &control.ocalls, &control.ecalls)
            }
        };
        let worker_indices = |first: u64, count: u64| {
            Pool::new(first as u32..(first + count) as u32).ok_or(Status::OUT_OF_MEMORY)
        };
        let (callers, servers) =
            (worker_indices(first, pool)?, worker_indices(first + pool, workers)?);
        let is_broken = AtomicBool::new(false);
        Ok(Endpoint {
            settings,
            peer,
            peer_workers,
            outgoing,
            incoming,
            callers,
            servers,
            is_broken,
        })
    }

    /// Runs a call on a worker of the other side. `None` means that it has not run and never will,
    /// so the caller makes an ordinary call.
    #[inline]
    pub fn call(&self, side: &impl Side, call: Call) -> Option<Status> {
        let status = self.try_call(side, call);
        if status.is_some() {
            self.outgoing.counts.processed.fetch_add(1, Relaxed);
        } else {
            self.outgoing.count_miss();
        }
        status
    }

    #[inline]
    fn try_call(&self, side: &impl Side, call: Call) -> Option<Status> {
        if self.peer_workers == 0 || !self.is_worth_waiting(side, self.peer_workers) {
            return None;
        }
        let mut pooled = self.callers.borrow(|worker_index| side.join(worker_index))?;
        let (number, generation) = (pooled.number, pooled.next_generation());
        let task = self.outgoing.task(number);
        task.post(generation, call);
        // The send failed, so no worker learns this generation.
        pooled
            .worker()
            .try_send(self.peer, Mid(number), generation.0)
            .map_err(|why| self.note(why))
            .ok()?;
        self.await_status(side, task, generation)
    }

    /// Whether a worker may accept the call. If `sleepers` or more sleep, one must be woken.
    #[inline]
    fn is_worth_waiting(&self, side: &impl Side, sleepers: u64) -> bool {
        self.outgoing.is_open()
            && !self.is_broken.load(Relaxed)
            && side.failure().is_none()
            && (self.outgoing.asleep() < sleepers || side.wake())
    }

    /// Waits for the call's status. It keeps checking for sleepers, so no wake-up is lost.
    #[inline]
    fn await_status(
        &self,
        side: &impl Side,
        task: &Task,
        generation: Generation,
    ) -> Option<Status> {
        let retries = self.settings.retries_before_fallback;
        let mut pauses = 0u64;
        loop {
            spin_loop();
            if let Some(status) = task.status(generation) {
                return Some(status);
            }
            pauses += 1;
            if !pauses.is_multiple_of(CHECK_EVERY) && pauses != retries {
                continue;
            }
            if task.is_posted(generation) {
                if (pauses >= retries || !self.is_worth_waiting(side, 1))
                    && task.withdraw(generation)
                {
                    return None;
                }
            } else if let Some(failure) = side.failure() {
                return task.status(generation).or(Some(failure));
            } else if pauses >= retries {
                side.back_off();
            }
        }
    }

    /// Runs the other side's calls until there have been none for a while, or the table closes.
    pub fn serve(&self, side: &impl Side) -> Result<(), Status> {
        if self.is_broken.load(Relaxed) {
            return Err(Status::UNEXPECTED);
        }
        let mut pooled = self
            .servers
            .borrow(|worker_index| side.join(worker_index))
            .ok_or(Status::OUT_OF_MEMORY)?;
        let worker = pooled.worker();
        let mut retries = 0;
        while retries < self.settings.retries_before_sleep && self.incoming.is_open() {
            side.peer_exit().map_or(Ok(()), Err)?;
            let Some(message) = worker.try_recv(None, None).map_err(|why| self.note(why))? else {
                retries += 1;
                spin_loop();
                continue;
            };
            retries = 0;
            let (task, generation) = (self.incoming.task(message.mid.0), Generation(message.value));
            if let Some(call) = task.accept(generation) {
                task.finish(generation, side.run(call));
            }
        }
        Ok(())
    }

    #[cold]
    fn note(&self, error: Error) -> Status {
        if error != Error::Full {
            self.is_broken.store(true, Relaxed);
        }
        Status::UNEXPECTED
    }
}

/// The platform of workers that never block: none sleeps on a futex word, and no timeout reads a
/// clock. They run no application code and no channel, so nothing asks for random bytes.
#[derive(Debug)]
pub struct NoExits;

impl Platform for NoExits {
    fn sleep(&self, _: WorkerIndex, _: Option<Duration>) -> Cpu {
        Cpu::Spare
    }

    fn wake(&self, _: WorkerIndex) {}

    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn yield_now(&self) {
        spin_loop();
    }

    fn fill_random(&self, _: &mut [u8]) -> bool {
        false
    }

    fn reports(&self) -> Option<&dyn Reports> {
        None
    }

    fn sealing(&self) -> Option<&dyn Sealing> {
        None
    }
}
