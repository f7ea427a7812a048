//! Clients that send junk, stop halfway or never read.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::OnceLock;
use std::time::Duration;

use fastsgx_tls::{Port, Relay, Server};
use test_support::TIMEOUT;

use crate::proxy::{accept, assert_echoes, echo_backend, proxy};
use crate::support::{read_until_ended, Site, Tls, ENCLAVE, PORT};

const ALERT: u8 = 21;
const SHORT: Duration = Duration::from_millis(1500);

/// Returns the record that holds `bytes`, without sending it.
fn record(tls: &mut Tls, bytes: &[u8]) -> Vec<u8> {
    let mut record = Vec::new();
    tls.conn.writer().write_all(bytes).unwrap();
    tls.conn.write_tls(&mut record).unwrap();
    record
}

#[test]
fn junk_gets_an_alert_and_no_backend() {
    let (site, backend) = proxy(|it| it);
    for junk in
        [&b"GET / HTTP/1.1\r\n\r\n"[..], &[22, 3, 1, 255, 255, 0], &[22, 3, 1, 0, 4, 1, 0, 0, 0]]
    {
        let mut stream = site.tcp();
        stream.write_all(junk).unwrap();
        assert_eq!(read_until_ended(&mut stream).first(), Some(&ALERT), "{junk:?}");
    }
    backend.set_nonblocking(true).unwrap();
    assert_eq!(backend.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_cut_or_changed_record_ends_its_connection_after_the_good_ones() {
    let (site, backend) = proxy(|it| it);
    for is_cut in [true, false] {
        let mut tls = site.tls();
        let (good, mut bad) = (record(&mut tls, b"good"), record(&mut tls, b"bad"));
        if is_cut {
            bad.pop();
        } else {
            bad[6] ^= 1;
        }
        tls.sock
            .write_all(&[good, bad].concat())
            .and_then(|()| tls.sock.shutdown(Shutdown::Write))
            .unwrap();
        assert_eq!(read_until_ended(&mut accept(&backend)), b"good");
        let expected = if is_cut { ErrorKind::UnexpectedEof } else { ErrorKind::InvalidData };
        assert_eq!(tls.read(&mut [0]).unwrap_err().kind(), expected);
    }
}

#[test]
fn a_client_that_never_reads_holds_little_delays_nobody_and_is_ended() {
    let (site, backend) = proxy(|it| it.send_timeout(SHORT));
    let _deaf = site.tls();
    let mut server = accept(&backend);
    let mut other = site.tls();
    let mut others_server = accept(&backend);

    server.set_write_timeout(Some(TIMEOUT)).unwrap();
    let (chunk, mut taken) = (vec![0; 1 << 16], 0);
    let writer = std::thread::spawn(move || loop {
        match server.write(&chunk) {
            Ok(len) => taken += len,
            Err(error) => return (taken, error.kind()),
        }
    });
    while !writer.is_finished() {
        others_server.write_all(b"x").and_then(|()| other.read_exact(&mut [0])).unwrap();
        std::thread::sleep(Duration::from_millis(10));
    }
    // Nearly all of that is in the kernel's four buffers.
    let (taken, error) = writer.join().unwrap();
    assert!(taken < 64 << 20 && error != ErrorKind::WouldBlock, "{taken} {error}");
}

#[test]
fn a_client_that_reads_slowly_is_not_ended() {
    let timeout = Duration::from_secs(3);
    let (site, backend) = proxy(|it| it.send_timeout(timeout).idle_timeout(timeout));
    let mut tls = site.tls();
    let mut server = accept(&backend);
    const LEN: usize = 32 << 20;
    std::thread::spawn(move || server.write_all(&vec![0; LEN]));
    // In five seconds it takes less than epoll needs to report room.
    for _ in 0..50 {
        tls.read_exact(&mut [0; 16 << 10]).unwrap();
        std::thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(tls.read_to_end(&mut Vec::new()).unwrap(), LEN - 50 * (16 << 10));
}

#[test]
fn relays_that_share_a_listener_share_their_limit() {
    let server = OnceLock::new();
    let (ports, backend) = (AtomicU16::new(PORT.0), echo_backend());
    let mut second = None;
    let relay = |relay: Relay| {
        second.insert(relay.backend([backend]).max_connections(6)).try_clone().unwrap()
    };
    let site = Site::start(relay, move |own, worker| {
        server.get_or_init(|| own).clone().port(Port(ports.fetch_add(1, SeqCst))).proxy(worker)
    });
    site.runtime.new_worker(ENCLAVE).unwrap();
    second.unwrap().start(&site.runtime, ENCLAVE, Port(PORT.0 + 1)).unwrap();
    let mut open = Vec::from_iter((0..6).map(|_| site.tls()));
    (0..10).for_each(|_| assert!(read_until_ended(&mut site.tcp()).is_empty()));
    open.iter_mut().for_each(assert_echoes);
}

#[test]
fn a_slow_handshake_and_an_idle_connection_time_out() {
    let (site, _backend) = proxy(|it| it.handshake_timeout(SHORT));
    let (mut silent, mut slow) = (site.tcp(), site.tcp());
    slow.write_all(&[22, 3, 1, 1, 0]).unwrap();
    assert!(read_until_ended(&mut silent).is_empty() && read_until_ended(&mut slow).is_empty());

    let (site, backend) = proxy(|it| it.idle_timeout(SHORT));
    let mut idle = site.tls();
    assert!(read_until_ended(&mut accept(&backend)).is_empty());
    assert!(read_until_ended(&mut idle).is_empty());
}

#[test]
fn past_the_limit_on_connections_a_client_is_refused_until_one_leaves() {
    let serve = |server: Server, worker: &mut _| server.max_connections(2).proxy(worker);
    let site =
        Site::start(|it| it.backend([echo_backend()]).handshake_timeout(Duration::MAX), serve);
    let (mut first, mut second) = (site.tls(), site.tls());
    assert!(read_until_ended(&mut site.tcp()).is_empty());
    assert_echoes(&mut first);
    second.conn.send_close_notify();
    second.flush().and_then(|()| second.sock.shutdown(Shutdown::Write)).unwrap();
    read_until_ended(&mut second);
    test_support::eventually("its place is free", || {
        let mut stream = site.tcp();
        stream.write_all(b"junk!").is_ok() && !read_until_ended(&mut stream).is_empty()
    });
}

#[test]
fn unfinished_handshakes_give_way_to_a_new_client() {
    let site = Site::start(
        |it| it.backend([echo_backend()]).handshake_timeout(Duration::MAX),
        Server::proxy,
    );
    let mut stalled = Vec::from_iter((0..128).map(|_| site.tcp()));
    assert_echoes(&mut site.tls());
    assert!(read_until_ended(&mut stalled[0]).is_empty());
}

#[test]
fn past_the_budget_the_connection_that_has_stalled_longest_is_ended() {
    let serve = |server: Server, worker: &mut _| server.max_buffered(40_000).proxy(worker);
    let site = Site::start(|it| it.backend([echo_backend()]), serve);
    let mut idle = site.tls();
    let [(mut oldest, _), _second, (mut newest, last_byte)] = [(); 3].map(|()| {
        let mut tls = site.tls();
        let (ping, mut long) = (record(&mut tls, b"!"), record(&mut tls, &[7; 16_000]));
        let last_byte = long.pop().unwrap();
        tls.sock.write_all(&[ping, long].concat()).and_then(|()| tls.read_exact(&mut [0])).unwrap();
        (tls, last_byte)
    });
    assert!(read_until_ended(&mut oldest).is_empty());
    newest.sock.write_all(&[last_byte]).and_then(|()| newest.read_exact(&mut [0; 16_000])).unwrap();
    assert_echoes(&mut idle);
}
