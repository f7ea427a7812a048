//! The enclave: it answers each number with the next.

use fastsgx_trusted::{Eid, Error, Mid, Worker};

pub const PING: Mid = Mid(0);
pub const PONG: Mid = Mid(1);

/// Each worker runs this, until the host stops it or shuts down.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    log::info!("a worker has started");
    loop {
        let ping = worker.recv(Eid::HOST, PING)?;
        worker.send(Eid::HOST, PONG, ping.value.wrapping_add(1))?;
    }
}

fastsgx_std::enclave_main!(start_routine);
