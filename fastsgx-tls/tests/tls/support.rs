//! A server in a native enclave with its relay, and a plain rustls client.

use std::io::{ErrorKind, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use fastsgx_attest::{Policy, Quoter, Verifier};
use fastsgx_tls::rustls::{ClientConfig, ClientConnection, StreamOwned};
use fastsgx_tls::{client_config, Certificate, Port, Relay, RelayHandle, Server};
use fastsgx_untrusted::{Config, Eid, Enclave, Error, Runtime, Worker};
use test_support::TIMEOUT;

pub const ENCLAVE: Eid = Eid(1);
pub const PORT: Port = Port(1);

pub type Tls = StreamOwned<ClientConnection, TcpStream>;

pub struct Site {
    pub address: SocketAddr,
    pub relay: RelayHandle,
    pub runtime: Runtime,
}

pub fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub fn verifier() -> Verifier {
    Verifier::new(Policy::new().allow_insecure_native()).allow_insecure_development()
}

impl Site {
    pub fn start(
        relay: impl FnOnce(Relay) -> Relay,
        serve: impl Fn(Server, &mut Worker) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self::start_with(Config::default(), relay, serve)
    }

    pub fn start_with(
        config: Config,
        relay: impl FnOnce(Relay) -> Relay,
        serve: impl Fn(Server, &mut Worker) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        let enclave = Enclave::native(move |worker| {
            serve(Server::new(PORT, Certificate::attested(worker, &["localhost"]).unwrap()), worker)
        });
        let (runtime, _) = config.initialize([enclave]).unwrap();
        Quoter::insecure_development().unwrap().spawn(&runtime).unwrap();
        runtime.new_worker(ENCLAVE).unwrap();
        let (listener, address) = listen();
        let relay = relay(Relay::new(listener)).start(&runtime, ENCLAVE, PORT).unwrap();
        Site { address, relay, runtime }
    }

    pub fn tcp(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }

    pub fn tls(&self) -> Tls {
        self.tls_with(client_config(verifier()).into())
    }

    /// Returns a connection whose handshake is done.
    pub fn tls_with(&self, config: Arc<ClientConfig>) -> Tls {
        let connection = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
        let mut tls = StreamOwned::new(connection, self.tcp());
        while tls.conn.is_handshaking() || tls.conn.wants_write() {
            tls.conn.complete_io(&mut tls.sock).unwrap();
        }
        tls
    }
}

/// Returns what comes before the end of the stream, which may be a reset.
#[track_caller]
pub fn read_until_ended(stream: &mut impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_ne!(error.kind(), ErrorKind::WouldBlock, "the connection was not ended");
    }
    bytes
}

pub fn pattern(len: usize) -> Vec<u8> {
    let period = Vec::from_iter(0..251);
    let mut bytes = period.repeat(len / period.len() + 1);
    bytes.truncate(len);
    bytes
}
