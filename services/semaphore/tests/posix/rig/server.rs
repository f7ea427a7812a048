//! A private `fastsgx-semd`.

use std::fmt;
use std::path::{Path, PathBuf};

use super::testing::process::becomes_true;
use super::{await_true, number_after, plain_command, Backend, Process};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_fastsgx-semd");

/// What `--stats` prints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub clients: u64,
    pub semaphores: u64,
    pub waiters: u64,
    pub waits: u64,
    pub blocked: u64,
    pub posts: u64,
    pub refused: u64,
}

impl fmt::Display for Counters {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Counters { clients, semaphores, waits, blocked, posts, refused, .. } = self;
        write!(formatter, "{clients} clients, {semaphores} semaphores, {waits} waits ")?;
        write!(formatter, "({blocked} blocked), {posts} posts, {refused} refused")
    }
}

/// It is killed on drop.
pub struct Server {
    process: Process,
    socket: PathBuf,
}

impl Server {
    pub fn start(socket: &Path, backend: &Backend, options: &[&str]) -> Self {
        let mut command = plain_command(PROGRAM);
        command.arg("--socket").arg(socket).args(options);
        match backend {
            Backend::Signed(image, mode) => {
                command.arg("--enclave").arg(image).env("SGX_MODE", mode)
            }
            _ => command.arg("--native"),
        };
        let process = Process::start(&mut command);
        await_true("the server serves", || socket.exists() || process.has_exited());
        assert!(!process.has_exited(), "the server did not start");
        Server { process, socket: socket.to_owned() }
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn counters(&self) -> Counters {
        let mut stats = plain_command(PROGRAM);
        let stats = Process::run(stats.arg("--socket").arg(&self.socket).arg("--stats"));
        let counter = |name| number_after(&format!("\n{stats}"), &format!("\n{name} ")) as u64;
        Counters {
            clients: counter("clients"),
            semaphores: counter("semaphores"),
            waiters: counter("waiters"),
            waits: counter("waits"),
            blocked: counter("blocked"),
            posts: counter("posts"),
            refused: counter("refused"),
        }
    }

    /// Gives the first counters that meet the condition.
    #[track_caller]
    pub fn await_counters(&self, condition: impl Fn(&Counters) -> bool) -> Counters {
        let mut counters = Counters::default();
        let is_met = becomes_true(|| {
            counters = self.counters();
            condition(&counters)
        });
        assert!(is_met, "the server's counters stay at {counters:?}");
        counters
    }

    /// Waits until the server has forgotten every client and every semaphore.
    #[track_caller]
    pub fn await_empty(&self) -> Counters {
        self.await_counters(|now| (now.clients, now.semaphores, now.waiters) == (0, 0, 0))
    }
}
