//! The server's end of a client's socket, over which the client's children can attach too.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::net::RecvFlags;

use super::listener::Credentials;
use super::sys;

/// Whoever has the socket's other end attaches with these credentials.
pub(super) struct Connection {
    pub(super) socket: UnixStream,
    pub(super) credentials: Credentials,
}

pub(super) enum Received {
    Byte,
    /// A forked child's own connection.
    Child(Connection),
    End,
}

impl Connection {
    /// It never blocks, since a client that has made the pair could read from this end too.
    pub(super) fn receive(&self) -> Received {
        let received = sys::receive(&self.socket, &mut [0], RecvFlags::DONTWAIT);
        let Ok((1, mut files)) = received else { return Received::End };
        let Some(file) = files.pop() else { return Received::Byte };
        let socket = UnixStream::from(OwnedFd::from(file));
        // The kernel names the process that has made the pair.
        sys::credentials(&socket).map_or(Received::Byte, |Credentials { pid, .. }| {
            let credentials = Credentials { pid, ..self.credentials.clone() };
            Received::Child(Connection { socket, credentials })
        })
    }
}
