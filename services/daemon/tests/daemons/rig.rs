//! Starting each daemon on private sockets in a temporary folder.

use std::net::SocketAddr;
use std::process::Command;

use test_support::tls::{listens, Folder};
use test_support::{built_program, start_on_free_ports, Process, Signal};

pub const ACTIVATE: &str = "systemd-socket-activate";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Semd,
    Keyd,
    Tlsd,
}

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Semd, Kind::Keyd, Kind::Tlsd];

    pub fn program(self) -> &'static str {
        match self {
            Kind::Semd => "fastsgx-semd",
            Kind::Keyd => "fastsgx-keyd",
            Kind::Tlsd => "fastsgx-tlsd",
        }
    }

    /// Returns the options of a server whose Unix socket is the file `socket`, without its mode.
    pub fn options(self) -> &'static str {
        match self {
            Kind::Semd => "--socket socket",
            Kind::Keyd => "--socket socket --store store",
            Kind::Tlsd => {
                "--socket socket --store store --listen 127.0.0.1:0 --backend 127.0.0.1:1"
            }
        }
    }

    pub fn command(self, folder: &Folder, options: &str) -> Command {
        let mut command = Command::new(built_program(self.program()));
        command.args(options.split_whitespace()).current_dir(folder.path(""));
        command
    }

    /// Starts a native server, and blocks until it serves.
    pub fn start(self, folder: &Folder, more: &str) -> Process {
        let mut command = self.command(folder, &format!("{} {more}", self.options()));
        Process::start_service(&mut command, None, Signal::TERM)
    }

    pub fn stats(self, folder: &Folder, format: &str) -> String {
        Process::run(&mut self.command(folder, &format!("--socket socket --stats {format}")))
    }
}

/// Has systemd listen at the file `socket`, and start `server` at the first connection.
pub fn activate_on_unix(folder: &Folder, server: &Command) -> Process {
    let process =
        activate(folder, &format!("--listen {}", folder.path("socket").display()), server);
    test_support::await_true("it listens", || process.errors().contains("Listening on"));
    process
}

/// Has systemd listen on a loopback port, and start `server` there.
pub fn activate_on_tcp(folder: &Folder, server: &Command) -> (Process, SocketAddr) {
    let address = std::cell::Cell::new(SocketAddr::from(([127, 0, 0, 1], 0)));
    let start = |[port]: [u16; 1]| {
        address.set(SocketAddr::from(([127, 0, 0, 1], port)));
        activate(folder, &format!("--listen {}", address.get()), server)
    };
    (start_on_free_ports(start, |it| listens(it, address.get())).0, address.get())
}

fn activate(folder: &Folder, options: &str, server: &Command) -> Process {
    let mut command = folder.command(&format!("{ACTIVATE} {options}"));
    command.arg(server.get_program()).args(server.get_args());
    Process::start_stopped_by(&mut command, Signal::TERM)
}
