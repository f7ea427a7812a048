//! A secrets service that clients on any machine can verify.
//!
//! `serve ADDR` runs the enclave. `put ADDR LABEL VALUE` prints an id, `get ADDR ID` prints the secret,
//! and `list ADDR` prints the labels. With no command, it starts a server in another process, stores a
//! secret, restarts the server and reads the secret back.
//!
//! The enclave is native, unless `FASTSGX_IMAGES` names the folder of its image. A client then accepts
//! only that build. `SECRETS_STORE` names the server's folder.

#![forbid(unsafe_code)]

use std::env;
use std::error::Error;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use fastsgx_attest::{image_identity, Policy, Quoter, Verifier};
use fastsgx_tls::{Client, Relay};
use fastsgx_untrusted::{initialize, Eid, Enclave, Mode};
use secrets_enclave::{start_routine, SecretsClient, PORT};

type Outcome<T> = Result<T, Box<dyn Error>>;

const ENCLAVE: Eid = Eid(1);
const SECRETS: SecretsClient = SecretsClient(ENCLAVE);

fn image() -> Option<PathBuf> {
    Some(Path::new(&env::var_os("FASTSGX_IMAGES")?).join("secrets-enclave.signed.so"))
}

fn is_on_hardware() -> Outcome<bool> {
    Ok(image().is_some() && Mode::from_env()? == Mode::Hardware)
}

/// Prints its address, and serves until the process is killed.
fn serve(address: &str) -> Outcome<()> {
    // Native and signed enclaves cannot open each other's secrets, so each has a folder of its own.
    let (enclave, folder) = match image() {
        Some(image) => (Enclave::signed(image), "signed-secrets"),
        None => (Enclave::native(start_routine), "native-secrets"),
    };
    let folder = env::var_os("SECRETS_STORE")
        .map_or(env::current_exe()?.with_file_name(folder), PathBuf::from);
    let (runtime, _) = initialize([enclave.storage(folder)])?;
    if is_on_hardware()? { Quoter::intel() } else { Quoter::insecure_development()? }
        .spawn(&runtime)?;

    let listener = TcpListener::bind(address)?;
    println!("{}", listener.local_addr()?);
    Relay::new(listener).start(&runtime, ENCLAVE, PORT)?;
    Ok(runtime.new_worker(ENCLAVE)?.join()?)
}

/// Connects, if the server proves to be this enclave. A client needs no runtime.
fn connect(address: &str) -> Outcome<Client> {
    let verifier = Verifier::new(match image().map(image_identity).transpose()? {
        Some(build) => Policy::new().build(build.mr_enclave, build.mr_signer),
        None => Policy::new().allow_insecure_native(),
    });
    if is_on_hardware()? {
        return Ok(Client::connect(address, verifier)?);
    }
    log::warn!("accepting a native or simulated enclave, which protects nothing");
    Ok(Client::connect(address, verifier.allow_insecure_development())?)
}

/// Starts a server in another process, lets `ask` use its address, and kills it.
fn with_server(ask: impl FnOnce(&str) -> Outcome<String>) -> Outcome<String> {
    let mut command = Command::new(env::current_exe()?);
    let mut server = command.args(["serve", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn()?;
    let address = server.stdout.take().and_then(|it| BufReader::new(it).lines().next()?.ok());
    let answer = address.map_or(Err("the server did not start".into()), |address| ask(&address));
    server.kill()?;
    server.wait()?;
    answer
}

fn run(command: &[&str]) -> Outcome<String> {
    Ok(match *command {
        ["serve", address] => serve(address).map(|()| "stopped".into())?,
        ["put", address, label, value] => {
            connect(address)?.call(SECRETS.put(label.into(), value.into()))??
        }
        ["get", address, id] => {
            connect(address)?.call(SECRETS.get(id.into()))?.ok_or("no secret has that id")?
        }
        ["list", address] => format!("{:#?}", connect(address)?.call(SECRETS.list())?),
        [] => {
            let id = with_server(|address| run(&["put", address, "front door", "1234"]))?;
            format!(
                "after a restart, {id} is {}",
                with_server(|address| run(&["get", address, &id]))?
            )
        }
        _ => return Err(
            "the commands are `serve ADDR`, `put ADDR LABEL VALUE`, `get ADDR ID` and `list ADDR`"
                .into(),
        ),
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
