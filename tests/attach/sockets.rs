//! What goes wrong with a socket, and the errors that report it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use fastsgx_common::internal::VERSION;
use fastsgx_untrusted::SocketFault;

use crate::*;

#[track_caller]
fn fault<T: std::fmt::Debug>(outcome: Result<T, HostError>) -> SocketFault {
    match outcome {
        Err(HostError::Socket { fault, .. }) => fault,
        other => panic!("{other:?}"),
    }
}

fn listen(listener: Listener) -> Result<Runtime, HostError> {
    let runtime = config().max_clients(1).initialize([])?.0;
    runtime.listen(listener).map(|()| runtime)
}

#[test]
fn only_the_owner_can_connect_unless_others_may_be_admitted() {
    let mode = |listener: fn(&Path) -> Listener| {
        let socket = new_socket();
        let _runtime = listen(listener(&socket)).unwrap();
        attach(&socket).unwrap();
        fs::metadata(socket).unwrap().permissions().mode() & 0o777
    };
    assert_eq!(mode(|path| Listener::new(path)), 0o600);
    assert_eq!(mode(|path| Listener::new(path).admit(|_| false)), 0o666);
}

#[test]
fn a_path_that_cannot_serve_is_named_and_left_alone() {
    let server = Server::new(config().max_clients(2), []);
    assert_matches!(fault(listen(Listener::new(&server.socket))), SocketFault::InUse);
    attach(&server.socket).unwrap();
    let file = new_socket();
    assert_matches!(
        fault(server.runtime.listen(Listener::new(&file))),
        SocketFault::AlreadyListening
    );
    assert_matches!(fault(attach(&file)), SocketFault::Missing);
    assert_mentions(
        listen(Listener::new(file.join("below"))).unwrap_err(),
        &["below", "folder does not exist"],
    );
    assert_mentions(listen(Listener::new("x".repeat(200))).unwrap_err(), &["107 bytes"]);

    fs::write(&file, "keep me").unwrap();
    assert_matches!(fault(attach(&file)), SocketFault::NotASocket);
    assert_matches!(fault(listen(Listener::new(&file))), SocketFault::NotASocket);
    assert_eq!(fs::read_to_string(&file).unwrap(), "keep me");
    fs::remove_file(file).unwrap();
}

#[test]
fn listening_needs_room_for_clients() {
    let (runtime, _) = config().initialize([]).unwrap();
    assert_mentions(
        runtime.listen(Listener::new(new_socket())).unwrap_err(),
        &["Config::max_clients"],
    );
    assert_mentions(
        config().max_clients(1024).initialize([]).unwrap_err(),
        &["max_clients", "1023"],
    );
}

#[test]
fn a_server_of_another_kind_or_version_is_told_apart() {
    let answer_with = |bytes: Vec<u8>| {
        let socket = new_socket();
        let listener = UnixListener::bind(&socket).unwrap();
        let server = std::thread::spawn(move || listener.accept().unwrap().0.write_all(&bytes));
        let fault = fault(attach(&socket));
        server.join().unwrap().unwrap();
        fs::remove_file(socket).unwrap();
        fault
    };
    let later = answer_with((VERSION + 1).to_le_bytes().into());
    assert_matches!(later, SocketFault::Version { server, client, .. } if server == client + 1);
    assert_mentions(later, &["same FastSGX release"]);
    for bytes in [&b""[..], b"220 mail server ready, and more\r\n"] {
        assert_matches!(answer_with(bytes.into()), SocketFault::NoAnswer);
    }
}

#[test]
fn connections_that_do_not_attach_free_their_client_indices() {
    let server = Server::new(config().max_clients(1), []);
    for junk in [&b""[..], b"1", b"GET / HTTP/1.0\r\n\r\n"] {
        let mut stream = UnixStream::connect(&server.socket).unwrap();
        let eid = server.arrival();
        stream.write_all(junk).unwrap();
        drop(stream);
        assert_eq!(server.event(), Event::Left(eid));
    }
    server.client();
}
