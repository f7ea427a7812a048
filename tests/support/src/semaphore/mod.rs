//! Where a program runs: on glibc's semaphores, or on a private server.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::Signal;
pub use crate::{await_true, Process};
pub use crate::{find, is_root, number_after};
pub use server::Server;

pub mod apache;
pub mod postgres;
mod server;

const LIBRARY: &str = "libfastsgx_sem.so";

/// Who serves the semaphores.
#[derive(Clone, Debug)]
pub enum Backend {
    Glibc,
    /// A C source to preload in the library's place, with no server.
    StandIn(PathBuf),
    Native,
    /// A signed image, and the `SGX_MODE` to load it in.
    Signed(PathBuf, &'static str),
}

/// A temporary folder, and the server that programs started from it use.
pub struct Rig {
    server: Option<Server>,
    is_preloaded: bool,
    folder: TempDir,
}

impl Rig {
    /// Starts a server with these options, if the backend has one.
    pub fn start(backend: &Backend, options: &[&str]) -> Self {
        let mut rig = Rig::without_server(backend);
        rig.start_server(backend, options);
        rig
    }

    /// Starts a server in place of one that has ended, or of none.
    pub fn start_server(&mut self, backend: &Backend, options: &[&str]) {
        if matches!(backend, Backend::Native | Backend::Signed(..)) {
            self.server = Some(Server::start(&self.socket(), backend, options));
        }
    }

    pub fn without_server(backend: &Backend) -> Self {
        // Other users must reach the socket and the library, which `TMPDIR` may not allow.
        let folder = TempDir::with_prefix_in("fastsgx-", "/tmp").unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let is_preloaded = !matches!(backend, Backend::Glibc);
        if is_preloaded {
            let built = env::current_exe().unwrap().with_file_name(LIBRARY);
            let copy = folder.path().join(LIBRARY);
            match backend {
                Backend::StandIn(source) => {
                    compile(std::slice::from_ref(source), &["-shared", "-fPIC"], &copy)
                }
                _ => {
                    _ = fs::copy(&built, &copy).unwrap_or_else(|error| panic!("{built:?}: {error}"))
                }
            }
            fs::set_permissions(copy, Permissions::from_mode(0o755)).unwrap();
        }
        Rig { server: None, is_preloaded, folder }
    }

    pub fn server(&self) -> Option<&Server> {
        self.server.as_ref()
    }

    /// Kills the server, which leaves its socket file behind.
    pub fn kill_server(&mut self) {
        self.server.take().expect("there is a server");
    }

    /// Stops the server in order, and waits for its end.
    pub fn stop_server(&mut self) {
        let server = self.server.take().expect("there is a server").process;
        server.signal(Signal::TERM);
        server.succeed();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn socket(&self) -> PathBuf {
        self.path("socket")
    }

    /// How the names of the programs' semaphores and shared memory start.
    fn name(&self) -> &str {
        self.folder.path().file_name().unwrap().to_str().unwrap()
    }

    /// A command whose semaphores are this rig's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = plain_command(program);
        command.current_dir(&self.folder).env("TEST_NAME", self.name());
        if self.is_preloaded {
            command.env("LD_PRELOAD", self.path(LIBRARY)).env("FASTSGX_SEM_SOCKET", self.socket());
        }
        if let Some(running) = &self.server {
            command.env("TEST_SEMD", crate::built_program(server::PROGRAM));
            command.env("TEST_SEMD_PID", running.id().to_string());
        }
        command
    }
}

impl Drop for Rig {
    /// Removes what a failed program has left with glibc.
    fn drop(&mut self) {
        for file in fs::read_dir("/dev/shm").into_iter().flatten().flatten() {
            if file.file_name().to_string_lossy().contains(self.name()) {
                let _ = fs::remove_file(file.path());
            }
        }
    }
}

/// A command that inherits no setting which could lead it to another server.
fn plain_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let is_setting = |start| name.to_string_lossy().starts_with(start);
        if ["PG", "FASTSGX_SEM_", "LD_PRELOAD", "TEST_SEMD"].into_iter().any(is_setting) {
            command.env_remove(name);
        }
    }
    command.env("LC_ALL", "C");
    command
}

/// Compiles C sources into a program.
pub fn compile(sources: &[PathBuf], options: &[&str], program: &Path) {
    let mut cc = plain_command("cc");
    cc.args(["-std=gnu11", "-D_GNU_SOURCE", "-O1", "-Wall", "-Wextra", "-pthread"]);
    Process::run(cc.args(options).args(sources).arg("-o").arg(program));
}
