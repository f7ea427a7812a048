//! The enclave side of the channels' black-box tests, in a form that can be signed.
//!
//! The host tells it each step with a typed call in the clear, its policy included. A real enclave
//! must take no policy from its host.

#![no_std]

extern crate alloc;

mod interface;
mod steps;

use fastsgx_trusted::service::Dispatcher;
use fastsgx_trusted::{Error, Worker};

pub use interface::{Failure, Outcome, PuppetClient, Rule};

/// Takes the host's steps.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    interface::PuppetDispatcher(steps::Ends::default()).serve(worker)
}

fastsgx_trusted::enclave_main!(start_routine);
