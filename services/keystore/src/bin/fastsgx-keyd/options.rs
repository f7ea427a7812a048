//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{value_parser, ArgGroup, Args, Parser, Subcommand};
use fastsgx_daemon::{Admission, Format};
use fastsgx_keystore::socket;

const MORE: &str = "\
Programs reach the keys through libfastsgx_pkcs11.so, which takes another socket from FASTSGX_KEYD_SOCKET.
A new store needs pkcs11-tool --init-token and --init-pin first. Only the server's own user is admitted,
unless an --admit option says otherwise. SIGTERM and SIGINT stop the server, and SIGHUP is ignored.
It logs to standard error.";

/// Keeps private keys in an SGX enclave, for PKCS#11.
#[derive(Parser)]
#[command(name = "fastsgx-keyd", version, after_help = MORE)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
pub struct Options {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub serve: Serve,
}

#[derive(Args)]
#[command(group(ArgGroup::new("where").required(true).args(["native", "enclave", "stats"])))]
pub struct Serve {
    /// The Unix socket that clients attach through, unless the service manager passes one. PATH.pub and
    /// PATH.owner are written beside it [default: /run/fastsgx/keys; --stats first tries FASTSGX_KEYD_SOCKET]
    #[arg(long, value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// The folder of the sealed keys. It is made if it is missing
    #[arg(long, value_name = "DIR", required_unless_present = "stats")]
    pub store: Option<PathBuf>,
    /// Keep the keys in ordinary memory, and their files readable. This needs no SGX, and protects nothing
    #[arg(long)]
    native: bool,
    /// Keep them in this signed image of fastsgx-keystore-enclave. SGX_MODE=SIM simulates it
    #[arg(long, value_name = "IMAGE")]
    pub enclave: Option<PathBuf>,
    /// Print the counters of the server that runs at the socket, and exit
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "plain")]
    #[arg(conflicts_with_all = ["Admission", "store", "audit_log", "audit_log_size", "workers", "max_clients", "verbose"])]
    pub stats: Option<Format>,
    /// The file that each use of a key is added to [default: DIR/audit.log]
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,
    /// Rotate the audit log at this size, and keep four older files; 0 for never [default: 65536, or
    /// a twentieth of its disk if that is less]
    #[arg(long, value_name = "KIB")]
    pub audit_log_size: Option<u32>,
    #[command(flatten)]
    pub admission: Admission,
    /// The threads inside the enclave [default: the cores, from 2 to 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..))]
    pub workers: Option<u8>,
    /// The most processes that are attached at one time
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u16).range(1..=1023))]
    pub max_clients: u16,
    /// Also log each client that attaches or leaves
    #[arg(long, short)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Give a private key to the server that runs, encrypted
    Import(Import),
    /// List the objects of the server that runs. Private keys show only with a PIN
    List(Access),
    /// Copy the store to an empty one on another machine, as the security officer
    Send(Send),
    /// Fill the empty store of the server that runs. `send` starts this command
    Receive(Server),
}

#[derive(Args)]
pub struct Server {
    /// The server's socket [default: FASTSGX_KEYD_SOCKET, or /run/fastsgx/keys]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
}

impl Server {
    pub fn socket(&self) -> PathBuf {
        client_socket(self.socket.clone())
    }
}

/// Returns the socket of the server that a command talks to.
pub fn client_socket(option: Option<PathBuf>) -> PathBuf {
    option.or_else(socket::from_environment).unwrap_or(socket::DEFAULT.into())
}

#[derive(Args)]
pub struct Send {
    #[command(flatten)]
    pub server: Server,
    /// The file whose first line is the officer's PIN [default: FASTSGX_KEYD_SO_PIN, or else ask]
    #[arg(long, value_name = "FILE")]
    pub so_pin_file: Option<PathBuf>,
    /// What runs `receive` on the other machine, such as: ssh HOST fastsgx-keyd receive
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Access {
    #[command(flatten)]
    pub server: Server,
    /// The file whose first line is the user's PIN [default: FASTSGX_KEYD_PIN; import else asks]
    #[arg(long, value_name = "FILE")]
    pub pin_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    pub access: Access,
    /// The key's label, which is `object` in a PKCS#11 URI [default: the file's name, without its extension]
    #[arg(long)]
    pub label: Option<String>,
    /// The key's id, in hexadecimal [default: the label]
    #[arg(long, value_name = "HEX", value_parser = parse_id)]
    pub id: Option<Box<[u8]>>,
    /// The file whose first line is the key's passphrase [default: ask if it has one]
    #[arg(long, value_name = "FILE")]
    pub passphrase_file: Option<PathBuf>,
    /// An RSA, P-256, P-384 or Ed25519 key: PKCS#1, SEC1 or PKCS#8 in PEM or DER; PKCS#12; or OpenSSH
    pub key_file: PathBuf,
}

fn parse_id(text: &str) -> Result<Box<[u8]>, hex::FromHexError> {
    hex::decode(text.trim_start_matches("0x").replace(':', "")).map(Into::into)
}
