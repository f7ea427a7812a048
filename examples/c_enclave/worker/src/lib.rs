//! A start routine that serves messages with the enclave's C code.

#![no_std]

use fastsgx_trusted::{Error, Mid, Worker};

/// Adds the value to the enclave's total. The answer has the same mid, and holds the new total.
pub const ADD: Mid = Mid(0);
/// Makes the worker panic, to show what follows.
pub const CRASH: Mid = Mid(1);

#[allow(unsafe_code)]
// SAFETY: this is its signature in `enclave.c`, where any thread may call it with any amount.
unsafe extern "C" {
    safe fn total_add(amount: u64) -> u64;
}

fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    loop {
        let message = worker.recv(None, None)?;
        match message.mid {
            ADD => worker.send(message.from, ADD, total_add(message.value))?,
            CRASH => panic!("the host asked for it"),
            _ => {}
        }
    }
}
fastsgx_trusted::enclave_main!(start_routine);
