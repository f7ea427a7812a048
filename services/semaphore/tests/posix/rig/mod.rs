//! Where a program runs: on glibc's semaphores, or on a private server. The benchmark uses it too.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use tempfile::TempDir;

pub use process::{await_true, Process};
pub use server::Server;

pub mod apache;
pub mod postgres;
mod process;
mod server;

/// The user and the group that PostgreSQL and Apache get when this runs as root.
const NOBODY: u32 = 65534;

const LIBRARY: &str = "libfastsgx_sem.so";

/// Who serves the semaphores.
#[derive(Clone, Debug)]
pub enum Backend {
    Glibc,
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
    /// Starts a server with these options, unless the backend is glibc.
    pub fn start(backend: &Backend, options: &[&str]) -> Self {
        let mut rig = Rig::without_server(backend);
        if rig.is_preloaded {
            rig.server = Some(Server::start(&rig.socket(), backend, options));
        }
        rig
    }

    pub fn without_server(backend: &Backend) -> Self {
        // Other users must reach the socket and the library, which `TMPDIR` may not allow.
        let folder = TempDir::with_prefix_in("fastsgx-", "/tmp").unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let is_preloaded = !matches!(backend, Backend::Glibc);
        if is_preloaded {
            let built = env::current_exe().unwrap().with_file_name(LIBRARY);
            let copy = folder.path().join(LIBRARY);
            fs::copy(&built, &copy).unwrap_or_else(|error| panic!("{built:?}: {error}"));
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
        if self.server.is_some() {
            command.env("TEST_SEMD", server::PROGRAM);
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

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Looks on `PATH`, and then where Debian keeps its servers.
pub fn find(program: &str) -> Option<PathBuf> {
    let mut folders = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    folders.push("/usr/sbin".into());
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    folders.extend(versions.map(|version| version.path().join("bin")));
    folders.into_iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Compiles C sources into a program.
pub fn compile(sources: &[PathBuf], options: &[&str], program: &Path) {
    let mut cc = plain_command("cc");
    cc.args(["-std=gnu11", "-D_GNU_SOURCE", "-O1", "-Wall", "-Wextra", "-pthread"]);
    Process::run(cc.args(options).args(sources).arg("-o").arg(program));
}

/// The number that follows `label` in a program's report.
#[track_caller]
pub fn number_after(report: &str, label: &str) -> f64 {
    let word = report.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    word.and_then(|word| word.parse().ok())
        .unwrap_or_else(|| panic!("no number follows {label:?} in:\n{report}"))
}

/// Starts a server on loopback ports that were free a moment ago, and again if one was taken since.
fn start_on_free_ports<const N: usize>(
    start: impl Fn([u16; N]) -> Process,
    is_ready: impl Fn() -> bool,
) -> (Process, [u16; N]) {
    let bind = || std::net::TcpListener::bind("127.0.0.1:0");
    for _ in 0..10 {
        let listeners: [io::Result<_>; N] = std::array::from_fn(|_| bind());
        let ports = listeners.map(|listener| listener.unwrap().local_addr().unwrap().port());
        let process = start(ports);
        await_true("the program listens or exits", || is_ready() || process.has_exited());
        if !process.has_exited() {
            return (process, ports);
        }
        assert!(process.errors().contains("Address already in use"), "it exited while starting");
    }
    panic!("every free port was taken before the program could listen on it");
}
