//! A server on one thread that answers each request with as many bytes as it asks for.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::thread;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

/// A request is as long as a short one of HTTP. It starts with the length of its answer.
pub const REQUEST_LEN: usize = 128;
/// Every byte of an answer.
pub const FILL: u8 = 0xa5;

struct Connection {
    stream: TcpStream,
    request: Vec<u8>,
    unsent: usize,
}

impl Connection {
    /// Returns whether it is still open.
    fn serve(&mut self, fill: &[u8]) -> bool {
        let mut buffer = [0; 2 * REQUEST_LEN];
        // A client sends one request at a time, so one read takes all that there is.
        match self.stream.read(&mut buffer) {
            Ok(len @ 1..) => self.request.extend(&buffer[..len]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => return false,
        }
        if self.request.len() == REQUEST_LEN {
            self.unsent = usize::from_le_bytes(*self.request.first_chunk().unwrap());
            self.request.clear();
        }
        while self.unsent != 0 {
            match self.stream.write(&fill[..self.unsent.min(fill.len())]) {
                Ok(len) => self.unsent -= len,
                Err(error) => return error.kind() == ErrorKind::WouldBlock,
            }
        }
        true
    }
}

pub fn start() -> SocketAddr {
    let mut listener = TcpListener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    rustix::net::listen(&listener, i32::MAX).unwrap();
    let (address, mut poll) = (listener.local_addr().unwrap(), Poll::new().unwrap());
    poll.registry().register(&mut listener, Token(0), Interest::READABLE).unwrap();
    thread::spawn(move || {
        let (fill, mut events) = (vec![FILL; 256 << 10], Events::with_capacity(1024));
        let (mut connections, mut tokens) = (HashMap::<Token, Connection>::new(), (1..).map(Token));
        loop {
            poll.poll(&mut events, None).unwrap();
            for event in &events {
                if let Some(connection) = connections.get_mut(&event.token()) {
                    if !connection.serve(&fill) || event.is_read_closed() {
                        connections.remove(&event.token());
                    }
                    continue;
                }
                while let Ok((mut stream, _)) = listener.accept() {
                    let token = tokens.next().unwrap();
                    stream.set_nodelay(true).unwrap();
                    poll.registry()
                        .register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)
                        .unwrap();
                    connections
                        .insert(token, Connection { stream, request: Vec::new(), unsent: 0 });
                }
            }
        }
    });
    address
}
