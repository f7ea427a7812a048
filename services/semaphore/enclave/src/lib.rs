//! The enclave of `fastsgx-semd`. It holds every semaphore's value and the queues of enclaves that wait.
//!
//! One worker serves all requests in the order of the queue, and never waits for a client: an enclave's
//! blocked wait is only a request that has not been answered yet.

#![no_std]

extern crate alloc;

mod access;
mod channels;
mod naming;
mod parties;
mod requests;
mod router;
mod state;
mod table;
mod unnamed;
mod waiting;

use fastsgx_trusted::service::Dispatcher;
use fastsgx_trusted::{Error, Worker};

/// Serves until the worker is stopped. The enclave must have no other worker.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    // Kept in the domain, so that a second worker cannot serve the same names from a table of its own.
    let has_started = worker.shared(|| core::sync::atomic::AtomicBool::new(false));
    if has_started.swap(true, core::sync::atomic::Ordering::Relaxed) {
        return Err(Error::Stopped);
    }
    state::Server::new(worker)?.serve(worker)
}

fastsgx_trusted::enclave_main!(start_routine);
