//! What the enclave's workers share.

use std::sync::{Mutex, MutexGuard, OnceLock};

use fastsgx_tls::{Certificate, Key, Port, Server};

/// The most proxies. With the control and the sharing worker, they fill the enclave's threads.
pub const MAX_WORKERS: u16 = 16;
/// The most connections of all proxies together.
pub const MAX_CONNECTIONS: u32 = 16_384;
/// The port of the server that gives the key to other machines.
pub const SHARING_PORT: Port = Port(0);

/// Returns the port of a proxy. They are counted from zero.
pub fn proxy_port(index: u16) -> Port {
    Port(1 + index)
}

/// The SHA-256 of the secret by which the machines of one site know each other.
pub(crate) type SecretHash = [u8; 32];

pub(crate) enum Job {
    Control,
    Proxy(Server),
    Share(Server, SecretHash),
}

/// The site's key, and what the proxies present.
pub(crate) struct Site {
    pub(crate) key: Key,
    pub(crate) certificate: Certificate,
    /// The PEM that an authority has issued for the key, once one is installed.
    pub(crate) issued: Mutex<Option<Vec<u8>>>,
}

pub(crate) struct State {
    jobs: Mutex<Vec<Job>>,
    pub(crate) site: OnceLock<Site>,
}

impl Default for State {
    fn default() -> Self {
        State { jobs: Mutex::new(vec![Job::Control]), site: OnceLock::new() }
    }
}

impl State {
    pub(crate) fn take_job(&self) -> Option<Job> {
        lock(&self.jobs).pop()
    }

    pub(crate) fn add_jobs(&self, jobs: impl IntoIterator<Item = Job>) {
        lock(&self.jobs).extend(jobs);
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of the lock has panicked")
}
