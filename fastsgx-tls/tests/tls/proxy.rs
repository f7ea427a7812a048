//! The bytes and the ends of streams, through a proxy.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use fastsgx_tls::rustls::client::Resumption;
use fastsgx_tls::rustls::version::{TLS12, TLS13};
use fastsgx_tls::rustls::{ClientConfig, HandshakeKind};
use fastsgx_tls::{client_config, AttestedVerifier, Relay, Server};
use fastsgx_untrusted::{Config, Idle};
use test_support::TIMEOUT;

use crate::support::{listen, pattern, read_until_ended, verifier, Site, Tls, ENCLAVE, PORT};

/// Returns a proxy, and the listener of its backend.
pub fn proxy(relay: impl FnOnce(Relay) -> Relay) -> (Site, TcpListener) {
    let (backend, address) = listen();
    (Site::start(|it| relay(it.backend([address])), Server::proxy), backend)
}

pub fn accept(backend: &TcpListener) -> TcpStream {
    let stream = backend.accept().unwrap().0;
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream
}

/// Starts a backend that sends back what it gets.
pub fn echo_backend() -> SocketAddr {
    let (backend, address) = listen();
    thread::spawn(move || {
        for stream in backend.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });
    address
}

#[track_caller]
pub fn assert_echoes(tls: &mut Tls) {
    let mut answer = [0; 5];
    tls.write_all(b"hello").and_then(|()| tls.read_exact(&mut answer)).unwrap();
    assert_eq!(&answer, b"hello");
}

#[test]
fn both_versions_work_and_resume_and_the_worker_never_leaves() {
    let config = Config::default().idle(Idle::Spin);
    let site = Site::start_with(config, |it| it.backend([echo_backend()]), Server::proxy);
    assert_echoes(&mut site.tls());
    // Waking the relay is an exit. With this policy the relay sleeps only in epoll.
    let exits = || site.runtime.counters(ENCLAVE).unwrap().exits;
    let before = exits();
    for version in [&TLS12, &TLS13] {
        let mut config = ClientConfig::builder_with_provider(
            client_config(verifier()).crypto_provider().clone(),
        )
        .with_protocol_versions(&[version])
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AttestedVerifier::new(verifier())))
        .with_no_client_auth();
        config.resumption = Resumption::default();
        let config = Arc::new(config);
        for kind in [HandshakeKind::Full, HandshakeKind::Resumed] {
            let mut tls = site.tls_with(config.clone());
            assert_echoes(&mut tls);
            assert_eq!(
                (tls.conn.protocol_version(), tls.conn.handshake_kind()),
                (Some(version.version), Some(kind))
            );
        }
    }
    assert_eq!(exits(), before);
}

#[test]
fn a_client_may_send_all_before_it_reads_and_each_end_is_passed_on() {
    let ((site, backend), bytes) = (proxy(|it| it), Arc::new(pattern(24 << 20)));
    let mut tls = site.tls();
    let (server, sent) = (accept(&backend), bytes.clone());
    let mut writer = server.try_clone().unwrap();
    let writing = thread::spawn(move || writer.write_all(&sent));
    let reading = thread::spawn(move || (read_until_ended(&mut &server), server));

    tls.write_all(&bytes).unwrap();
    tls.conn.send_close_notify();
    tls.flush().unwrap();
    let (uploaded, server) = reading.join().unwrap();
    assert!(uploaded == *bytes);
    let mut downloaded = vec![0; bytes.len()];
    tls.read_exact(&mut downloaded).unwrap();
    writing.join().unwrap().unwrap();
    drop(server);
    // This fails unless `close_notify` has come.
    assert_eq!(tls.read(&mut [0]).unwrap(), 0);
    assert!(downloaded == *bytes);
}

#[test]
fn a_backend_may_speak_first_and_end_first() {
    let (site, backend) = proxy(|it| it);
    let mut tls = site.tls();
    let mut server = accept(&backend);
    server.write_all(b"220 ready").and_then(|()| server.shutdown(Shutdown::Write)).unwrap();
    let mut greeting = String::new();
    tls.read_to_string(&mut greeting).unwrap();
    assert_eq!(greeting, "220 ready");
    tls.write_all(b"late").and_then(|()| tls.flush()).unwrap();
    drop(tls);
    assert_eq!(read_until_ended(&mut server), b"late");
}

#[test]
fn a_backend_that_fails_is_not_taken_for_a_clean_end() {
    let (site, backend) = proxy(|it| it);
    let mut tls = site.tls();
    let server = accept(&backend);
    tls.write_all(b"unread").and_then(|()| tls.flush()).unwrap();
    // Closing with unread bytes resets the connection.
    server.peek(&mut [0]).unwrap();
    drop(server);
    assert_eq!(tls.read(&mut [0]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn a_backend_that_fails_during_an_upload_is_not_either() {
    let (site, backend) = proxy(|it| it);
    let mut tls = site.tls();
    let mut server = accept(&backend);
    // The relay has bytes that the backend does not take, so it is a write that finds the reset.
    tls.sock.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    while tls.write_all(&[0; 1 << 16]).and_then(|()| tls.flush()).is_ok() {}
    server.write_all(b"half").unwrap();
    drop(server);
    while tls.conn.read_tls(&mut tls.sock).unwrap() != 0 {
        tls.conn.process_new_packets().unwrap();
    }
    assert_eq!(
        tls.conn.reader().read_to_end(&mut Vec::new()).unwrap_err().kind(),
        ErrorKind::UnexpectedEof
    );
}

#[test]
fn the_backend_is_tried_at_each_address_and_learns_the_clients() {
    // The port of a connected socket is taken, and nobody listens on it.
    let (backend, address) = listen();
    let (_listener, other) = listen();
    let holder = TcpStream::connect(other).unwrap();
    let refusing = holder.local_addr().unwrap();

    let site =
        Site::start(|it| it.backend([refusing, address]).proxy_protocol(true), Server::proxy);
    let mut tls = site.tls();
    tls.write_all(b"GET").and_then(|()| tls.flush()).unwrap();
    tls.sock.shutdown(Shutdown::Write).unwrap();
    let ports = [tls.sock.local_addr().unwrap().port(), site.address.port()];
    let expected = format!("PROXY TCP4 127.0.0.1 127.0.0.1 {} {}\r\nGET", ports[0], ports[1]);
    assert_eq!(read_until_ended(&mut accept(&backend)), expected.as_bytes());

    let site = Site::start(|it| it.backend([refusing]), Server::proxy);
    assert_eq!(site.tls().read(&mut [0]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn a_stopped_relay_ends_its_connections_and_another_takes_its_place() {
    let backend = echo_backend();
    let mut site = Site::start(|it| it.backend([backend]), Server::proxy);
    let mut tls = site.tls();
    assert_echoes(&mut tls);
    site.relay.stop();
    site.relay.join().unwrap();
    read_until_ended(&mut tls);

    let (listener, address) = listen();
    site.relay =
        Relay::new(listener).backend([backend]).start(&site.runtime, ENCLAVE, PORT).unwrap();
    site.address = address;
    assert_echoes(&mut site.tls());
    site.runtime.shutdown().unwrap();
}
