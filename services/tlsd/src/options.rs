//! The command line.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use clap::{value_parser, ArgGroup, Parser};
use fastsgx_daemon::Format;
use fastsgx_tlsd_enclave::MAX_WORKERS;

/// Ends TLS in an SGX enclave, in front of an unmodified server.
///
/// The keys stay in the enclave, but the host sees all that goes to and from the backend. It serves
/// DIR/certificate.pem, or without that file a certificate with the enclave's quote. SIGHUP reads the
/// file again. To get one, give DIR/request.pem to a certificate authority.
#[derive(Parser)]
#[command(name = "fastsgx-tlsd", version)]
#[command(group(ArgGroup::new("mode").required(true).args(["native", "enclave", "stats"])))]
#[command(group(ArgGroup::new("sharing").multiple(true).args(["share", "join"]).requires("secret")))]
pub struct Options {
    /// Accept TLS at this host and port, unless the service manager passes a socket
    #[arg(long, value_name = "ADDR", value_parser = resolve)]
    pub listen: Option<Addresses>,
    /// Pass the plaintext to the server at this host and port
    #[arg(long, value_name = "ADDR", value_parser = resolve, required_unless_present = "stats")]
    pub backend: Option<Addresses>,
    /// The folder of the sealed key, the signing request and the certificate
    #[arg(long, value_name = "DIR", required_unless_present = "stats")]
    pub store: Option<PathBuf>,
    /// Run with no enclave, which protects nothing
    #[arg(long)]
    native: bool,
    /// Run this signed image of fastsgx-tlsd-enclave. SGX_MODE=SIM simulates it
    #[arg(long, value_name = "IMAGE")]
    pub enclave: Option<PathBuf>,
    /// Print the counters of the server that runs at --socket, and exit
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "plain")]
    #[arg(conflicts_with_all = ["listen", "backend", "store", "names", "proxy_protocol", "idle_timeout", "workers", "sharing"])]
    pub stats: Option<Format>,
    /// The Unix socket for --stats, which admits root and the server's own user. A server has none
    /// without this option [default for --stats: /run/fastsgx-tlsd/stats]
    #[arg(long, value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// A host name or an IP address of the site; may be repeated [default: localhost]
    #[arg(long = "name", value_name = "NAME")]
    pub names: Vec<String>,
    /// Tell the backend each client's address, by version 1 of the PROXY protocol
    #[arg(long)]
    pub proxy_protocol: bool,
    /// Close a connection that carries nothing for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = value_parser!(u64).range(1..))]
    pub idle_timeout: u64,
    /// How many of the enclave's workers end TLS; each also has a thread on the host
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=i64::from(MAX_WORKERS)))]
    pub workers: u16,
    /// Give the key to the machines that join at this host and port
    #[arg(long, value_name = "ADDR", value_parser = resolve)]
    pub share: Option<Addresses>,
    /// Get the key and the certificate from the --share of a running machine, if the store lacks one
    #[arg(long, value_name = "ADDR")]
    pub join: Option<String>,
    /// A file of at least 16 random bytes, the same on each machine that shares or joins
    #[arg(long, value_name = "FILE", requires = "sharing")]
    pub secret: Option<PathBuf>,
}

impl Options {
    /// Returns the store, which every command line without `--stats` has.
    pub fn store(&self) -> &Path {
        self.store.as_ref().expect("clap requires it")
    }
}

/// The addresses of one host and port.
#[derive(Clone, Debug)]
pub struct Addresses(pub Vec<SocketAddr>);

fn resolve(text: &str) -> io::Result<Addresses> {
    let addresses = text.to_socket_addrs().map_err(|error| {
        io::Error::other(format!(
            "{error}; give a host and a port, such as 127.0.0.1:8080 or [::]:443"
        ))
    })?;
    Ok(Addresses(addresses.collect()))
}
