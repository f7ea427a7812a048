//! Making calls to the other side, and serving its calls.
//!
//! An application's EDL has no OCALL of ours, so an enclave can neither sleep nor wake a thread.
//! Nothing here blocks, and the host's library puts workers to sleep between two calls of
//! [`Endpoint::serve`].

use core::hint::spin_loop;
use core::sync::atomic::Ordering::Relaxed;

use crate::pool::Pool;
use crate::{Call, ControlBlock, Settings, Status, Task, TaskTable};

/// A waiting caller checks anything other than its task only after this many pauses.
const CHECK_EVERY: u64 = 256;

/// What differs between the host and the enclave.
pub trait Side {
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
    /// Returns whether this is a forked child, which has none of the workers.
    fn is_forked(&self) -> bool {
        false
    }
    /// Backs off while a worker runs a long call.
    fn back_off(&self);
}

/// One side's state for the calls in both directions.
#[derive(Debug)]
pub struct Endpoint<'a> {
    settings: Settings,
    peer_workers: u64,
    outgoing: &'a TaskTable,
    incoming: &'a TaskTable,
    pool: Pool,
}

impl<'a> Endpoint<'a> {
    /// Creates the host's endpoint.
    pub fn of_host(control: &'a ControlBlock, settings: Settings) -> Self {
        let ControlBlock { ecalls: outgoing, ocalls: incoming, .. } = control;
        let peer_workers = settings.trusted_workers;
        Endpoint { settings, peer_workers, outgoing, incoming, pool: Pool::new() }
    }

    /// Creates the enclave's endpoint. Any settings are safe.
    pub fn of_enclave(control: &'a ControlBlock, settings: Settings) -> Self {
        let ControlBlock { ecalls: incoming, ocalls: outgoing, .. } = control;
        let peer_workers = settings.untrusted_workers;
        Endpoint { settings, peer_workers, outgoing, incoming, pool: Pool::new() }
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
        let loan = self.pool.borrow(self.settings.pool as usize)?;
        let task = self.outgoing.task_to_post(loan.number);
        task.post(call);
        self.await_status(side, task)
    }

    /// Whether a worker may accept the call. If `sleepers` or more sleep, one must be woken.
    #[inline]
    fn is_worth_waiting(&self, side: &impl Side, sleepers: u64) -> bool {
        self.outgoing.is_open()
            && !self.outgoing.is_unattended()
            && side.failure().is_none()
            && (self.outgoing.asleep() < sleepers || side.wake())
    }

    /// Waits for the call's status. It keeps checking for sleepers, so no wake-up is lost.
    #[inline]
    fn await_status(&self, side: &impl Side, task: &Task) -> Option<Status> {
        let retries = self.settings.retries_before_fallback;
        let mut pauses = 0u64;
        loop {
            spin_loop();
            if let Some(status) = task.status() {
                return Some(status);
            }
            pauses += 1;
            if !pauses.is_multiple_of(CHECK_EVERY) && pauses != retries {
                continue;
            }
            if task.is_posted() {
                let is_late = pauses >= retries || side.is_forked();
                if (is_late || !self.is_worth_waiting(side, 1)) && task.withdraw() {
                    // The workers are busy or have no core, so the next callers would wait in vain too.
                    if is_late {
                        self.outgoing.set_unattended(true);
                    }
                    return None;
                }
            } else if let Some(failure) = side.failure() {
                return task.status().or(Some(failure));
            } else if pauses >= retries {
                side.back_off();
            }
        }
    }

    /// Runs the other side's calls until there have been none for a while, or the table closes.
    pub fn serve(&self, side: &impl Side) -> Result<(), Status> {
        let mut retries = 0;
        while retries < self.settings.retries_before_sleep && self.incoming.is_open() {
            if self.incoming.is_unattended() {
                self.incoming.set_unattended(false);
            }
            side.peer_exit().map_or(Ok(()), Err)?;
            retries += 1;
            for task in self.incoming.used_tasks() {
                if let Some(call) = task.accept() {
                    task.finish(side.run(call));
                    retries = 0;
                    // The call may have crashed the enclave.
                    side.peer_exit().map_or(Ok(()), Err)?;
                }
            }
            spin_loop();
        }
        Ok(())
    }
}
