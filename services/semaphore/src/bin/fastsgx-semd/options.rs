//! The command line.

use std::path::PathBuf;

use clap::{value_parser, ArgGroup, Parser};
use fastsgx_daemon::{Admission, Format};

const MORE: &str = "\
Give an unmodified program these semaphores with
    LD_PRELOAD=/path/to/libfastsgx_sem.so FASTSGX_SEM_SOCKET=PATH program

Only the server's own user is admitted, unless an --admit option says otherwise. Admitted processes can
disturb each other's semaphores, whatever their modes. SIGTERM and SIGINT stop the server, and its
semaphores are then lost. SIGHUP is ignored. It logs to standard error.";

/// Serves POSIX semaphores from an SGX enclave.
#[derive(Parser)]
#[command(name = "fastsgx-semd", version, after_help = MORE)]
#[command(group(ArgGroup::new("job").required(true).args(["native", "enclave", "stats"])))]
pub struct Options {
    /// The Unix socket that clients attach through, unless the service manager passes one
    #[arg(long, value_name = "PATH", default_value = "/run/fastsgx/semaphores")]
    pub socket: PathBuf,
    /// Keep the semaphores in ordinary memory. This needs no SGX, and protects nothing
    #[arg(long)]
    native: bool,
    /// Keep them in this signed image of fastsgx-semaphore-enclave. SGX_MODE=SIM simulates it
    #[arg(long, value_name = "IMAGE")]
    pub enclave: Option<PathBuf>,
    /// Print the counters of the server that runs at the socket, and exit
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "plain")]
    #[arg(conflicts_with_all = ["Admission", "max_clients", "max_threads", "verbose"])]
    pub stats: Option<Format>,
    #[command(flatten)]
    pub admission: Admission,
    /// The most processes that are attached at one time
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u16).range(1..=1023))]
    pub max_clients: u16,
    /// The most operations under way in all processes together; a sleeping waiter does not count
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = value_parser!(u16).range(1..=4093))]
    pub max_threads: u16,
    /// Also log each client that attaches or leaves
    #[arg(long, short)]
    pub verbose: bool,
}
