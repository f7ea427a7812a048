//! Many rustls clients on one thread. They check every byte of every answer.

use std::io::{BufRead, ErrorKind, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastsgx_tls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use fastsgx_tls::rustls::client::Resumption;
use fastsgx_tls::rustls::crypto::{ring, CryptoProvider};
use fastsgx_tls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use fastsgx_tls::rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme,
};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use crate::backend::{FILL, REQUEST_LEN};

/// Accepts any server. Checking signatures would cost the clients more than the proxy spends, and so
/// hide a slow proxy.
#[derive(Debug)]
struct Unchecked;

type Checked = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for Unchecked {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Checked {
        unreachable!("every contender has TLS 1.3")
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Checked {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256]
    }
}

/// Offers one cipher and one curve, so that every contender does the same work.
fn config() -> Arc<ClientConfig> {
    let attested = fastsgx_tls::client_config(fastsgx_attest::Verifier::new(Default::default()));
    let provider = CryptoProvider {
        cipher_suites: vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256],
        kx_groups: vec![ring::kx_group::SECP256R1],
        ..CryptoProvider::clone(attested.crypto_provider())
    };
    let builder =
        ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let mut config = builder
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Unchecked))
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    config.into()
}

#[derive(Clone, Copy)]
pub struct Work {
    pub connections: usize,
    pub answer_len: usize,
    /// Whether each request has a connection of its own.
    pub reconnects: bool,
}

struct Client {
    stream: TcpStream,
    tls: ClientConnection,
    /// The bytes of the answer that have yet to come.
    awaited: usize,
}

impl Client {
    fn ask(&mut self, len: usize) {
        let mut request = [0; REQUEST_LEN];
        request[..8].copy_from_slice(&len.to_le_bytes());
        self.tls.writer().write_all(&request).unwrap();
        self.awaited = len;
        self.flush();
    }

    fn flush(&mut self) {
        while self.tls.wants_write() && self.tls.write_tls(&mut self.stream).is_ok() {}
    }

    /// Reads all that has come, and returns whether that has ended the answer.
    fn read(&mut self, buffer: &mut [u8]) -> bool {
        let was_waiting = self.awaited != 0;
        loop {
            let len = match std::io::Read::read(&mut self.stream, buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                read => read.ok().filter(|&len| len != 0).expect("the proxy keeps the connection"),
            };
            let mut input = &buffer[..len];
            while !input.is_empty() {
                self.tls.read_tls(&mut input).unwrap();
                self.tls.process_new_packets().unwrap();
                while let Ok(chunk @ [_, ..]) = self.tls.reader().fill_buf() {
                    let len = chunk.len();
                    assert!(
                        chunk == &[FILL; 16 << 10][..len] && len <= self.awaited,
                        "an answer is wrong"
                    );
                    self.tls.reader().consume(len);
                    self.awaited -= len;
                }
            }
            if len < buffer.len() {
                break;
            }
        }
        self.flush();
        was_waiting && self.awaited == 0
    }
}

/// Open connections to one proxy, each with no request under way.
pub struct Load {
    address: SocketAddr,
    work: Work,
    config: Arc<ClientConfig>,
    poll: Poll,
    clients: Vec<Client>,
}

impl Load {
    /// Connects, and has a first byte come through each connection.
    pub fn new(address: SocketAddr, work: Work) -> Self {
        let mut load = Load {
            address,
            work,
            config: config(),
            poll: Poll::new().unwrap(),
            clients: Vec::new(),
        };
        while load.clients.len() < work.connections {
            let count = 64.min(work.connections - load.clients.len());
            for _ in 0..count {
                let mut client = load.connect(load.clients.len());
                client.ask(1);
                load.clients.push(client);
            }
            load.finish(count, Instant::now());
        }
        load
    }

    fn connect(&self, index: usize) -> Client {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_nodelay(true).unwrap();
        self.poll
            .registry()
            .register(&mut stream, Token(index), Interest::READABLE | Interest::WRITABLE)
            .unwrap();
        let tls = ClientConnection::new(self.config.clone(), self.address.ip().into()).unwrap();
        Client { stream, tls, awaited: 0 }
    }

    fn ask(&mut self, index: usize) {
        if self.work.reconnects {
            self.clients[index] = self.connect(index);
        }
        self.clients[index].ask(self.work.answer_len);
    }

    /// Keeps every connection busy for about `time`, and returns the number of answers.
    pub fn run(&mut self, time: Duration) -> usize {
        let end = Instant::now() + time;
        (0..self.clients.len()).for_each(|index| self.ask(index));
        self.finish(self.clients.len(), end)
    }

    /// Asks again after each answer until `end`, and then waits for the `open` requests.
    fn finish(&mut self, mut open: usize, end: Instant) -> usize {
        let (mut events, mut buffer, mut answers) =
            (Events::with_capacity(1024), vec![0; 256 << 10], 0);
        while open != 0 {
            self.poll.poll(&mut events, Some(test_support::TIMEOUT)).unwrap();
            assert!(!events.is_empty(), "the proxy has stopped answering");
            for Token(index) in events.iter().map(|event| event.token()) {
                if self.clients[index].read(&mut buffer) {
                    answers += 1;
                    match Instant::now() < end {
                        true => self.ask(index),
                        false => open -= 1,
                    }
                }
            }
        }
        answers
    }
}
