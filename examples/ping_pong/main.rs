//! Sends numbers to an enclave: a signed one under `cargo fastsgx run`, and else a native one.

use fastsgx_untrusted::{initialize, Eid, Enclave, HostError, Mode};
use ping_pong_enclave::{start_routine, PING, PONG};

fn main() -> Result<(), HostError> {
    let simulate = std::env::var("SGX_MODE").is_ok_and(|mode| mode == "SIM");
    let mode = if simulate { Mode::Simulation } else { Mode::Hardware };
    let (enclave, label) = match std::env::var("FASTSGX_IMAGES") {
        Ok(folder) => {
            let image = format!("{folder}/ping-pong-enclave.signed.so");
            (Enclave::signed(image).mode(mode), mode.to_string())
        }
        Err(_) => (Enclave::native(start_routine), "native".to_string()),
    };
    let (runtime, mut main) = initialize([enclave])?;
    runtime.new_worker(Eid(1))?;

    let start = std::time::Instant::now();
    for ping in 0..100_000 {
        main.send(Eid(1), PING, ping)?;
        assert_eq!(main.recv(Eid(1), PONG)?.value, ping + 1);
    }
    println!("{:?} a round trip ({label})", start.elapsed() / 100_000);
    runtime.shutdown()?;
    Ok(())
}
