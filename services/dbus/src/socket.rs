//! The socket to a bus, which skips every message that cannot be parsed.
//!
//! A bus forwards some messages on which zbus's own reader disconnects: one that the sender's name
//! has made too long, and one with more descriptors than this process can open. This reader finds
//! the next message from the lengths alone, and never takes a descriptor.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::num::NonZeroUsize;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::Arc;

use zbus::address::transport::{Transport, UnixSocket};
use zbus::connection::socket::{BoxedSplit, ReadHalf, Split, WriteHalf};
use zbus::connection::Builder;
use zbus::export::async_trait::async_trait;
use zbus::{Address, Message, MessageStream};
use zruntime::{AsyncIo, Shared, SharedRuntime};

/// The part of a header that holds the lengths of the rest.
const FIXED_HEADER_LEN: usize = 16;
const MAX_MESSAGE_LEN: u64 = 128 << 20;

/// The messages that zbus reads beyond a full inbox, whatever their size.
const READ_AHEAD: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// Connects to `address`, or to the session bus. A transport other than a Unix socket is left to zbus.
pub(crate) async fn connect(
    runtime: &SharedRuntime,
    address: Option<&str>,
) -> zbus::Result<MessageStream> {
    let address = address.map_or_else(Address::session, str::parse)?;
    let builder = match address.transport() {
        Transport::Unix(unix) => Builder::socket(open(runtime, unix.path()).await?),
        _ => Builder::address(address.clone()),
    };
    let stream = builder.max_queued(READ_AHEAD).build_message_stream().await?;
    let bus = zbus::Connection::from(&stream);
    if address.guid().is_some_and(|guid| guid.as_str() != bus.server_guid().as_str()) {
        return Err(zbus::Error::Handshake("the bus's GUID is not that of the address".into()));
    }
    Ok(stream)
}

async fn open(runtime: &SharedRuntime, path: &UnixSocket) -> zbus::Result<BoxedSplit> {
    let name = match path {
        UnixSocket::File(path) => SocketAddr::from_pathname(path)?,
        UnixSocket::Abstract(name) => SocketAddr::from_abstract_name(name.as_bytes())?,
        _ => return Err(zbus::Error::Unsupported),
    };
    let stream = zruntime::unblock(move || UnixStream::connect_addr(&name)).await?;
    let buffered = BufReader::new(stream.try_clone()?);
    let socket = Arc::new(AsyncIo::new(runtime, stream)?);
    let reader: Box<dyn ReadHalf> = Box::new(Reader { socket: Arc::clone(&socket), buffered });
    let writer: Box<dyn WriteHalf> = Box::new(Writer(socket));
    Ok(Split::new(reader, writer))
}

#[derive(Debug)]
struct Reader {
    socket: Arc<AsyncIo<UnixStream, Shared>>,
    /// The same socket. The kernel closes the descriptors that arrive with a plain read.
    buffered: BufReader<UnixStream>,
}

impl Reader {
    /// Reads until `bytes` has at least `len` bytes.
    async fn fill(&mut self, bytes: &mut Vec<u8>, len: usize) -> io::Result<()> {
        bytes.reserve_exact(len.saturating_sub(bytes.len()));
        let read = |_: &UnixStream| {
            let missing = len.saturating_sub(bytes.len());
            (&mut self.buffered).take(missing as u64).read_to_end(bytes)
        };
        self.socket.read_with(read).await?;
        (bytes.len() >= len).then_some(()).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    /// Removes the next `len` bytes from the input, which begins with those in `pending`.
    async fn take(&mut self, pending: &mut Vec<u8>, len: usize) -> io::Result<Vec<u8>> {
        self.fill(pending, len).await?;
        let rest = pending.split_off(len);
        Ok(std::mem::replace(pending, rest))
    }
}

#[async_trait]
impl ReadHalf for Reader {
    async fn receive_message(
        &mut self,
        _position: u64,
        pending: &mut Vec<u8>,
        _descriptors: &mut Vec<OwnedFd>,
    ) -> zbus::Result<Message> {
        loop {
            self.fill(pending, FIXED_HEADER_LEN).await?;
            let len = message_len(pending)?;
            if len > MAX_MESSAGE_LEN {
                for start in (0..len).step_by(1 << 20) {
                    self.take(pending, (len - start).min(1 << 20) as usize).await?;
                }
                continue;
            }
            let bytes = self.take(pending, len as usize).await?;
            if let Ok(message) = Message::from_parts(bytes, &mut Vec::new()) {
                return Ok(message);
            }
        }
    }

    /// Only the authentication calls this.
    async fn recvmsg(&mut self, buffer: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
        Ok((self.socket.read_with(|_| self.buffered.read(buffer)).await?, Vec::new()))
    }
}

/// Returns the length of the message that starts with `header`, whether or not it is valid.
fn message_len(header: &[u8]) -> zbus::Result<u64> {
    let decode = match header[0] {
        b'l' => u32::from_le_bytes,
        b'B' => u32::from_be_bytes,
        _ => return Err(zbus::Error::IncorrectEndian),
    };
    let words = header.as_chunks().0;
    let (body_len, fields_len) = (u64::from(decode(words[1])), u64::from(decode(words[3])));
    Ok(FIXED_HEADER_LEN as u64 + fields_len.next_multiple_of(8) + body_len)
}

#[derive(Debug)]
struct Writer(Arc<AsyncIo<UnixStream, Shared>>);

#[async_trait]
impl WriteHalf for Writer {
    async fn sendmsg(&mut self, bytes: &[u8], _: &[BorrowedFd<'_>]) -> io::Result<usize> {
        self.0.write_with(|mut stream| stream.write(bytes)).await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.0.get_ref().shutdown(Shutdown::Both)
    }
}
