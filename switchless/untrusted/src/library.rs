//! The sessions of a process, and their threads.
//!
//! The SDK's runtime calls `destroy` before it keeps other threads out of the enclave, and reports
//! nothing afterwards. Until it is done, those threads still use the session and the shared memory.
//! So a stopped session is kept, and a later `create` or `destroy` frees it once its enclave is
//! gone.

use std::io;
use std::mem::{self, MaybeUninit};
use std::sync::{mpsc, Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use switchless_common::Status;

use crate::thread_pool::{lock, ThreadPool};
use crate::{Config, EnclaveId, Event, Kind, Session, Urts};

/// How long `create` waits for the start callbacks, which may need a lock that its caller holds.
const START_WITHIN: Duration = Duration::from_millis(100);
/// How long `halt` waits for the calls that workers have accepted.
const HALT_WITHIN: Duration = Duration::from_millis(500);

#[derive(Debug)]
struct Record<U> {
    session: Arc<Session<U>>,
    /// `None` once it is stopped.
    threads: Option<Vec<JoinHandle<()>>>,
}

/// The library's state in one process.
#[derive(Debug)]
pub struct Library<U> {
    urts: U,
    records: Mutex<Vec<Record<U>>>,
}

impl<U: Urts> Library<U> {
    /// A library with no enclaves yet.
    pub const fn new(urts: U) -> Self {
        Library { urts, records: Mutex::new(Vec::new()) }
    }

    /// Starts an enclave's workers. The library keeps the session for as long as the enclave exists.
    pub fn create(&self, enclave: EnclaveId, config: &Config) -> Result<Arc<Session<U>>, Status> {
        self.free_stopped();
        let session = Arc::new(Session::new(self.urts.clone(), enclave, config));
        let mut threads = Vec::new();
        if let Err(error) = start(&session, config, &mut threads) {
            self.urts.warn(format_args!("cannot start a worker: {error}; ask for fewer"));
            stop(&session, threads);
            return Err(Status::UNEXPECTED);
        }
        lock(&self.records).push(Record { session: Arc::clone(&session), threads: Some(threads) });
        Ok(session)
    }

    /// Lets the calls that workers have accepted finish, and ends the workers. Two threads may
    /// destroy one enclave at once, so the address is only compared.
    pub fn destroy(&self, session: *const Session<U>) {
        let running = (lock(&self.records).iter_mut())
            .find(|record| Arc::as_ptr(&record.session) == session)
            .and_then(|record| Some((Arc::clone(&record.session), record.threads.take()?)));
        match running {
            // A forked child has none of the threads.
            Some((session, threads)) if session.shared.is_forked() => mem::forget(threads),
            Some((session, threads)) => {
                stop(&session, threads);
                self.free_stopped();
            }
            None => {}
        }
    }

    /// Puts every worker to sleep outside its enclave, so that all later calls fall back. Returns
    /// `false` if one has not finished its call in time.
    pub fn halt(&self) -> bool {
        let sessions: Vec<_> = (lock(&self.records).iter())
            .filter(|record| !record.session.shared.is_forked())
            .map(|record| Arc::clone(&record.session))
            .collect();
        let pools = || sessions.iter().flat_map(|session| session.pools());
        pools().for_each(ThreadPool::halt);
        let start = Instant::now();
        while !pools().all(ThreadPool::is_idle) {
            if start.elapsed() > HALT_WITHIN {
                return false;
            }
            thread::sleep(Duration::from_micros(100));
        }
        true
    }

    fn free_stopped(&self) {
        let stopped: Vec<EnclaveId> = (lock(&self.records).iter())
            .filter(|record| record.threads.is_none())
            .map(|record| record.session.enclave)
            .collect();
        // The runtime takes a lock of its own to answer, so ours is not held.
        for enclave in stopped.into_iter().filter(|&enclave| self.urts.is_gone(enclave)) {
            lock(&self.records).retain(|record| record.session.enclave != enclave);
        }
    }
}

fn start<U: Urts>(
    session: &Arc<Session<U>>,
    config: &Config,
    threads: &mut Vec<JoinHandle<()>>,
) -> io::Result<()> {
    let (starting, all_started) = mpsc::channel::<()>();
    for (number, pool) in session.pools().into_iter().enumerate() {
        let name = if pool.kind == Kind::Trusted { "fastsgx-tworker" } else { "fastsgx-uworker" };
        for _ in 0..pool.size {
            let (session, starting) = (Arc::clone(session), starting.clone());
            let builder = thread::Builder::new().name(name.into()).stack_size(c_stack_size());
            threads.push(builder.spawn(move || {
                let pool = session.pools()[number];
                pool.report(Event::Start);
                drop(starting);
                pool.work(|| session.serve(pool.kind));
            })?);
        }
    }
    if config.settings.ocalls_await_sleepers() {
        let (session, builder) =
            (Arc::clone(session), thread::Builder::new().name("fastsgx-watcher".into()));
        threads.push(builder.spawn(move || session.untrusted.watch())?);
    }
    drop(starting);
    let _ = all_started.recv_timeout(START_WITHIN);
    Ok(())
}

fn stop<U: Urts>(session: &Session<U>, threads: Vec<JoinHandle<()>>) {
    session.pools().into_iter().for_each(ThreadPool::stop);
    // A callback may destroy the enclave, on a worker's own thread.
    let own = thread::current().id();
    for worker in threads.into_iter().filter(|worker| worker.thread().id() != own) {
        let _ = worker.join();
    }
}

/// Returns a C thread's stack size, which exceeds a Rust thread's. OCALL arguments go on the stack.
#[allow(unsafe_code)]
fn c_stack_size() -> usize {
    let (mut attributes, mut size) = (MaybeUninit::uninit(), 0);
    // SAFETY: it writes one set of attributes, and cannot fail on Linux.
    unsafe { libc::pthread_attr_init(attributes.as_mut_ptr()) };
    // SAFETY: it reads those attributes, and writes one size.
    unsafe { libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut size) };
    // SAFETY: the attributes are initialized, and not used again.
    unsafe { libc::pthread_attr_destroy(attributes.as_mut_ptr()) };
    size
}
