//! Serves POSIX semaphores from an SGX enclave.

mod options;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use fastsgx_daemon::{event_log, log, print_stats, Daemon, Format, Metric, UnixSocket};
use fastsgx_semaphore::{Client, Server};
use fastsgx_untrusted::Enclave;
use options::Options;

fn main() -> ExitCode {
    fastsgx_daemon::main(|options: Options| match options.stats {
        Some(format) => stats(&options.socket, format),
        None => serve(&options),
    })
}

fn stats(socket: &Path, format: Format) -> Result<(), Box<dyn Error>> {
    let now = Client::connect(socket)?.statistics()?;
    let metrics = vec![
        Metric::gauge(
            "clients",
            now.clients.saturating_sub(1),
            "Attached clients, without the one that asks.",
        ),
        Metric::gauge("semaphores", now.semaphores, "Semaphores that exist."),
        Metric::gauge("waiters", now.waiters, "Waits that are blocked now."),
        Metric::counter("waits", now.waits, "Waits that have taken a token."),
        Metric::counter("blocked", now.blocked, "Waits that had to block."),
        Metric::counter("posts", now.posts, "Posts to semaphores."),
        Metric::counter("refused", now.refused, "Malformed, forged or forbidden requests."),
    ];
    print_stats(socket, format, "fastsgx_semd", metrics)
}

fn serve(options: &Options) -> Result<(), Box<dyn Error>> {
    let daemon = Daemon::init();
    let mut socket = UnixSocket::passed_or(&options.socket)?;
    let server = match &options.enclave {
        Some(image) => Server::new(&socket.path, Enclave::signed(image)),
        None => Server::native(&socket.path),
    };
    let mut server = server
        .listener(|listener| socket.hand_to(listener))
        .max_clients(options.max_clients.into())
        .max_threads(options.max_threads.into())
        .observe(event_log(options.verbose));
    if let Some(admits) = options.admission.filter() {
        server = server.admit(admits);
    }
    let serving = server.start()?;
    daemon.run(&socket.path, options.enclave.as_deref(), || serving.has_failed(), || ());
    serving.stop()?;
    log!("stopped");
    Ok(())
}
