use std::path::Path;

use fastsgx_attest::{Policy, Quoter, Verifier};
use fastsgx_tls::{Client, Relay};
use fastsgx_untrusted::{initialize, Eid, Enclave, Runtime};

use super::*;

const SECRETS: SecretsClient = SecretsClient(Eid(1));

fn start(folder: &Path) -> Result<(Runtime, Client), Box<dyn Error>> {
    let (runtime, _) = initialize([Enclave::native(start_routine).storage(folder)])?;
    Quoter::insecure_development()?.spawn(&runtime)?;
    runtime.new_worker(Eid(1))?;
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    Relay::new(listener).start(&runtime, Eid(1), PORT)?;
    let verifier =
        Verifier::new(Policy::new().allow_insecure_native()).allow_insecure_development();
    Ok((runtime, Client::connect(address, verifier)?))
}

#[test]
fn a_secret_survives_a_restart_and_needs_its_id() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let (runtime, mut client) = start(folder.path())?;
    let id = client.call(SECRETS.put("door".into(), "1234".into()))??;
    runtime.shutdown()?;

    let (_runtime, mut client) = start(folder.path())?;
    assert_eq!(client.call(SECRETS.get(id))?.as_deref(), Some("1234"));
    assert_eq!(client.call(SECRETS.get("door".into()))?, None);
    Ok(())
}

#[test]
fn a_secret_that_cannot_be_stored_is_not_kept() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let (_runtime, mut client) = start(folder.path())?;
    let mut put = |label: &str| client.call(SECRETS.put(label.into(), "x".repeat(600_000)));
    assert!(put("first")?.is_ok() && put("second")?.is_err());
    assert_eq!(client.call(SECRETS.list())?, ["first"]);
    Ok(())
}

#[test]
fn damaged_secrets_are_not_overwritten() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join(NAME), "damaged")?;
    assert!(start(folder.path()).is_err());
    assert_eq!(std::fs::read(folder.path().join(NAME))?, b"damaged");
    Ok(())
}
