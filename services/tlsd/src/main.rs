//! Ends TLS in an SGX enclave, in front of an unmodified server.

mod files;
mod options;

use std::error::Error;
use std::net::TcpListener;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use fastsgx_attest::Quoter;
use fastsgx_daemon::{event_log, log, passed_tcp_socket, print_stats, Daemon};
use fastsgx_tls::{Dialer, Relay, RelayHandle};
use fastsgx_tlsd_enclave::{
    proxy_port, start_routine, ControlClient, MAX_JOINING, PEER, SHARING_PORT,
};
use fastsgx_untrusted::{Config, Eid, Enclave, Listener, Mode, Runtime, Worker};

use files::{CERTIFICATE, REQUEST};
use options::{Addresses, Options};

const ENCLAVE: Eid = Eid(1);
const CONTROL: ControlClient = ControlClient(ENCLAVE);
/// The socket that the packaged service has.
const STATS_SOCKET: &str = "/run/fastsgx-tlsd/stats";
/// How many commands can read the statistics at one time.
const STATS_CLIENTS: usize = 4;

fn main() -> ExitCode {
    fastsgx_daemon::main(|options: Options| match options.stats {
        Some(format) => {
            let socket = options.socket.unwrap_or(STATS_SOCKET.into());
            print_stats(&socket, format, "fastsgx_tlsd", Vec::new())
        }
        None => serve(&options),
    })
}

fn serve(options: &Options) -> Result<(), Box<dyn Error>> {
    let daemon = Daemon::init();
    let listener = match passed_tcp_socket()? {
        Some(listener) => listener,
        None => bind(
            options
                .listen
                .as_ref()
                .ok_or("give --listen, or have the service manager pass a socket")?,
        )?,
    };
    let sharing = options.share.as_ref().map(bind).transpose()?;
    let address = listener.local_addr()?;

    let (runtime, mut main) = load(options)?;
    let mut workers = vec![runtime.new_worker(ENCLAVE)?];
    if !start(options, &mut main, &daemon)? {
        // A shutdown would wait for the worker that waits for the other machine.
        std::mem::forget(runtime);
        return Ok(());
    }
    for _ in 0..options.workers + u16::from(sharing.is_some()) {
        workers.push(runtime.new_worker(ENCLAVE)?);
    }
    let relay = Relay::new(listener)
        .backend(options.backend.iter().flat_map(|it| &it.0).copied())
        .proxy_protocol(options.proxy_protocol)
        .idle_timeout(Duration::from_secs(options.idle_timeout))
        .max_connections(daemon.file_limit.saturating_sub(spare_descriptors(options)) / 2);
    let mut relays = Vec::new();
    for index in 0..options.workers {
        relays.push(relay.try_clone()?.start(&runtime, ENCLAVE, proxy_port(index))?);
    }
    if let Some(sharing) = sharing {
        log!("sharing the key at {}", sharing.local_addr()?);
        let relay = Relay::new(sharing).idle_timeout(Duration::from_secs(60));
        relays.push(relay.start(&runtime, ENCLAVE, SHARING_PORT)?);
    }
    if let Some(socket) = &options.socket {
        // A client maps the region, and so can read the plaintext. No other user may be admitted.
        runtime
            .listen(Listener::new(socket).admit(|who| who.uid == 0).observe(event_log(false)))?;
    }

    let has_failed =
        || workers.iter().any(|it| it.is_finished()) || relays.iter().any(|it| it.is_finished());
    daemon.run(address, options.enclave.as_deref(), has_failed, || {
        match reload(options.store(), &mut main) {
            Ok(()) => log!("presenting the new {CERTIFICATE}"),
            Err(error) => log!("keeping the present certificate: {error}"),
        }
    });
    relays.iter().for_each(RelayHandle::stop);
    let relayed = relays.into_iter().try_for_each(RelayHandle::join);
    // If the enclave has failed, its workers tell why.
    workers.iter().for_each(|worker| worker.stop());
    workers.into_iter().try_for_each(|worker| worker.join()).and(relayed)?;
    runtime.shutdown()?;
    Ok(())
}

/// Returns how many descriptors the daemon needs beside the two of each connection.
fn spare_descriptors(options: &Options) -> usize {
    let sharing = options.share.as_ref().map_or(0, |_| 4 + MAX_JOINING as usize);
    let stats = options.socket.as_ref().map_or(0, |_| 4 + 2 * STATS_CLIENTS);
    16 + 4 * usize::from(options.workers) + sharing + stats
}

fn bind(Addresses(addresses): &Addresses) -> Result<TcpListener, String> {
    TcpListener::bind(&addresses[..])
        .map_err(|error| format!("cannot listen at {addresses:?}: {error}"))
}

/// Loads the enclave, and starts the host's services for it.
fn load(options: &Options) -> Result<(Runtime, Worker), Box<dyn Error>> {
    let (enclave, quoter) = match &options.enclave {
        Some(image) if Mode::from_env()? == Mode::Hardware => {
            (Enclave::signed(image), Quoter::intel())
        }
        Some(image) => (Enclave::signed(image), Quoter::insecure_development()?),
        None => (Enclave::native(start_routine), Quoter::insecure_development()?),
    };
    let clients = options.socket.as_ref().map_or(0, |_| STATS_CLIENTS);
    let config = Config::default().max_clients(clients).client_quotas(64, 64 << 10);
    let (runtime, main) = config.initialize([enclave.storage(options.store())])?;
    quoter.spawn(&runtime)?;
    if let Some(address) = &options.join {
        Dialer::new().server(PEER, address).spawn(&runtime)?;
    }
    Ok((runtime, main))
}

/// Has the enclave open its key, and writes the store's public files. Returns `false` if a signal to stop
/// comes first.
fn start(options: &Options, main: &mut Worker, daemon: &Daemon) -> Result<bool, Box<dyn Error>> {
    let (Options { names, workers, .. }, store) = (options, options.store());
    let secret = options.secret.as_deref().map(files::read_secret).transpose()?;
    let installed = files::read_certificate(store)?;
    let call = CONTROL.start(fastsgx_tlsd_enclave::Options {
        names: if names.is_empty() { vec!["localhost".into()] } else { names.clone() },
        issued: installed.clone(),
        workers: *workers,
        join: options.join.as_ref().and(secret.clone()),
        share: options.share.as_ref().and(secret),
    });
    let call = call.start(main)?;
    while !call.is_ready() {
        if daemon.is_stopped_within(Duration::from_millis(10)) {
            return Ok(false);
        }
    }
    let started = call.collect(main)?;
    let started =
        started.map_err(|error| format!("cannot start with the store {store:?}: {error}"))?;

    // A start with no names keeps the request that has the site's.
    if !names.is_empty() || !store.join(REQUEST).exists() {
        // A store that is read-only can still serve.
        files::write(store, REQUEST, started.request.as_bytes())
            .unwrap_or_else(|error| log!("{error}"));
    }
    match started.issued {
        Some(joined) if installed.is_none() => files::write(store, CERTIFICATE, &joined)?,
        Some(_) => {}
        None => log!("the store has no {CERTIFICATE}, so the certificate is the attested one"),
    }
    Ok(true)
}

fn reload(store: &Path, main: &mut Worker) -> Result<(), Box<dyn Error>> {
    let pem = files::read_certificate(store)?.ok_or(format!("the store has no {CERTIFICATE}"))?;
    Ok(CONTROL.install(pem).call(main)?.map_err(|error| format!("{CERTIFICATE}: {error}"))?)
}
