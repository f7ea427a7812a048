//! Ends TLS in an SGX enclave, in front of an unmodified server.

mod files;
mod options;

use std::error::Error;
use std::net::TcpListener;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use fastsgx_attest::Quoter;
use fastsgx_daemon::{
    exit_code, forward_logs, log, log_start, raise_file_limit, Signal, StopSignals,
};
use fastsgx_tls::{Dialer, Relay, RelayHandle};
use fastsgx_tlsd_enclave::{
    proxy_port, start_routine, ControlClient, MAX_JOINING, PEER, SHARING_PORT,
};
use fastsgx_untrusted::{initialize, Eid, Enclave, Mode, Runtime, Worker};

use files::{CERTIFICATE, REQUEST};
use options::{Addresses, Options};

const ENCLAVE: Eid = Eid(1);
const CONTROL: ControlClient = ControlClient(ENCLAVE);

fn main() -> ExitCode {
    exit_code(run(&Options::parse()))
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let signals = StopSignals::block_with_hangup();
    forward_logs();
    let descriptors = raise_file_limit();
    let listener = bind(&options.listen)?;
    let sharing = options.share.as_ref().map(bind).transpose()?;
    let address = listener.local_addr()?;

    let (runtime, mut main) = load(options)?;
    let mut workers = vec![runtime.new_worker(ENCLAVE)?];
    if !start(options, &mut main, &signals)? {
        // A shutdown would wait for the worker that waits for the other machine.
        std::mem::forget(runtime);
        return Ok(());
    }
    for _ in 0..options.workers + u16::from(sharing.is_some()) {
        workers.push(runtime.new_worker(ENCLAVE)?);
    }
    let relay = Relay::new(listener)
        .backend(options.backend.0.iter().copied())
        .proxy_protocol(options.proxy_protocol)
        .idle_timeout(Duration::from_secs(options.idle_timeout))
        .max_connections(descriptors.saturating_sub(spare_descriptors(options)) / 2);
    let mut relays = Vec::new();
    for index in 0..options.workers {
        relays.push(relay.try_clone()?.start(&runtime, ENCLAVE, proxy_port(index))?);
    }
    if let Some(sharing) = sharing {
        log!("sharing the key at {}", sharing.local_addr()?);
        let relay = Relay::new(sharing).idle_timeout(Duration::from_secs(60));
        relays.push(relay.start(&runtime, ENCLAVE, SHARING_PORT)?);
    }
    log_start(address, options.enclave.as_deref());

    while !(workers.iter().any(|it| it.is_finished()) || relays.iter().any(|it| it.is_finished())) {
        match signals.next(Duration::from_secs(1)) {
            Some(Signal::Stop) => break,
            Some(Signal::Hangup) => match reload(&options.store, &mut main) {
                Ok(()) => log!("presenting the new {CERTIFICATE}"),
                Err(error) => log!("keeping the present certificate: {error}"),
            },
            None => {}
        }
    }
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
    16 + 4 * usize::from(options.workers) + sharing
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
    let (runtime, main) = initialize([enclave.storage(&options.store)])?;
    quoter.spawn(&runtime)?;
    if let Some(address) = &options.join {
        Dialer::new().server(PEER, address).spawn(&runtime)?;
    }
    Ok((runtime, main))
}

/// Has the enclave open its key, and writes the store's public files. Returns `false` if a signal to stop
/// comes first.
fn start(
    options: &Options,
    main: &mut Worker,
    signals: &StopSignals,
) -> Result<bool, Box<dyn Error>> {
    let Options { store, names, workers, .. } = options;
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
        if let Some(Signal::Stop) = signals.next(Duration::from_millis(10)) {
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
