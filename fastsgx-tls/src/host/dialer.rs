//! The sockets of enclaves that are clients.

use std::collections::HashMap;
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fastsgx_trusted::service::Dispatcher;
use fastsgx_untrusted::{HostError, Runtime, WorkerHandle};

use crate::dialing::{self, Dialing, DialingClient, DialingDispatcher, Exchanged};

/// With more sockets than this, the one that has been unused for longest is closed.
const MAX_SOCKETS: usize = 256;

/// Connects [`EnclaveClient`](crate::EnclaveClient)s to the servers that the host has named, and to no
/// others. Its clones share their sockets.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Dialer {
    servers: HashMap<String, String>,
    sockets: Arc<Mutex<Sockets>>,
}

#[derive(Debug, Default)]
struct Sockets {
    /// Each socket, and when it was last used.
    open: HashMap<u64, (Arc<TcpStream>, Instant)>,
    last_number: u64,
}

impl Dialer {
    /// Knows no server.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets enclaves reach `address`, a host and a port, by `name`.
    pub fn server(mut self, name: impl Into<String>, address: impl ToString) -> Self {
        self.servers.insert(name.into(), address.to_string());
        self
    }

    /// Serves on a new host worker, which takes no other service's requests. That worker blocks while a
    /// client waits for its server, so call this once for each client that may wait at the same time.
    ///
    /// A host that calls [`Dispatcher::serve`] takes every request. It must serve the pair of its own
    /// dispatcher and `DialingDispatcher(dialer)` instead.
    ///
    /// # Errors
    ///
    /// Those of [`Runtime::spawn_host_worker`].
    pub fn spawn(&self, runtime: &Runtime) -> Result<WorkerHandle, HostError> {
        let mut dispatcher = DialingDispatcher(self.clone());
        runtime.spawn_host_worker(move |worker| dispatcher.serve_only(worker, DialingClient::MID))
    }

    fn sockets(&self) -> MutexGuard<'_, Sockets> {
        self.sockets.lock().expect("no holder of the lock has panicked")
    }
}

impl Dialing for Dialer {
    fn connect(&mut self, name: &str) -> Result<u64, String> {
        let address = self.servers.get(name).ok_or(format!("the Dialer has no server {name:?}"))?;
        let socket = dialing::connect(address)
            .map_err(|error| format!("cannot connect to {address:?}: {error}"))?;
        let Sockets { open, last_number } = &mut *self.sockets();
        if open.len() >= MAX_SOCKETS {
            let oldest = open.values().map(|&(_, used)| used).min();
            open.retain(|_, &mut (_, used)| Some(used) != oldest);
        }
        *last_number += 1;
        open.insert(*last_number, (socket.into(), Instant::now()));
        Ok(*last_number)
    }

    fn exchange(
        &mut self,
        socket: u64,
        bytes: &[u8],
        timeout: Duration,
    ) -> Result<Exchanged, String> {
        let stream = {
            let mut sockets = self.sockets();
            let (stream, used) = sockets.open.get_mut(&socket).ok_or("the socket is closed")?;
            *used = Instant::now();
            Arc::clone(stream)
        };
        dialing::exchange(&stream, bytes, timeout).map_err(|error| error.to_string())
    }

    fn close(&mut self, socket: u64) {
        self.sockets().open.remove(&socket);
    }
}
