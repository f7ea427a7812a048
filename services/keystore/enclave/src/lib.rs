//! The enclave of `fastsgx-keyd`. It makes, seals and uses private keys, and gives out only their public parts.
//!
//! Any worker serves any request. Those that change something take turns. A key is used with no lock held,
//! so it can be deleted during a signature, and is wiped when that has ended.

mod audit;
mod channels;
mod host;
mod loading;
mod lock;
mod logins;
mod moving;
mod notices;
mod objects;
mod pins;
mod random;
mod requests;
mod schema;
mod state;
mod store;
mod table;
mod templates;
mod transfer;

use fastsgx_keystore_protocol::host::{HANDSHAKE, NOTICE};
use fastsgx_keystore_protocol::{Secret, FRAME, HELLO};
use fastsgx_trusted::{Eid, Error, Worker};

/// Serves until the worker is stopped.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    let service = worker.shared(state::Service::default);
    loop {
        let request = worker.recv_request(None, None)?;
        if request.payload.len() > fastsgx_keystore_protocol::MAX_LEN {
            continue;
        }
        // A frame is opened in place.
        let mut bytes = Secret::new(request.payload.to_vec());
        let reply = match (request.mid, request.from) {
            (FRAME, client) => service.take_frame(worker, client, &mut bytes),
            (HELLO, _) => service.take_hello(worker, &request, &mut bytes),
            (HANDSHAKE, Eid::HOST) => service.host.handshake(worker, &mut bytes),
            (NOTICE, Eid::HOST) => service.take_notice(worker, &mut bytes),
            _ => None,
        };
        if let Some(reply) = reply {
            // A client that has gone needs no answer.
            let _ = worker.reply(request, &reply);
        }
    }
}

fastsgx_std::enclave_main!(start_routine);
