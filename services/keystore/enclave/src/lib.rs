//! The enclave of `fastsgx-keyd`. It makes, seals and uses private keys, and gives out only their public parts.
//!
//! Any worker serves any request. Those that change the store take turns; those that only use a key take no
//! lock on the table.

#![no_std]

extern crate alloc;

mod channels;
#[doc(hidden)]
pub mod keys;
mod log;
mod logins;
mod objects;
mod random;
mod requests;
mod section;
mod startup;
mod state;
mod store;
mod table;

use fastsgx_keystore_protocol::{host, FRAME, HELLO, MAX_LEN};
use fastsgx_trusted::{Eid, Error, Worker};
#[doc(hidden)]
pub use random::Random;
use zeroize::Zeroizing;

/// Serves until the worker is stopped.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    let service = worker.shared(state::Service::default);
    loop {
        let request = worker.recv_request(None, None)?;
        if request.payload.len() > MAX_LEN {
            continue;
        }
        // A frame is opened in place.
        let mut bytes = Zeroizing::new(request.payload.to_vec());
        let reply = match (request.mid, request.from) {
            (FRAME, client) => service.take_frame(worker, client, &mut bytes),
            (HELLO, _) => service.take_hello(worker, &request, &mut bytes),
            (host::LEFT, Eid::HOST) => service.forget(worker, &bytes),
            (mid, Eid::HOST) => service.start_up(worker, mid, &mut bytes),
            _ => None,
        };
        if let Some(reply) = reply {
            // A client that has gone needs no answer.
            let _ = worker.reply(request, &reply);
        }
    }
}

fastsgx_trusted::enclave_main!(start_routine);
