//! A secrets service: `put LABEL VALUE` prints an id, `get ID` prints the secret, and `list` prints the
//! labels. With no command it stores a secret, restarts the enclave and reads the secret back.

#![forbid(unsafe_code)]

use std::error::Error;
use std::process::ExitCode;
use std::{env, path::Path};

use fastsgx_untrusted::{initialize, Eid, Enclave};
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

fn run(command: &[&str]) -> Result<(), Box<dyn Error>> {
    let (runtime, mut main) = initialize([enclave()?])?;
    let main = &mut main;
    runtime.new_worker(Eid(1))?;
    match *command {
        ["put", label, value] => {
            println!("{}", SECRETS.put(label.into(), value.into()).call(main)??)
        }
        ["get", id] => {
            println!("{}", SECRETS.get(id.into()).call(main)?.ok_or("no secret has that id")?)
        }
        ["list"] => SECRETS.list().call(main)?.iter().for_each(|label| println!("{label:?}")),
        [] => {
            let id = SECRETS.put("front door".into(), "1234".into()).call(main)??;
            runtime.restart(Eid(1))?;
            runtime.new_worker(Eid(1))?;
            let value = SECRETS.get(id.clone()).call(main)?.ok_or("the secret is lost")?;
            println!("after a restart, {id} is {value}");
        }
        _ => return Err("the commands are `put LABEL VALUE`, `get ID` and `list`".into()),
    }
    runtime.shutdown()?;
    Ok(())
}

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    let command = Vec::from_iter(env::args().skip(1));
    if let Err(error) = run(&Vec::from_iter(command.iter().map(String::as_str))) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
