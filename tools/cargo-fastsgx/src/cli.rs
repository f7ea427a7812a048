//! The command line.

use std::env;
use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::{Args, Parser, ValueEnum};
use fastsgx_attest::TcbStatus;

use crate::settings::TcsPolicy;

/// Creates, builds, signs, checks and runs FastSGX enclaves
#[derive(Debug, Parser)]
#[command(name = "cargo-fastsgx", bin_name = "cargo fastsgx", version)]
pub enum Command {
    /// Make a workspace with a host and an enclave
    New(New),
    /// Compile, check, link and sign the workspace's enclaves, and print each path
    Build(Build),
    /// Build the enclaves, then build and run the host
    Run(Run),
    /// Attach an offline signature to what `build --public-key` wrote, and print the image's path
    Sign(Sign),
    /// Build the two libraries that take the place of Intel's switchless ones, and print each path
    Switchless(Switchless),
    /// Write fastsgx.h, its libraries and rules for make, for a host and enclaves in C; needs no SDK
    CApi(CApi),
    /// Name the instructions that would fault in a hardware enclave
    Check {
        /// A linked image, signed or not, or a static library
        #[arg(required = true, value_name = "IMAGE")]
        files: Vec<PathBuf>,
    },
    /// Print a signed image's MRENCLAVE, MRSIGNER, product and version, as Rust for a policy and in hex
    Identity {
        /// A signed image
        image: PathBuf,
    },
    /// Verify a quote or an attested certificate, with no network; succeeds only if every check passes
    Verify(Verify),
    /// Say what this machine has and lacks
    Doctor,
}

impl Command {
    /// Cargo repeats the subcommand's name as the first argument; an alias or a shell does not.
    pub fn from_arguments() -> Self {
        let mut arguments: Vec<OsString> = env::args_os().collect();
        if arguments.get(1).is_some_and(|first| first == "fastsgx") {
            arguments.remove(1);
        }
        Self::parse_from(arguments)
    }
}

#[derive(Debug, Args)]
pub struct New {
    /// A new or empty folder, which also names the packages
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Take FastSGX from this checkout [default: the one this tool was built from]
    #[arg(long, value_name = "CHECKOUT")]
    pub path: Option<PathBuf>,
    /// Take FastSGX from this git repository
    #[arg(long, value_name = "URL", conflicts_with = "path")]
    pub git: Option<String>,
    /// An enclave without std, for the smallest trusted base
    #[arg(long)]
    pub no_std: bool,
}

#[derive(Debug, Args)]
pub struct Build {
    /// An enclave crate to build [default: all that have [package.metadata.fastsgx]]
    #[arg(short, long = "package", value_name = "NAME")]
    pub packages: Vec<String>,
    /// For the SDK's simulator, which protects nothing [default: SGX_MODE, or else hardware]
    #[arg(long)]
    pub sim: bool,
    /// No image and no SGX: the host with its cargo feature `native`, which protects nothing
    #[arg(long, conflicts_with_all = ["sim", "key", "lvi", "lib"])]
    pub native: bool,
    /// Sign for production with this key, on hardware only, and forbid debug mode [default: a development key]
    #[arg(long, value_name = "PEM")]
    pub key: Option<PathBuf>,
    /// Like --key, for a key that stays offline: write the data to sign, for `sign` to finish
    #[arg(long, value_name = "PEM", conflicts_with_all = ["key", "native", "lib"])]
    pub public_key: Option<PathBuf>,
    /// Build for debugging, in target/debug; `run` also loads the enclaves in debug mode, which protects nothing
    #[arg(long, conflicts_with_all = ["key", "public_key"])]
    pub debug: bool,
    /// Harden against load value injection
    #[arg(long, value_name = "LEVEL")]
    pub lvi: Option<Lvi>,
    /// With `build` only: write a static library and fastsgx.edl for a C enclave to link; needs no SDK
    #[arg(long, conflicts_with_all = ["key", "threads", "tcs_policy"])]
    pub lib: bool,
    /// Where to write [default: beside the host's executable, in target/release]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Override `threads` of the metadata
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroU16>,
    /// Override `tcs-policy` of the metadata
    #[arg(long, value_name = "POLICY")]
    pub tcs_policy: Option<TcsPolicy>,
    /// The workspace's Cargo.toml
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// Fail if Cargo.lock would change
    #[arg(long)]
    pub locked: bool,
}

impl Build {
    /// The option that asks for a production image, if one does.
    pub fn production_flag(&self) -> Option<&'static str> {
        self.key.as_ref().map(|_| "--key").or(self.public_key.as_ref().map(|_| "--public-key"))
    }
}

