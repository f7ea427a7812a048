//! The other ends.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use fastsgx_untrusted::{Config, Eid, Enclave, Listener, Runtime, Worker};

pub const ECHO_FLAG: &str = "--serve-echo";

fn start_echo(config: Config) -> (Runtime, Worker) {
    let echo = Enclave::native(|worker| loop {
        let ping = worker.recv(None, None)?;
        worker.send(ping.from, ping.mid, ping.value + 1)?;
    });
    let (runtime, main) = config.initialize([echo]).unwrap();
    runtime.new_worker(Eid(1)).unwrap();
    (runtime, main)
}

pub fn echo() -> (Runtime, Worker) {
    start_echo(Config::default())
}

/// Serves until standard input ends.
pub fn serve_echo(socket: &Path) {
    let (runtime, _main) = start_echo(Config::default().max_clients(1));
    runtime.listen(Listener::new(socket)).unwrap();
    io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

pub fn image() -> Option<PathBuf> {
    Some(Path::new(&env::var_os("FASTSGX_IMAGES")?).join("fastsgx-semaphore-enclave.signed.so"))
}

/// A server, which is killed on drop.
pub struct Process {
    child: Child,
    pub socket: PathBuf,
}

impl Process {
    pub fn echo(socket: PathBuf) -> Self {
        Process::start(Command::new(env::current_exe().unwrap()).arg(ECHO_FLAG), socket)
    }

    pub fn semaphores(socket: PathBuf) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fastsgx-semd"));
        match image() {
            Some(image) => command.arg("--enclave").arg(image),
            None => command.arg("--native"),
        };
        Process::start(command.arg("--socket"), socket)
    }

    fn start(command: &mut Command, socket: PathBuf) -> Self {
        let mut child = command.arg(&socket).stdin(Stdio::piped()).spawn().unwrap();
        while !socket.exists() {
            assert_eq!(child.try_wait().unwrap(), None, "{command:?} has ended");
            thread::sleep(Duration::from_millis(1));
        }
        Process { child, socket }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
