//! The enclave side of the black-box tests, in a form that can be signed.
//!
//! The start-up bytes hold one script of [`Op`]s for each worker, in the order in which they
//! start; the last script also serves all later workers. A worker tells the host that it has
//! started and how each step went, in [`REPORT`] messages. [`Op::Serve`] takes further steps from
//! messages. With no start-up bytes, a worker only echoes and reports nothing.

#![no_std]

extern crate alloc;

mod calls;
mod protocol;
pub mod requests;
mod script;
pub mod services;
pub mod traffic;
mod wire;

use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering};

use fastsgx_trusted::{Error, Worker};

pub use protocol::{command, Fault, Op, Outcome, Seen, Wait, PANIC_TEXT, REPORT};
pub use script::{perform, run};
pub use wire::Wire;

/// How many workers the enclave has started.
#[derive(Default)]
struct Started(AtomicUsize);

/// Runs this worker's script.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    if worker.startup_bytes().is_empty() {
        return script::echo(worker, None);
    }
    let scripts = Vec::<Vec<Op>>::decode(worker.startup_bytes()).expect("start-up scripts");
    let started = worker.shared(Started::default);
    let index = started.0.fetch_add(1, Ordering::Relaxed);
    run(worker, index as u32, &scripts[index.min(scripts.len() - 1)])
}

fastsgx_trusted::enclave_main!(start_routine);
