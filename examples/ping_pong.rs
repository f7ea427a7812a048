//! The host sends a number to an enclave, and gets its successor back.

use fastsgx_untrusted::{initialize, Eid, Enclave, Error, HostError, Mid, Worker};

const PING: Mid = Mid(0);
const PONG: Mid = Mid(1);

fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    loop {
        let ping = worker.recv(Eid::HOST, PING)?;
        worker.send(Eid::HOST, PONG, ping.value.wrapping_add(1))?;
    }
}

fn main() -> Result<(), HostError> {
    let (runtime, mut main) = initialize([Enclave::native(start_routine)])?;
    runtime.new_worker(Eid(1))?;

    let start = std::time::Instant::now();
    for ping in 0..100_000 {
        main.send(Eid(1), PING, ping)?;
        assert_eq!(main.recv(Eid(1), PONG)?.value, ping + 1);
    }
    println!("{:?} a round trip (native)", start.elapsed() / 100_000);
    runtime.shutdown()?;
    Ok(())
}
