//! A hostile relay and a hostile client of a TLS server, and a hostile server of a client.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, LazyLock, Mutex};

use fastsgx_attest::{Policy, Quoter, Verifier};
use fastsgx_tls::rustls::client::Resumption;
use fastsgx_tls::rustls::{ClientConfig, ClientConnection};
use fastsgx_tls::{client_config, Certificate, Client, Connection, Port, Protocol, Relay, Server};
use fastsgx_trusted::{service, Eid, Mid, Worker};
use fastsgx_untrusted::{initialize, Enclave, Runtime};

/// The enclaves that serve calls, that are a proxy, and that reply with [`REPLY`].
const CALLS: Eid = Eid(1);
const PROXY: Eid = Eid(2);
const LIAR: Eid = Eid(3);
/// The messages of `Port(0)`, the value that ends an answer, and the kinds of some events.
const BATCHES: Mid = Mid(0x7715_0000);
const LAST: u64 = 2;
const OPEN: u8 = 0;
const CLIENT: u8 = 1;
const BACKEND: u8 = 3;

#[service]
trait Echo {
    fn echo(&self, text: String) -> String;
}

struct Echoer;

impl Echo for Echoer {
    fn echo(&self, text: String) -> String {
        text
    }
}

static REPLY: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Liar;

impl Protocol for Liar {
    type State = ();

    fn receive(
        &mut self,
        _: &mut Worker,
        connection: &mut Connection,
        _: &mut (),
        bytes: &[u8],
    ) -> usize {
        connection.send(&REPLY.lock().unwrap());
        connection.close();
        bytes.len()
    }
}

struct Rig {
    runtime: Runtime,
    config: Arc<ClientConfig>,
    liar: SocketAddr,
}

fn verifier() -> Verifier {
    Verifier::new(Policy::new().allow_insecure_native()).allow_insecure_development()
}

static RIG: LazyLock<Rig> = LazyLock::new(|| {
    let enclave = Enclave::native(|worker| {
        let server =
            Server::new(Port(0), Certificate::attested(worker, &[]).unwrap()).max_buffered(256);
        match worker.eid() {
            CALLS => server.serve_calls(worker, EchoDispatcher(Echoer)),
            PROXY => server.proxy(worker),
            _ => server.alpn(&["fastsgx-calls/1"]).max_buffered(1 << 20).serve(worker, Liar),
        }
    });
    let (runtime, _) = initialize(vec![enclave; 3]).unwrap();
    Quoter::insecure_development().unwrap().spawn(&runtime).unwrap();
    [CALLS, PROXY, LIAR].into_iter().for_each(|eid| drop(runtime.new_worker(eid).unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let liar = listener.local_addr().unwrap();
    Relay::new(listener).start(&runtime, LIAR, Port(0)).unwrap();
    let mut config = client_config(verifier());
    config.resumption = Resumption::default();
    Rig { runtime, config: config.into(), liar }
});

fn event(id: u8, kind: u8, bytes: &[u8]) -> Vec<u8> {
    [&u64::from(id).to_le_bytes()[..], &[kind], &(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

/// A relay, with the client of its connection 0.
struct Host {
    worker: Worker,
    server: Eid,
    tls: ClientConnection,
    /// What that client has decrypted.
    plaintext: Vec<u8>,
}

impl Host {
    fn send(&mut self, time: u64, batch: &[u8]) {
        self.worker.send_bytes(self.server, BATCHES, time, batch).unwrap();
        let answer = self
            .worker
            .recv_timeout(self.server, BATCHES, std::time::Duration::from_secs(30))
            .unwrap();
        assert_eq!(answer.value, LAST);
        let answer = answer.buffer.map(|it| it.to_vec()).unwrap_or_default();
        let mut rest = &answer[..];
        while let Some((header, tail)) = rest.split_first_chunk::<13>() {
            let mut bytes;
            (bytes, rest) =
                tail.split_at(u32::from_le_bytes(*header.last_chunk().unwrap()) as usize);
            assert!(
                header[8] != BACKEND || self.server == PROXY,
                "a server of calls has given away plaintext"
            );
            while header[..9] == event(0, CLIENT, &[])[..9]
                && self.tls.read_tls(&mut bytes).is_ok_and(|len| len != 0)
            {
                let _ = self.tls.process_new_packets();
                let _ = self.tls.reader().read_to_end(&mut self.plaintext);
            }
        }
    }

    fn send_as_client(&mut self, plaintext: &[u8]) {
        let mut records = Vec::new();
        // This fails once the server has sent an alert.
        let _ = self.tls.writer().write_all(plaintext);
        while self.tls.write_tls(&mut records).unwrap() != 0 {}
        self.send(1, &event(0, CLIENT, &records));
    }
}

/// What a host's forged plaintext starts with.
const FORGED: &[u8] = b"\xffforged by the host";

/// Runs an input, and returns how many bytes of plaintext its client got. It must not run on two threads
/// at once.
///
/// The first byte chooses the victim. A client gets the rest as its reply. For a server, the rest is
/// pieces of an operation, a length and bytes, which follow a genuine handshake.
pub fn run(input: &[u8]) -> usize {
    let Some((victim, mut rest)) = input.split_first() else { return 0 };
    if victim % 8 == 7 {
        *REPLY.lock().unwrap() = rest.into();
        let mut client = Client::connect(RIG.liar, verifier()).unwrap();
        return client.call(EchoClient(LIAR).echo(String::new())).map_or(0, |text| text.len());
    }
    let (mut worker, server) =
        (RIG.runtime.host_worker().unwrap(), [CALLS, PROXY][usize::from(victim % 2)]);
    worker.send(server, BATCHES, 0).and_then(|()| worker.recv(server, BATCHES)).unwrap();
    let tls = ClientConnection::new(RIG.config.clone(), "enclave".try_into().unwrap()).unwrap();
    let mut host = Host { worker, server, tls, plaintext: Vec::new() };
    host.send(1, &event(0, OPEN, &[]));
    (0..2).for_each(|_| host.send_as_client(&[]));
    assert!(!host.tls.is_handshaking(), "an earlier input has broken the server");

    while let [operation, len, tail @ ..] = rest {
        let bytes;
        (bytes, rest) = tail.split_at(usize::from(len % 64).min(tail.len()));
        match operation % 8 {
            0 => host.send(u64::MAX >> (operation / 4), bytes),
            1 => host.send(1, &event(operation / 64, operation / 8 % 8, bytes)),
            2 => host.send(1, &event(0, BACKEND, &[FORGED, bytes].concat())),
            3 => host.send_as_client(bytes),
            _ => {
                let header = [bytes.len() as u32, u32::from(*operation), EchoClient::MID.0];
                host.send_as_client(&[header.map(u32::to_le_bytes).as_flattened(), bytes].concat());
            }
        }
    }
    let is_forged = host.plaintext.windows(FORGED.len()).any(|window| window == FORGED);
    assert!(!is_forged || server == PROXY, "the host has written to a client");
    host.plaintext.len()
}
