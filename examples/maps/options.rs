//! The command line.

use std::env;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::Path;

use fastsgx_untrusted::Mode;
use maps_driver::{Layout, Site};
use maps_enclave::maps::Capacity;

pub const USAGE: &str = "\
Runs the FastSGX paper's evaluation: a hashmap and a treemap in one enclave and in two, then a
hashmap that several workers share. By default the enclaves are native, so no SGX is needed.

Usage: cargo run --release --example maps -- [OPTIONS]
       cargo fastsgx run [--sim] -p maps-enclave --example maps -- [OPTIONS]

The second form runs signed enclaves: it sets FASTSGX_IMAGES to the folder of the image, and SGX_MODE.

Options:
      --quick      A twentieth of the keys and one round: a check, not a measurement
      --workers N  Workers that share the last hashmap, from 1 to 64, and at most as many as
                   the image has threads [default: 2]
  -h, --help       Print this text

Progress goes to stderr and the table to stdout. The exit status is 1 if an answer is wrong or
the run fails, and 2 if the command line is wrong.";

const MAX_WORKERS: usize = 64;
const DEFAULT_WORKERS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// What the command line asks for.
pub enum Command {
    Help,
    Run(Options),
}

pub struct Options {
    pub site: Site,
    quick: bool,
    pub workers: NonZeroUsize,
}

impl Command {
    /// Parses the arguments after the program's name, or says what is wrong with them.
    pub fn parse(args: impl Iterator<Item = OsString>) -> Result<Self, String> {
        let mut args = args.map(|arg| arg.to_string_lossy().into_owned());
        let mut options = Options { site: site()?, quick: false, workers: DEFAULT_WORKERS };
        while let Some(arg) = args.next() {
            match arg.as_str() {
                "-h" | "--help" => return Ok(Self::Help),
                "--quick" => options.quick = true,
                "--workers" => options.workers = workers(&args.next().unwrap_or_default())?,
                other => match other.strip_prefix("--workers=") {
                    Some(text) => options.workers = workers(text)?,
                    None => return Err(format!("unknown argument '{other}'")),
                },
            }
        }
        Ok(Self::Run(options))
    }
}

/// Signed if `cargo fastsgx run` has named a folder of images.
fn site() -> Result<Site, String> {
    let Some(folder) = env::var_os("FASTSGX_IMAGES") else { return Ok(Site::Native) };
    let image = Path::new(&folder).join("maps-enclave.signed.so");
    Ok(Site::Signed { image, mode: Mode::from_env()? })
}

fn workers(text: &str) -> Result<NonZeroUsize, String> {
    text.parse()
        .ok()
        .filter(|workers: &NonZeroUsize| workers.get() <= MAX_WORKERS)
        .ok_or_else(|| format!("--workers needs a number from 1 to {MAX_WORKERS}, got '{text}'"))
}

impl Options {
    /// The size of the map: the paper's, unless the run is quick.
    pub fn keys(&self, layout: Layout) -> Capacity {
        let keys = match layout {
            Layout::OneEnclave(_) | Layout::SharedHashmap(_) => 100_000,
            Layout::TwoEnclaves(_) => 20_000,
        };
        Capacity::new(if self.quick { keys / 20 } else { keys })
            .expect("the paper's maps are within the enclave's limit")
    }

    /// How many times each mix is run.
    pub fn rounds(&self) -> usize {
        if self.quick {
            1
        } else {
            3
        }
    }
}
