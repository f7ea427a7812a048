//! Uses popular crates, so that a host can compare what they do inside an enclave and outside.

mod crypto;
mod data;
pub mod speed;
mod system;

use std::time::Instant;

use fastsgx_trusted::{Error, Mid, Worker};

/// Runs the sample whose name is the payload, and replies with its result.
pub const SAMPLE: Mid = Mid(0);
/// Runs an operation of [`speed`] as often as the payload says, and replies with the nanoseconds.
/// The operation's index is added to this.
pub const TIME: Mid = Mid(1);
/// With these start-up bytes, the enclave is the ping-pong example.
pub const PING_PONG: &[u8] = b"ping-pong";

/// A crate's name, and a function that uses the crate and returns the same text on every run.
pub type Sample = (&'static str, fn() -> anyhow::Result<String>);

pub fn all_samples() -> Vec<Sample> {
    [crypto::SAMPLES, data::SAMPLES, system::SAMPLES].concat()
}

pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    if worker.startup_bytes() == PING_PONG {
        return ping_pong_enclave::start_routine(worker);
    }
    let mut operations = None;
    loop {
        let request = worker.recv_request(None, None)?;
        let payload = String::from_utf8(request.payload.to_vec()).expect("the host sends text");
        let reply = if request.mid == SAMPLE {
            let sample = all_samples().into_iter().find(|sample| sample.0 == payload);
            sample.expect("the sample exists").1().unwrap_or_else(|error| format!("{error:?}"))
        } else {
            let index = (request.mid.0 - TIME.0) as usize;
            let (_, operation) = &mut operations.get_or_insert_with(speed::operations)[index];
            let (count, start) = (payload.parse().expect("it is a count"), Instant::now());
            (0..count).for_each(|_: u64| operation());
            start.elapsed().as_nanos().to_string()
        };
        worker.reply(request, reply.as_bytes())?;
    }
}
fastsgx_std::enclave_main!(start_routine);

/// Makes a function of each body, and lists them as the module's `SAMPLES`.
macro_rules! samples {
    ($($name:literal => $body:expr,)*) => {
        pub(crate) const SAMPLES: &[crate::Sample] = &[$(($name, || Ok(format!("{:?}", $body)))),*];
    };
}
use samples;

/// Some text that compresses, and is long enough for the crates' vector code.
fn text() -> String {
    String::from_iter((0..5000).map(|line| format!("line {line}, größe {}\n", line * line % 977)))
}
