//! Signals, notifications and socket activation.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::net::{UnixDatagram, UnixStream};

use test_support::tls::Folder;
use test_support::{assert_mentions, await_true, Process, Signal, NOBODY, TIMEOUT};

use crate::rig::{activate_on_tcp, activate_on_unix, Kind, ACTIVATE};
use crate::Test;

pub const TESTS: &[Test<fn(Kind)>] = &[
    ("it_survives_sighup", &[], it_survives_sighup),
    ("it_reports_readiness_and_stopping", &[], it_reports_readiness_and_stopping),
    ("it_serves_on_a_passed_socket", &[ACTIVATE], it_serves_on_a_passed_socket),
    ("it_refuses_a_socket_of_another_kind", &[ACTIVATE], it_refuses_a_socket_of_another_kind),
];

fn it_survives_sighup(kind: Kind) {
    let folder = Folder::default();
    let server = kind.start(&folder, "");
    server.signal(Signal::HUP);
    let status = || fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
    await_true("no signal is pending", || status().contains("ShdPnd:\t0000000000000000"));
    assert_mentions(kind.stats(&folder, ""), &["enclave_received "]);
    let log = server.stop().errors();
    assert_eq!(log.contains("keeping the present certificate"), kind == Kind::Tlsd, "{log}");
    assert!(!folder.path("socket").exists());
}

fn it_reports_readiness_and_stopping(kind: Kind) {
    let folder = Folder::default();
    let manager = UnixDatagram::bind(folder.path("manager")).unwrap();
    manager.set_read_timeout(Some(TIMEOUT)).unwrap();
    let next = || {
        let mut bytes = [0; 64];
        let len = manager.recv(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes[..len]).into_owned()
    };
    let mut command = kind.command(&folder, kind.options());
    command.arg("--native").env("NOTIFY_SOCKET", folder.path("manager"));
    let server = Process::start_stopped_by(&mut command, Signal::TERM);
    assert_eq!(next(), "READY=1\n");
    UnixStream::connect(folder.path("socket")).expect("a daemon that is ready listens");
    server.stop();
    assert_eq!(next(), "STOPPING=1\n");
}

fn it_serves_on_a_passed_socket(kind: Kind) {
    let folder = Folder::default();
    let mut command =
        kind.command(&folder, &kind.options().replace("socket socket", "socket unused"));
    command.arg("--native");
    if kind == Kind::Tlsd {
        let (server, address) = activate_on_tcp(&folder, &command);
        await_true("it serves", || server.errors().contains("serving at"));
        assert_mentions(server.stop().errors(), &[&format!("serving at {address} ")]);
    } else {
        let server = activate_on_unix(&folder, &command);
        assert_mentions(kind.stats(&folder, ""), &["enclave_received "]);
        assert!(!folder.path("unused").exists());
        server.stop();
        assert!(folder.path("socket").exists(), "the service manager's socket must stay");
    }
}

fn it_refuses_a_socket_of_another_kind(kind: Kind) {
    let folder = Folder::default();
    let mut command = kind.command(&folder, kind.options());
    command.arg("--native");
    let server = if kind == Kind::Tlsd {
        let server = activate_on_unix(&folder, &command);
        UnixStream::connect(folder.path("socket")).unwrap();
        server
    } else {
        activate_on_tcp(&folder, &command).0
    };
    assert_mentions(server.fail().errors(), &["must pass exactly one listening"]);
}

/// Its clients would reject the files beside such a socket.
pub fn keyd_refuses_a_socket_of_another_user(_: &()) {
    let folder = Folder::default();
    let mut command = Kind::Keyd.command(&folder, Kind::Keyd.options());
    let server = activate_on_unix(&folder, command.arg("--native"));
    chown(folder.path("socket"), Some(NOBODY), None).unwrap();
    UnixStream::connect(folder.path("socket")).unwrap();
    assert_mentions(server.fail().errors(), &["must belong to the server's user", "SocketUser"]);
}
