//! Sends a number to an enclave: a signed one under `cargo fastsgx run`, and else a native one.

use fastsgx_untrusted::{initialize, Eid, Enclave, HostError};
use ping_pong_enclave::{start_routine, PING, PONG};

fn main() -> Result<(), HostError> {
    let enclave = match std::env::var("FASTSGX_IMAGES") {
        Ok(folder) => Enclave::signed(format!("{folder}/ping-pong-enclave.signed.so")),
        Err(_) => Enclave::native(start_routine),
    };
    println!("starting {enclave:?}");
    let (runtime, mut main) = initialize([enclave])?;
    runtime.new_worker(Eid(1))?;

    main.send(Eid(1), PING, 41)?;
    let pong = main.recv(Eid(1), PONG)?;
    assert_eq!(pong.value, 42);
    println!("{} answered 41 with {}", pong.from, pong.value);
    runtime.shutdown()?;
    Ok(())
}
