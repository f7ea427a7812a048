//! Starting and stopping the server.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc::{sync_channel, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use fastsgx_attest::{Quoter, QuotingDispatcher};
use fastsgx_daemon::{event_log, log, Daemon, UnixSocket};
use fastsgx_keystore::socket::{DEFAULT, IDENTITY, OWNER};
use fastsgx_keystore_protocol::host::{Notice, Process, Started};
use fastsgx_keystore_protocol::{decode, MAX_LEN, SERVER};
use fastsgx_trusted::service::Dispatcher;
use fastsgx_untrusted::{
    ClientEvent, Config, Enclave, HostError, Listener, Mode, Request, Runtime, SocketFault, Worker,
    WorkerHandle,
};
use ring::rand::{generate, SystemRandom};

use crate::audit::AuditLog;
use crate::error::Result;
use crate::log_server::{Channel, LogServer};
use crate::options::Serve;
use crate::published::Published;

/// The most threads of the server and all its clients together.
const MAX_THREADS: usize = 2048;
/// Generating a key of 4096 bits can take this long.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

pub fn serve(options: Serve) -> Result<()> {
    let daemon = Daemon::init();
    let mut socket = UnixSocket::passed_or(options.socket.as_deref().unwrap_or(DEFAULT.as_ref()))?;
    check_socket(&socket)
        .map_err(|cause| format!("cannot use the socket {:?}: {cause}", socket.path))?;
    let store = options.store.as_ref().expect("clap requires it");

    let (runtime, mut main) = load(&options, store)?;
    let cores = || thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let workers =
        (0..options.workers.map_or_else(cores, usize::from)).map(|_| runtime.new_worker(SERVER));
    let workers = workers.collect::<std::result::Result<Vec<_>, _>>()?;
    let channel = Channel::open(&mut main)?;
    let published = start(&mut main, &channel, &socket.path, store)?;

    let log = options.audit_log.clone().unwrap_or_else(|| store.join("audit.log"));
    let log = AuditLog::open(log, store, options.audit_log_size)?;
    let quoter = spawn_quoter(&runtime, options.enclave.is_some())?;
    let log = LogServer { channel: channel.clone(), log, quoter };
    let log = runtime.spawn_host_worker(|worker| log.run(worker))?;

    let main = Arc::new(Mutex::new(Some(main)));
    let teller = Arc::clone(&main);
    let mut listener = Listener::new(&socket.path)
        .observe(move |event| tell_of_client(&teller, &channel, event))
        .observe(event_log(options.verbose));
    if let Some(admits) = options.admission.filter() {
        listener = listener.admit(admits);
    }
    runtime.listen(socket.hand_to(listener))?;

    let has_failed = || workers.iter().chain([&log]).any(WorkerHandle::is_finished);
    // SIGHUP asks for nothing, since the audit log is opened anew for each write.
    daemon.run(&socket.path, options.enclave.as_deref(), has_failed, || ());
    drop(published);
    // A notice would wait for ever once the enclave's workers have stopped.
    drop(main.lock().map(|mut main| main.take()));
    // A change that is under way must still reach the audit log, which a shutdown closes.
    workers.iter().for_each(WorkerHandle::stop);
    let start = Instant::now();
    while !workers.iter().all(WorkerHandle::is_finished) && start.elapsed() < STOP_TIMEOUT {
        thread::sleep(Duration::from_millis(1));
    }
    runtime.shutdown()?;
    workers.into_iter().chain([log]).try_for_each(WorkerHandle::join)?;
    log!("stopped");
    Ok(())
}

/// Checks that this server may write the files beside the socket, and that clients will accept them.
fn check_socket(socket: &UnixSocket) -> Result<()> {
    if socket.is_passed() {
        if fs::metadata(&socket.path)?.uid() != rustix::process::geteuid().as_raw() {
            return Err("it must belong to the server's user; set SocketUser in its unit".into());
        }
    } else if UnixStream::connect(&socket.path).is_ok() {
        return Err(SocketFault::InUse.to_string().into());
    }
    Ok(())
}

fn load(options: &Serve, store: &Path) -> Result<(Runtime, Worker)> {
    let native = || Enclave::native(fastsgx_keystore_enclave::start_routine);
    let enclave = options.enclave.as_ref().map_or_else(native, Enclave::signed);
    let config = Config::default()
        .queue_capacity(8192)
        .max_buffer_len(MAX_LEN)
        .buffer_quota(4 << 20)
        // Every client maps the whole region. Replies need no room in a client's queue.
        .client_quotas(64, 64 << 10)
        .address_budget(1 << 30)
        .max_clients(options.max_clients.into())
        .max_workers(MAX_THREADS);
    config.initialize([enclave.storage(store)]).map_err(|error| match error {
        HostError::Storage { source, .. } if source.kind() == ErrorKind::WouldBlock => {
            format!("another server has the store {store:?}").into()
        }
        HostError::Storage { source, .. } => {
            format!("cannot open the store {store:?}, which must be a folder: {source}").into()
        }
        other => other.into(),
    })
}

/// Has the enclave load the store, and publishes what clients need.
fn start(
    main: &mut Worker,
    channel: &Channel,
    socket: &Path,
    store: &Path,
) -> Result<[Published; 2]> {
    let owner = generate(&SystemRandom::new()).map_err(|_| "there are no random bytes")?.expose();
    let started: Started = decode(&channel.tell(main, &Notice::Start(owner))?)?;
    let identity = started.map_err(|cause| format!("cannot serve the store {store:?}: {cause}"))?;
    Ok([
        Published::new(socket, IDENTITY, 0o644, identity)?,
        Published::new(socket, OWNER, 0o600, owner)?,
    ])
}

/// Starts a worker that makes quotes, for as long as the returned sender lasts.
fn spawn_quoter(runtime: &Runtime, is_signed: bool) -> Result<SyncSender<Request>> {
    let mut quoter = QuotingDispatcher(match is_signed && Mode::from_env()? == Mode::Hardware {
        true => Quoter::intel(),
        false => Quoter::insecure_development()?,
    });
    let (sender, requests) = sync_channel(8);
    runtime.spawn_host_worker(move |worker| {
        // The enclave has been told of any error.
        requests.into_iter().for_each(|request| _ = quoter.dispatch(worker, request));
        Ok(())
    })?;
    Ok(sender)
}

fn tell_of_client(main: &Mutex<Option<Worker>>, channel: &Channel, event: &ClientEvent<'_>) {
    let notice = match event {
        ClientEvent::Attached { eid, credentials, .. } => {
            let process = Process { pid: credentials.pid, uid: credentials.uid };
            Notice::Attached { client: eid.0, process }
        }
        ClientEvent::Left { eid, .. } => Notice::Left { client: eid.0 },
        _ => return,
    };
    if let Ok(Some(main)) = main.lock().as_deref_mut() {
        // This fails only if the enclave has, and the server then stops.
        let _ = channel.tell(main, &notice);
    }
}
