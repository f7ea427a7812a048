//! Starting and stopping the server.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use fastsgx_daemon::{event_log, log, log_start, raise_file_limit, StopSignals};
use fastsgx_keystore::{identity_file, initiate};
use fastsgx_keystore_protocol::host::{
    Damage, HANDSHAKE, LEFT, LOAD, OBJECT_FILE, READY, TOKEN_FILE,
};
use fastsgx_keystore_protocol::{decode, MAX_LEN, SERVER};
use fastsgx_trusted::channel::Session;
use fastsgx_untrusted::{
    ClientEvent, Config, Enclave, HostError, Listener, SocketFault, Worker, WorkerHandle,
};

use crate::audit::{AuditLog, Clients};
use crate::error::Result;
use crate::log_server::LogServer;
use crate::options::Serve;

/// The most threads of the server and all its clients together.
const MAX_THREADS: usize = 2048;
/// Generating a key of 4096 bits can take this long.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

pub fn serve(options: Serve) -> Result<()> {
    let stop_signals = StopSignals::block();
    raise_file_limit();
    let (Some(socket), Some(store)) = (&options.socket, &options.store) else {
        unreachable!("clap requires both")
    };
    // The file beside the socket must stay that server's.
    if UnixStream::connect(socket).is_ok() {
        return Err(format!("cannot use the socket {socket:?}: {}", SocketFault::InUse).into());
    }

    let enclave = options
        .enclave
        .as_ref()
        .map_or_else(|| Enclave::native(fastsgx_keystore_enclave::start_routine), Enclave::signed);
    let config = Config::default()
        .queue_capacity(8192)
        .max_buffer_len(MAX_LEN)
        .buffer_quota(4 << 20)
        // Every client maps the whole region. Replies need no room in a client's queue.
        .client_quotas(64, 64 << 10)
        .address_budget(1 << 30);
    let (runtime, mut main) = config
        .max_clients(options.max_clients.into())
        .max_workers(MAX_THREADS)
        .initialize([enclave.storage(store)])
        .map_err(|error| match error {
            HostError::Storage { source, .. } if source.kind() == ErrorKind::WouldBlock => {
                format!("another server has the store {store:?}")
            }
            HostError::Storage { source, .. } => {
                format!("cannot open the store {store:?}, which must be a folder: {source}")
            }
            other => other.to_string(),
        })?;
    let log = AuditLog::open(options.audit_log.clone().unwrap_or_else(|| store.join("audit.log")))?;
    let cores = || thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let workers =
        (0..options.workers.map_or_else(cores, usize::from)).map(|_| runtime.new_worker(SERVER));
    let workers = workers.collect::<std::result::Result<Vec<_>, _>>()?;

    load(&mut main, store)?;
    let clients = Arc::<Mutex<Clients>>::default();
    let session = handshake(&mut main)?;
    let log = LogServer { session, store: store.clone(), log, clients: Arc::clone(&clients) };
    let log = runtime.spawn_host_worker(|worker| log.run(worker))?;
    let identity = Identity::publish(socket, &main.call(SERVER, READY, &[])?.to_vec())?;

    let mut listener = Listener::new(socket)
        .observe(move |event| {
            clients.lock().unwrap_or_else(PoisonError::into_inner).note(event);
            if let ClientEvent::Left { eid, .. } = event {
                // This fails only if the enclave has, and the server then stops.
                let _ = main.notify(SERVER, LEFT, &eid.0.to_le_bytes());
            }
        })
        .observe(event_log(options.verbose));
    if let Some(admits) = options.admission.filter() {
        listener = listener.admit(admits);
    }
    runtime.listen(listener)?;
    log_start(socket, options.enclave.as_deref());

    while !workers.iter().chain([&log]).any(WorkerHandle::is_finished)
        && !stop_signals.wait(Duration::from_secs(1))
    {}
    drop(identity);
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

/// Returns the names of the store's files, tokens first.
fn names(store: &Path) -> io::Result<Vec<String>> {
    let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    let mut names =
        fs::read_dir(store)?.map(|entry| entry.map(name)).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| name.starts_with(TOKEN_FILE) || name.starts_with(OBJECT_FILE));
    names.sort_by_key(|name| (!name.starts_with(TOKEN_FILE), name.clone()));
    Ok(names)
}

/// Has the enclave load each file of the store, and logs those that it refuses.
fn load(worker: &mut Worker, store: &Path) -> Result<()> {
    let names =
        names(store).map_err(|error| format!("cannot read the store {store:?}: {error}"))?;
    let mut has_token = false;
    for name in &names {
        match decode(&worker.call(SERVER, LOAD, name.as_bytes())?.to_vec())? {
            Ok(()) => has_token |= name.starts_with(TOKEN_FILE),
            // Serving either could hide the other's keys for good.
            Err(damage @ Damage::SecondToken) => {
                return Err(format!("cannot load {:?}: {damage}", store.join(name)).into())
            }
            Err(damage) => log!("{:?} is left alone and not loaded: {damage}", store.join(name)),
        }
    }
    if !has_token && !names.is_empty() {
        return Err(format!("no token of the store {store:?} opens, so none of its keys can be used; restore it, or name another store").into());
    }
    Ok(())
}

fn handshake(worker: &mut Worker) -> Result<Session> {
    let mut session = initiate(worker)?;
    while let Some(frame) = session.take_outgoing() {
        session.open(&[], &mut worker.call(SERVER, HANDSHAKE, &frame)?.to_vec())?;
    }
    Ok(session)
}

/// The file with the key that clients know the enclave by. Dropping this removes it.
struct Identity(std::path::PathBuf);

impl Identity {
    fn publish(socket: &Path, key: &[u8]) -> Result<Self> {
        let path = identity_file(socket);
        // A socket's name may be that of any file, but this one is replaced only if it is a key too.
        if fs::metadata(&path).is_ok_and(|file| file.len() != key.len() as u64) {
            return Err(
                format!("{path:?} is in the way; remove it, or choose another socket").into()
            );
        }
        let unfinished = path.with_added_extension("unfinished");
        let _ = fs::remove_file(&unfinished);
        let write = |mut file: File| {
            file.set_permissions(Permissions::from_mode(0o644))?;
            file.write_all(key)?;
            file.sync_all()?;
            fs::rename(&unfinished, &path)
        };
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o644)
            .open(&unfinished)
            .and_then(write)
            .map_err(|error| {
                format!("cannot write {path:?}, in the socket's folder, which must exist: {error}")
            })?;
        Ok(Identity(path))
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
