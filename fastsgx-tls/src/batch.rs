//! What a relay on the host and a server in an enclave send each other.
//!
//! The relay sends a *batch* of events of many connections as one message, whose value is the time.
//! The server answers each batch with a batch of its own, in one message or several. An event is a
//! connection's id in 8 bytes, its [`Kind`] in one, a length in 4, and that many bytes. Numbers are
//! little-endian, and no id is used twice.

use fastsgx_trusted::Mid;

/// The most bytes in one message.
pub(crate) const MAX_MESSAGE_LEN: usize = 256 << 10;
pub(crate) const HEADER_LEN: usize = 13;

/// The value of a relay's first message, in place of a time. The server forgets all connections.
pub(crate) const HELLO: u64 = 0;
/// The values of the server's messages. This one ends inside an event.
pub(crate) const PARTIAL: u64 = 0;
/// This message ends with a whole event, and more of the answer follows.
pub(crate) const WHOLE: u64 = 1;
/// This message ends the answer.
pub(crate) const LAST: u64 = 2;
/// The answer to [`HELLO`] is this value plus the server's limit on connections.
pub(crate) const READY: u64 = 1 << 32;

/// Pairs one [`Server`](crate::Server) of an enclave with one relay. It is not a TCP port.
///
/// Ports use the message ids from `0x7715_0000` to `0x7716_ffff`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Port(pub u16);

impl Port {
    /// Returns the id of the batches, in both directions.
    pub(crate) fn batches(self) -> Mid {
        Mid(0x7715_0000 | u32::from(self.0))
    }

    /// Returns the id of the message by which an enclave asks for a batch, so that it can answer that.
    pub(crate) fn wake_ups(self) -> Mid {
        Mid(0x7716_0000 | u32::from(self.0))
    }
}

/// Returns how many of a server's connections may be in their handshake at once.
pub(crate) fn max_handshakes(max_connections: usize) -> usize {
    (max_connections / 8).max(64)
}

/// Identifies a connection.
pub(crate) type Id = u64;

/// What an event says. The relay tells what it has read, and the server what to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// From the relay, a new connection. From the server, the end of its handshake.
    Open,
    /// Ciphertext from or for the client.
    Client,
    /// No more of that follows.
    ClientEnd,
    /// Plaintext from or for a proxy's backend.
    Backend,
    /// No more of that follows.
    BackendEnd,
    /// From the server, that it has input left. From the relay, that the output so far has been sent.
    Resume,
    /// The sender has forgotten the connection.
    Close,
}

impl Kind {
    const ALL: [Kind; 7] = {
        use Kind::*;
        [Open, Client, ClientEnd, Backend, BackendEnd, Resume, Close]
    };
}

/// Returns the events of a batch, up to the first that is malformed.
pub(crate) fn events(mut batch: &[u8]) -> impl Iterator<Item = (Id, Kind, &[u8])> {
    std::iter::from_fn(move || {
        let (id, rest) = batch.split_first_chunk()?;
        let (kind, rest) = rest.split_first()?;
        let (len, rest) = rest.split_first_chunk()?;
        let bytes;
        (bytes, batch) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        Some((Id::from_le_bytes(*id), *Kind::ALL.get(usize::from(*kind))?, bytes))
    })
}

/// A batch that is being written. Its buffer stays initialized, so that a socket or rustls can fill it.
#[derive(Default)]
pub(crate) struct Batch {
    buffer: Vec<u8>,
    len: usize,
}

impl Batch {
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    /// Returns room for the bytes of the next event, at least `len` of them.
    pub(crate) fn room(&mut self, len: usize) -> &mut [u8] {
        let start = self.len + HEADER_LEN;
        if self.buffer.len() < start + len {
            self.buffer.resize(start + len, 0);
        }
        &mut self.buffer[start..]
    }

    /// Adds an event whose `len` bytes have been written to [`room`](Self::room).
    pub(crate) fn commit(&mut self, id: Id, kind: Kind, len: usize) {
        let header = &mut self.buffer[self.len..][..HEADER_LEN];
        header[..8].copy_from_slice(&id.to_le_bytes());
        header[8] = kind as u8;
        header[9..].copy_from_slice(&(len as u32).to_le_bytes());
        self.len += HEADER_LEN + len;
    }

    pub(crate) fn push(&mut self, id: Id, kind: Kind, bytes: &[u8]) {
        self.room(bytes.len())[..bytes.len()].copy_from_slice(bytes);
        self.commit(id, kind, bytes.len());
    }
}
