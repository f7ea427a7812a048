//! One TCP socket that never blocks, with the bytes that it has not yet taken.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Open,
    /// It is to be shut down after the unsent bytes.
    Ending,
    Ended,
}

pub(super) struct Socket {
    pub(super) stream: TcpStream,
    unsent: VecDeque<u8>,
    output: Output,
    /// Whether a read may find something. epoll reports only changes, so this is kept until one does not.
    is_readable: bool,
    /// Whether the end of the input or an error waits behind the bytes that have come.
    has_hung_up: bool,
    pub(super) has_input_ended: bool,
    /// When it last took bytes, or was given some while it had none.
    pub(super) active_at: Instant,
    /// Whether a write has found a reset. A read then finds only the end of the input.
    was_reset: bool,
    /// Until then, nothing is written.
    pub(super) is_connected: bool,
}

impl Socket {
    pub(super) fn new(
        mut stream: TcpStream,
        registry: &Registry,
        token: Token,
    ) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Socket {
            stream,
            unsent: VecDeque::new(),
            output: Output::Open,
            is_readable: false,
            has_hung_up: false,
            has_input_ended: false,
            active_at: Instant::now(),
            was_reset: false,
            is_connected: false,
        })
    }

    /// Takes over what was to be written to a socket that could not connect.
    pub(super) fn inherit(&mut self, failed: Socket) {
        (self.unsent, self.output) = (failed.unsent, failed.output);
    }

    pub(super) fn note(&mut self, event: &Event) {
        self.has_hung_up |= event.is_read_closed() || event.is_error();
        self.is_readable |= event.is_readable() || self.has_hung_up;
    }

    pub(super) fn may_read(&self) -> bool {
        self.is_readable && !self.has_input_ended
    }

    pub(super) fn unsent(&self) -> usize {
        self.unsent.len()
    }

    pub(super) fn has_output_ended(&self) -> bool {
        self.output == Output::Ended
    }

    /// Returns how many bytes it has read, which is 0 at the end, or `None` if none have come.
    pub(super) fn read(&mut self, room: &mut [u8]) -> io::Result<Option<usize>> {
        let len = would_block(self.stream.read(room))?;
        if len == Some(0) && self.was_reset {
            return Err(ErrorKind::ConnectionReset.into());
        }
        // A short read has emptied the socket, so another would only find that out.
        self.is_readable = len.is_some_and(|len| len == room.len() || self.has_hung_up);
        self.has_input_ended = len == Some(0);
        Ok(len)
    }

    /// Writes what the socket takes now, and keeps the rest.
    pub(super) fn write(&mut self, mut bytes: &[u8], now: Instant) -> io::Result<()> {
        if self.output != Output::Open {
            return Ok(());
        }
        if self.unsent.is_empty() {
            self.active_at = now;
            if self.is_connected {
                bytes = &bytes[would_block(self.stream.write(bytes))?.unwrap_or(0)..];
            }
        }
        self.unsent.extend(bytes);
        Ok(())
    }

    /// Shuts the output down, after the unsent bytes.
    pub(super) fn end(&mut self, now: Instant) -> io::Result<()> {
        if self.output == Output::Open {
            self.output = Output::Ending;
        }
        self.flush(now)
    }

    /// Drops the output after a write has failed. The input is still read, since a peer may answer and
    /// close without reading all.
    pub(super) fn fail_output(&mut self, error: &io::Error) {
        (self.unsent, self.output) = (VecDeque::new(), Output::Ended);
        // These two follow a clean end of the input, or leave the error for a read to find.
        self.was_reset |= !matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::NotConnected);
    }

    pub(super) fn flush(&mut self, now: Instant) -> io::Result<()> {
        if !self.is_connected {
            return Ok(());
        }
        while !self.unsent.is_empty() {
            let written = would_block(self.stream.write(self.unsent.as_slices().0))?;
            let Some(len) = written else { return Ok(()) };
            self.unsent.drain(..len);
            self.active_at = now;
        }
        self.unsent = VecDeque::new();
        if self.output == Output::Ending {
            self.output = Output::Ended;
            self.stream.shutdown(Shutdown::Write)?;
        }
        Ok(())
    }

    /// Makes the close a reset, so that the kernel does not go on holding bytes that nobody reads.
    pub(super) fn reset(&self) {
        let _ = rustix::net::sockopt::set_socket_linger(&self.stream, Some(Duration::ZERO));
    }
}

fn would_block(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}
