//! Serves POSIX semaphores from an SGX enclave.

mod options;
mod sys;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use fastsgx_semaphore::{Client, Server};
use fastsgx_untrusted::{ClientEvent, Credentials, Enclave, Mode};
use options::Options;

/// Writes a line to standard error. Serving goes on if nobody reads it.
macro_rules! log {
    ($($text:tt)*) => {{
        let _ = io::stderr().write_all(format!("fastsgx-semd: {}\n", format_args!($($text)*)).as_bytes());
    }};
}

fn main() -> ExitCode {
    let options = Options::parse();
    match if options.stats { print_statistics(&options) } else { serve(options) } {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn print_statistics(options: &Options) -> Result<(), Box<dyn Error>> {
    let now = Client::connect(&options.socket)?.statistics()?;
    let lines = [
        ("clients", now.clients.saturating_sub(1)),
        ("semaphores", now.semaphores),
        ("waiters", now.waiters),
        ("waits", now.waits),
        ("blocked", now.blocked),
        ("posts", now.posts),
        ("refused", now.refused),
    ];
    let text: String = lines.map(|(name, value)| format!("{name} {value}\n")).concat();
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn serve(options: Options) -> Result<(), Box<dyn Error>> {
    let stop_signals = sys::StopSignals::block();
    sys::raise_file_limit();
    let Options { socket, enclave, verbose, .. } = &options;
    let server = match enclave {
        Some(image) => Server::new(socket, Enclave::signed(image)),
        None => Server::native(socket),
    };
    let verbose = *verbose;
    let server =
        server.max_clients(options.max_clients.into()).max_threads(options.max_threads.into());
    let mut server = server.observe(move |event| log_event(event, verbose));
    if let Some(admits) = options.guests() {
        server = server.admit(admits);
    }
    let serving = server.start()?;
    match enclave {
        Some(_) if Mode::from_env() == Ok(Mode::Simulation) => {
            log!("serving at {socket:?} in simulation, which protects nothing")
        }
        Some(image) => log!("serving at {socket:?} from the enclave {image:?}"),
        None => log!("serving at {socket:?} natively, which protects nothing"),
    }
    while !serving.has_failed() && !stop_signals.wait(Duration::from_secs(1)) {}
    serving.stop()?;
    log!("stopped");
    Ok(())
}

fn log_event(event: &ClientEvent<'_>, verbose: bool) {
    let name = |who: &Credentials| format!("process {} of user {}", who.pid, who.uid);
    match event {
        ClientEvent::Refused { credentials, fault, .. } => {
            log!("refused {}: {fault}", name(credentials))
        }
        ClientEvent::Attached { eid, credentials, .. } if verbose => {
            log!("{} is {eid}", name(credentials))
        }
        ClientEvent::Left { eid, .. } if verbose => log!("{eid} has left"),
        _ => {}
    }
}
