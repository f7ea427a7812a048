//! A client's socket, which the host holds if the client is an enclave.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use fastsgx_trusted::service;
use rustix::event::{poll, PollFd, PollFlags};
use serde::{Deserialize, Serialize};

/// The most bytes that one exchange writes or reads.
pub(crate) const EXCHANGE_LEN: usize = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// What an exchange with a socket has done.
#[derive(Debug, Serialize, Deserialize)]
pub enum Exchanged {
    /// It has written this many bytes.
    Wrote(usize),
    /// It has read these bytes. There are none at the end of the stream.
    Read(Vec<u8>),
    /// It could do neither in time.
    TimedOut,
}

/// The host's service for an enclave's outgoing connections, which `Dialer` implements. An error is a
/// text for a log.
#[service(name = "FastSGX dialing")]
pub trait Dialing {
    /// Connects to the server that the host knows by this name, and returns the socket's number.
    fn connect(&mut self, name: &str) -> Result<u64, String>;
    /// Writes some of `bytes`. If there are none, or the socket has no room, it reads.
    fn exchange(
        &mut self,
        socket: u64,
        bytes: &[u8],
        timeout: Duration,
    ) -> Result<Exchanged, String>;
    /// Closes a socket.
    fn close(&mut self, socket: u64);
}

/// Returns a socket that does not block, connected to the first of the addresses that answers.
pub(crate) fn connect(address: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let mut socket = Err(io::Error::new(ErrorKind::NotFound, "the name has no address"));
    for address in address.to_socket_addrs()? {
        socket = socket.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let socket = socket?;
    socket.set_nodelay(true)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// Does what [`Dialing::exchange`] says. A client that only wrote could wait for ever for a server that
/// waits for it to read.
pub(crate) fn exchange(
    mut socket: &TcpStream,
    bytes: &[u8],
    timeout: Duration,
) -> io::Result<Exchanged> {
    let mut wanted = PollFlags::IN;
    wanted.set(PollFlags::OUT, !bytes.is_empty());
    loop {
        // If the write has failed, the read finds the server's alert or the reason.
        if let Some(Ok(len)) = (!bytes.is_empty()).then(|| socket.write(bytes)) {
            return Ok(Exchanged::Wrote(len));
        }
        let mut sockets = [PollFd::new(&socket, wanted)];
        match poll(&mut sockets, timeout.try_into().ok().as_ref()) {
            Ok(0) => return Ok(Exchanged::TimedOut),
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut input = [0; EXCHANGE_LEN];
        match socket.read(&mut input) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            read => return Ok(Exchanged::Read(input[..read?].into())),
        }
    }
}
