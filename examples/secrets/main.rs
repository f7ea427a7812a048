//! A secrets service: `put LABEL VALUE` prints an id, `get ID` prints the secret, and `list` prints the
//! labels. With no command it stores a secret, restarts the enclave and reads the secret back.

#![forbid(unsafe_code)]

use std::error::Error;
use std::process::ExitCode;
use std::{env, path::Path};

use fastsgx_untrusted::{initialize, Eid, Enclave, Error as CallError, Worker};
use secrets_enclave::{start_routine, SecretsClient};

const SECRETS: SecretsClient = SecretsClient(Eid(1));

/// Native and signed enclaves cannot open each other's secrets, so each has a folder beside this program.
fn enclave() -> Result<Enclave, Box<dyn Error>> {
    let program = env::current_exe()?;
    let Some(images) = env::var_os("FASTSGX_IMAGES") else {
        log::warn!("the enclave runs natively, which protects nothing");
        return Ok(Enclave::native(start_routine).storage(program.with_file_name("native-secrets")));
    };
    let image = Path::new(&images).join("secrets-enclave.signed.so");
    Ok(Enclave::signed(image).storage(program.with_file_name("signed-secrets")))
}

/// Starts the enclave, lets `ask` call it, and stops it.
fn with_enclave<T>(
    ask: impl FnOnce(&mut Worker) -> Result<T, CallError>,
) -> Result<T, Box<dyn Error>> {
    let (runtime, mut main) = initialize([enclave()?])?;
    let worker = runtime.new_worker(Eid(1))?;
    let answer = ask(&mut main);
    // If the enclave has failed, `join` tells why.
    worker.stop();
    worker.join()?;
    runtime.shutdown()?;
    Ok(answer?)
}

fn run(command: &[&str]) -> Result<String, Box<dyn Error>> {
    Ok(match *command {
        ["put", label, value] => {
            with_enclave(|main| SECRETS.put(label.into(), value.into()).call(main))??
        }
        ["get", id] => with_enclave(|main| SECRETS.get(id.into()).call(main))?
            .ok_or("no secret has that id")?,
        ["list"] => format!("{:#?}", with_enclave(|main| SECRETS.list().call(main))?),
        [] => {
            let id = run(&["put", "front door", "1234"])?;
            format!("after a restart, {id} is {}", run(&["get", &id])?)
        }
        _ => return Err("the commands are `put LABEL VALUE`, `get ID` and `list`".into()),
    })
}

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    let command = Vec::from_iter(env::args().skip(1));
    match run(&Vec::from_iter(command.iter().map(String::as_str))) {
        Ok(answer) => println!("{answer}"),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