#[derive(Debug, Args)]
pub struct Sign {
    /// The folder PACKAGE.unsigned
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// The signature of its to-sign.bin: RSA with PKCS #1 v1.5 padding and SHA-256
    #[arg(long, value_name = "FILE")]
    pub signature: PathBuf,
    /// Where to write PACKAGE.signed.so [default: beside that folder]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Run {
    #[command(flatten)]
    pub build: Build,
    /// The host is this binary [default: the only one]
    #[arg(long, value_name = "NAME")]
    pub bin: Option<String>,
    /// The host is this example
    #[arg(long, value_name = "NAME", conflicts_with = "bin")]
    pub example: Option<String>,
    /// Arguments for the host
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<OsString>,
}

#[derive(Debug, Args)]
pub struct Switchless {
    /// Where to write libfastsgx_tswitchless.a and libfastsgx_uswitchless.a
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// The width of the numbers in the host's sgx_uswitchless_config_t [default: as the SDK's header says]
    #[arg(long, value_name = "BITS")]
    pub config_bits: Option<ConfigBits>,
    /// Harden the enclave's library against load value injection
    #[arg(long, value_name = "LEVEL")]
    pub lvi: Option<Lvi>,
    /// Take FastSGX from this checkout [default: the one this tool was built from]
    #[arg(long, value_name = "CHECKOUT")]
    pub path: Option<PathBuf>,
    /// Fail if the checkout's Cargo.lock would change
    #[arg(long)]
    pub locked: bool,
}

#[derive(Debug, Args)]
pub struct CApi {
    /// Where to write
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Harden the enclave's library against load value injection
    #[arg(long, value_name = "LEVEL")]
    pub lvi: Option<Lvi>,
    /// Take FastSGX from this checkout [default: the one this tool was built from]
    #[arg(long, value_name = "CHECKOUT")]
    pub path: Option<PathBuf>,
    /// Fail if the checkout's Cargo.lock would change
    #[arg(long)]
    pub locked: bool,
}

/// The two layouts of Intel's switchless settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ConfigBits {
    /// SDK 2.17.1 and earlier, and Teaclave
    #[value(name = "32")]
    Narrow = 32,
    /// SDK 2.18 and later
    #[value(name = "64")]
    Wide = 64,
}

/// Intel's two levels of hardening against load value injection.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Lvi {
    /// Fence loads, indirect branches and returns
    Load,
    /// Fence indirect branches and returns
    Cf,
}

impl Lvi {
    pub fn name(self) -> &'static str {
        match self {
            Lvi::Load => "load",
            Lvi::Cf => "cf",
        }
    }
}

#[derive(Debug, Args)]
pub struct Verify {
    /// An SGX quote, or an RA-TLS certificate in PEM or DER
    pub file: PathBuf,
    /// Intel's collateral, in the JSON of dcap-qvl [default: that in the certificate]
    #[arg(long, value_name = "JSON")]
    pub collateral: Option<PathBuf>,
    /// Verify as of this time, such as 2025-07-01T00:00:00Z [default: now]
    #[arg(long, value_name = "RFC3339", value_parser = time)]
    pub at: Option<SystemTime>,
    /// Require this MRENCLAVE [default: any enclave]
    #[arg(long, value_name = "HEX", value_parser = hash)]
    pub enclave: Option<[u8; 32]>,
    /// Require this MRSIGNER, together with --enclave or --product
    #[arg(long, value_name = "HEX", value_parser = hash)]
    pub signer: Option<[u8; 32]>,
    /// Require this product of the signer
    #[arg(long, value_name = "N", requires = "signer", conflicts_with = "enclave")]
    pub product: Option<u16>,
    /// Require this security version of the product, or a later one
    #[arg(
        long,
        value_name = "N",
        requires = "product",
        conflicts_with = "enclave",
        default_value_t = 0
    )]
    pub min_version: u16,
    /// Accept a platform with this status, such as SWHardeningNeeded; may be repeated
    #[arg(long, value_name = "STATUS", value_delimiter = ',', value_parser = status)]
    pub allow_status: Vec<TcbStatus>,
    /// Accept this advisory, such as INTEL-SA-00615, with such a status; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub allow_advisory: Vec<String>,
    /// Accept a debug enclave, whose memory the host can read
    #[arg(long)]
    pub allow_debug: bool,
    /// Accept the development authority, whose quotes anyone can make
    #[arg(long)]
    pub allow_insecure_development: bool,
    /// Accept a native enclave, which has no identity
    #[arg(long, conflicts_with_all = ["enclave", "signer"])]
    pub allow_insecure_native: bool,
}

fn time(text: &str) -> Result<SystemTime, String> {
    let time = chrono::DateTime::parse_from_rfc3339(text);
    time.map(SystemTime::from).map_err(|error| format!("{error}; write it as 2025-07-01T00:00:00Z"))
}

fn hash(text: &str) -> Result<[u8; 32], &'static str> {
    hex::FromHex::from_hex(text).map_err(|_| "it must have 64 hex digits")
}

fn status(text: &str) -> serde_json::Result<TcbStatus> {
    serde_json::from_value(text.into())
}
