//! An enclave that answers each number with its successor.

#![no_std]
use fastsgx_trusted::{Eid, Error, Mid, Worker};

pub const PING: Mid = Mid(0);
pub const PONG: Mid = Mid(1);

pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    loop {
        let ping = worker.recv(Eid::HOST, PING)?;
        worker.send(Eid::HOST, PONG, ping.value.wrapping_add(1))?;
    }
}
fastsgx_trusted::enclave_main!(start_routine);
