//! Socket activation: the listening socket that a service manager passes to a daemon.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use fastsgx_untrusted::Listener;
use rustix::net::sockopt::{socket_acceptconn, socket_domain, socket_type};
use rustix::net::{AddressFamily, SocketType};

use crate::sys::take_passed_files;

/// The Unix socket that a daemon's clients attach through.
pub struct UnixSocket {
    pub path: PathBuf,
    passed: Option<UnixListener>,
}

impl UnixSocket {
    /// Returns the socket that the service manager has passed, or else one to be bound at `path`.
    pub fn passed_or(path: &Path) -> Result<Self, String> {
        let Some(socket) = passed_socket(&[AddressFamily::UNIX], "Unix stream")? else {
            return Ok(UnixSocket { path: path.into(), passed: None });
        };
        let socket = UnixListener::from(socket);
        let path = socket.local_addr().ok().and_then(|it| it.as_pathname().map(PathBuf::from));
        let path = path.ok_or("the service manager must pass a socket that has a path")?;
        Ok(UnixSocket { path, passed: Some(socket) })
    }

    pub fn is_passed(&self) -> bool {
        self.passed.is_some()
    }

    /// Has `listener` accept on the passed socket, if there is one.
    pub fn hand_to(&mut self, listener: Listener) -> Listener {
        match self.passed.take() {
            Some(socket) => listener.bound(socket),
            None => listener,
        }
    }
}

/// Returns the TCP socket that the service manager has passed, if any.
pub fn passed_tcp_socket() -> Result<Option<TcpListener>, String> {
    Ok(passed_socket(&[AddressFamily::INET, AddressFamily::INET6], "TCP")?.map(TcpListener::from))
}

fn passed_socket(families: &[AddressFamily], kind: &str) -> Result<Option<OwnedFd>, String> {
    let mut files = take_passed_files()
        .map_err(|error| format!("cannot take the service manager's socket: {error}"))?;
    let fits = |file: &OwnedFd| {
        socket_domain(file).is_ok_and(|family| families.contains(&family))
            && socket_type(file) == Ok(SocketType::STREAM)
            && socket_acceptconn(file) == Ok(true)
    };
    if files.len() > 1 || !files.iter().all(fits) {
        return Err(format!("the service manager must pass exactly one listening {kind} socket"));
    }
    Ok(files.pop())
}
