//! `fastsgx-tlsd`, a certificate authority and HAProxy, in a temporary folder and on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, thread};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{built_program, find, start_on_free_ports, succeed, Process};

/// The signed image that a daemon runs and its `SGX_MODE`, or `None` for a native one.
pub type Image = Option<(PathBuf, &'static str)>;

/// A temporary folder in which programs run.
pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        let readable = fs::Permissions::from_mode(0o755);
        Folder(tempfile::Builder::new().permissions(readable).tempdir().unwrap())
    }
}

impl Folder {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Returns a command for a line of words, the first of which is an installed program or a path.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let program = words.next().unwrap();
        let mut command = Command::new(find(program).unwrap_or(program.into()));
        command.args(words).current_dir(&self.0).env("HOME", self.0.path()).env("no_proxy", "*");
        command
    }

    /// Has an ordinary authority, whose certificate is `ca.pem`, answer a signing request.
    pub fn issue(&self, request: &str, certificate: &str) {
        if !self.path("ca.pem").exists() {
            succeed(&mut self.command(
                "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ca.key -out ca.pem -subj /CN=authority",
            ));
        }
        succeed(&mut self.command(&format!(
            "openssl x509 -req -in {request} -CA ca.pem -CAkey ca.key -copy_extensions copy -out {certificate}"
        )));
    }

    /// Starts a daemon with a store in this folder, and waits until it serves or has exited. An
    /// option of the form `NAME=VALUE` sets a variable.
    pub fn try_tlsd(
        &self,
        image: &Image,
        store: &str,
        backend: SocketAddr,
        options: &str,
    ) -> Process {
        let mut command = Command::new(built_program("fastsgx-tlsd"));
        let line = format!("--listen 127.0.0.1:0 --backend {backend} --store {store} {options}");
        for word in line.split_whitespace() {
            match word.split_once('=') {
                Some((name, value)) => command.env(name, value),
                None => command.arg(word),
            };
        }
        command.current_dir(&self.0);
        let signed = image.as_ref().map(|(image, mode)| (image.as_path(), *mode));
        Process::start_service(&mut command, signed, Signal::TERM)
    }

    /// Like [`try_tlsd`](Self::try_tlsd) for one that must serve, and returns its address too.
    #[track_caller]
    pub fn tlsd(
        &self,
        image: &Image,
        store: &str,
        backend: SocketAddr,
        options: &str,
    ) -> (Process, SocketAddr) {
        let daemon = self.try_tlsd(image, store, backend, options);
        let address = address_after(&daemon, "serving at ");
        (daemon, address)
    }

    /// Like [`tlsd`](Self::tlsd), with a certificate from [`issue`](Self::issue).
    pub fn certified_tlsd(
        &self,
        image: &Image,
        store: &str,
        backend: SocketAddr,
        options: &str,
    ) -> (Process, SocketAddr) {
        self.tlsd(image, store, backend, "--name localhost --name 127.0.0.1").0.stop();
        self.issue(&format!("{store}/request.pem"), &format!("{store}/certificate.pem"));
        self.tlsd(image, store, backend, options)
    }

    /// Starts HAProxy in TCP mode with one thread. `rest` follows the address that it binds.
    pub fn haproxy(&self, rest: &str) -> (Process, SocketAddr) {
        let address = std::cell::Cell::new(SocketAddr::from(([127, 0, 0, 1], 0)));
        let start = |[port]: [u16; 1]| {
            address.set(SocketAddr::from(([127, 0, 0, 1], port)));
            let timeouts = "timeout connect 10s\ntimeout client 10m\ntimeout server 10m";
            let head =
                format!("global\nnbthread 1\nnoreuseport\nlisten proxy\nmode tcp\n{timeouts}");
            self.write("haproxy.conf", format!("{head}\nbind {} {rest}\n", address.get()));
            Process::start(&mut self.command("haproxy -db -f haproxy.conf"))
        };
        (start_on_free_ports(start, |it| listens(it, address.get())).0, address.get())
    }
}

/// Returns whether `process` itself has a socket that listens at `address`.
pub fn listens(process: &Process, address: SocketAddr) -> bool {
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let local = format!("0100007F:{:04X} 00000000:0000 0A", address.port());
    let inode = table
        .lines()
        .find(|line| line.contains(&local))
        .and_then(|it| it.split_whitespace().nth(9));
    let Some(socket) = inode.map(|inode| PathBuf::from(format!("socket:[{inode}]"))) else {
        return false;
    };
    let mut descriptors =
        fs::read_dir(format!("/proc/{}/fd", process.id())).into_iter().flatten().flatten();
    descriptors.any(|it| fs::read_link(it.path()).is_ok_and(|link| link == socket))
        && TcpStream::connect(address).is_ok()
}

/// Returns the address that follows `label` in a program's log.
#[track_caller]
pub fn address_after(process: &Process, label: &str) -> SocketAddr {
    let log = process.errors();
    let word = log.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    word.and_then(|word| word.parse().ok())
        .unwrap_or_else(|| panic!("no address follows {label:?} in:\n{log}"))
}

/// Passes one connection on to a server, and remembers the bytes of each direction.
pub struct Tap {
    pub address: SocketAddr,
    thread: thread::JoinHandle<[Vec<u8>; 2]>,
}

impl Tap {
    pub fn start(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let pass = |mut from: &TcpStream, mut to: &TcpStream| {
            let (mut all, mut buffer) = (Vec::new(), [0; 1 << 16]);
            while let Ok(len @ 1..) = from.read(&mut buffer) {
                all.extend(&buffer[..len]);
                let _ = to.write_all(&buffer[..len]);
            }
            let _ = to.shutdown(Shutdown::Write);
            all
        };
        let thread = thread::spawn(move || {
            let (client, server) =
                (listener.accept().unwrap().0, TcpStream::connect(server).unwrap());
            thread::scope(|scope| {
                let replies = scope.spawn(|| pass(&server, &client));
                [pass(&client, &server), replies.join().unwrap()]
            })
        });
        Tap { address, thread }
    }

    /// Waits for the end, and returns the last 24 bytes of the client's last request and of its reply.
    ///
    /// A region's buffers are used again. A search that finds these has seen the very buffers in which
    /// that request and that reply crossed.
    pub fn last_ciphertexts(self) -> [Vec<u8>; 2] {
        const CLOSE_NOTIFY_LEN: usize = 24;
        let [requests, replies] = self.thread.join().unwrap();
        [
            requests.rchunks(24).next(),
            replies[..replies.len() - CLOSE_NOTIFY_LEN].rchunks(24).next(),
        ]
        .map(|it| it.unwrap().to_vec())
    }
}
