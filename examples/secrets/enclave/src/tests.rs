use std::path::Path;

use fastsgx_untrusted::{initialize, Eid, Enclave, Runtime};

use super::*;

const SECRETS: SecretsClient = SecretsClient(Eid(1));

fn start(folder: &Path) -> (Runtime, Worker) {
    let (runtime, main) = initialize([Enclave::native(start_routine).storage(folder)]).unwrap();
    runtime.new_worker(Eid(1)).unwrap();
    (runtime, main)
}

#[test]
fn a_secret_survives_a_restart_and_needs_its_id() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let (runtime, mut main) = start(folder.path());
    let id = SECRETS.put("door".into(), "1234".into()).call(&mut main)??;
    runtime.shutdown()?;

    let (_runtime, mut main) = start(folder.path());
    assert_eq!(SECRETS.get(id).call(&mut main)?.as_deref(), Some("1234"));
    assert_eq!(SECRETS.get("door".into()).call(&mut main)?, None);
    Ok(())
}

#[test]
fn a_secret_that_cannot_be_stored_is_not_kept() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let (_runtime, mut main) = start(folder.path());
    let mut put = |label: &str| SECRETS.put(label.into(), "x".repeat(600_000)).call(&mut main);
    assert!(put("first")?.is_ok() && put("second")?.is_err());
    assert_eq!(SECRETS.list().call(&mut main)?, ["first"]);
    Ok(())
}

#[test]
fn damaged_secrets_are_not_overwritten() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join(NAME), "damaged")?;
    let (_runtime, mut main) = start(folder.path());
    assert!(SECRETS.put("door".into(), "1234".into()).call(&mut main).is_err());
    assert_eq!(std::fs::read(folder.path().join(NAME))?, b"damaged");
    Ok(())
}
