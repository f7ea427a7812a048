//! The host: it loads the enclave, starts a worker in it and asks it a question.

use std::error::Error;
use std::process::ExitCode;
use std::{env, io};

use enclave::{PING, PONG};
use fastsgx_untrusted::{initialize, Eid, Enclave};

const IMAGE: &str = "@NAME@-enclave.signed.so";

fn choose_enclave() -> io::Result<Enclave> {
    if cfg!(feature = "native") {
        eprintln!("warning: this host runs its enclave natively, which protects nothing");
        return Ok(Enclave::native(enclave::start_routine));
    }
    // `cargo fastsgx run` names the folder. Otherwise the image is beside this program.
    let image = match env::var_os("FASTSGX_IMAGES") {
        Some(folder) => std::path::Path::new(&folder).join(IMAGE),
        None => env::current_exe()?.with_file_name(IMAGE),
    };
    // `cargo fastsgx run --debug` shows the text and the backtrace of a panic.
    Ok(Enclave::signed(image))
}

fn run() -> Result<(), Box<dyn Error>> {
    let (runtime, mut main) = initialize([choose_enclave()?])?;
    let worker = runtime.new_worker(Eid(1))?;

    let answer = main.send(Eid(1), PING, 41).and_then(|()| main.recv(Eid(1), PONG));

    // If the enclave has failed, `join` tells why.
    worker.stop();
    worker.join()?;
    println!("The enclave answered 41 with {}.", answer?.value);
    runtime.shutdown()?;
    Ok(())
}

fn main() -> ExitCode {
    // This shows the enclave's log lines too. `RUST_LOG` chooses which.
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    if let Err(error) = run() {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
