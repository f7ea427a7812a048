//! Adopts a C enclave, and checks each result. Its argument is the signed image.

mod sdk;

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;

use c_enclave_worker::{ADD, CRASH};
use fastsgx_untrusted::{initialize, Eid, Enclave, Error, HostError};
use sdk::CEnclave;

const ENCLAVE: Eid = Eid(1);
const ROUNDS: u64 = 10_000;

/// Messages and ordinary ECALLs take turns on the same total.
fn add_both_ways(image: &CStr) -> Result<(), HostError> {
    // Declared before the runtime, so that it is destroyed after it on every path.
    let enclave = CEnclave::create(image, false);
    let mut total = enclave.add(1);

    let (runtime, mut main) = initialize([Enclave::adopt(enclave.id)])?;
    runtime.new_worker(ENCLAVE)?;
    runtime.new_worker(ENCLAVE)?;
    for amount in 1..=ROUNDS {
        main.send(ENCLAVE, ADD, amount)?;
        assert_eq!(main.recv(ENCLAVE, ADD)?.value, total + amount);
        total += 2 * amount;
        assert_eq!(enclave.add(amount), total);
    }
    runtime.shutdown()?;

    assert_eq!(enclave.add(0), total);
    println!("{ROUNDS} messages and {ROUNDS} ordinary ECALLs agree on a total of {total}");
    Ok(())
}

/// A panic ends the enclave's workers, and nothing else. Only a debug enclave gives its text.
fn survive_a_panic(image: &CStr, debug: bool) -> Result<(), HostError> {
    let enclave = CEnclave::create(image, debug);
    let (runtime, mut main) = initialize([Enclave::adopt(enclave.id)])?;
    let worker = runtime.new_worker(ENCLAVE)?;
    main.send(ENCLAVE, CRASH, 0)?;

    let error = worker.join().expect_err("the worker panics");
    assert!(matches!(&error, HostError::Panicked { message, .. } if message.is_some() == debug));
    assert_eq!(main.send(ENCLAVE, ADD, 1), Err(Error::PeerGone(ENCLAVE)));
    assert_eq!(enclave.add(7), 7);
    runtime.shutdown()?;
    println!("with debug = {debug}: {error}");
    assert!(matches!(refusal(enclave.id)?, HostError::Refused { .. }));
    Ok(())
}

/// An enclave joins one runtime in its life.
fn adopt_again(image: &CStr) -> Result<(), HostError> {
    let enclave = CEnclave::create(image, false);
    let id = enclave.id;
    let (runtime, _main) = initialize([Enclave::adopt(id)])?;
    runtime.new_worker(ENCLAVE)?;
    println!("in a second runtime, and then once destroyed:");
    assert!(matches!(refusal(id)?, HostError::Refused { .. }));

    runtime.shutdown()?;
    drop(enclave);
    assert!(matches!(refusal(id)?, HostError::Sgx { .. }));
    Ok(())
}

/// Prints and gives the reason that a new runtime cannot start a worker in the enclave.
fn refusal(id: u64) -> Result<HostError, HostError> {
    let (runtime, _main) = initialize([Enclave::adopt(id)])?;
    let error = runtime.new_worker(ENCLAVE).expect_err("no worker may start");
    println!("  {error}");
    Ok(error)
}

fn main() -> Result<(), HostError> {
    // Without an SDK the rest is checked but never linked, so the workspace still builds.
    if !cfg!(has_stubs) {
        eprintln!("this needs Intel's SDK; run `make -C examples/c_enclave SGX_MODE=SIM`");
        std::process::exit(2);
    }
    let image = std::env::args_os().nth(1).expect("the argument is the signed image");
    let image = CString::new(image.into_vec()).expect("an argument has no NUL");
    add_both_ways(&image)?;
    survive_a_panic(&image, false)?;
    survive_a_panic(&image, true)?;
    adopt_again(&image)
}
