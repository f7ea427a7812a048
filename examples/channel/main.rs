//! Two enclaves attest each other, and one keeps a secret in the other. The host sees only ciphertext.

use fastsgx_untrusted::{initialize, Eid, Enclave, HostError};
use vault_enclave::{start_routine, LINE, VAULT};

const CLIENT: Eid = Eid(2);

fn main() -> Result<(), HostError> {
    let enclave = match std::env::var("FASTSGX_IMAGES") {
        Ok(folder) => Enclave::signed(format!("{folder}/vault-enclave.signed.so")),
        Err(_) => Enclave::native(start_routine),
    };
    println!("starting two of {enclave:?}");
    let (runtime, mut main) = initialize([enclave.clone(), enclave])?;
    runtime.new_worker(VAULT)?;
    runtime.new_worker(CLIENT)?.join()?;

    let line = main.recv(CLIENT, LINE)?.buffer.map(|buffer| buffer.to_vec()).unwrap_or_default();
    println!("{CLIENT}: {}", String::from_utf8_lossy(&line).escape_debug());
    runtime.shutdown()?;
    Ok(())
}
