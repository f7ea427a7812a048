//! The command line.

use std::num::NonZeroUsize;

use clap::builder::TypedValueParser;
use clap::{value_parser, Parser};
use maps_driver::Layout;
use maps_enclave::maps::Capacity;

/// Runs the FastSGX paper's evaluation: a hashmap and a treemap in one enclave and in two, then a
/// hashmap that several workers share.
///
/// The enclaves are native, so no SGX is needed. For signed ones, use
/// `cargo fastsgx run [--sim] -p maps-enclave --example maps`, which sets FASTSGX_IMAGES and SGX_MODE.
///
/// Progress goes to stderr and the table to stdout. The exit status is 1 if an answer is wrong or
/// the run fails, and 2 if the command line is wrong.
#[derive(Parser)]
pub struct Options {
    /// A twentieth of the keys and one round: a check, not a measurement
    #[arg(long)]
    quick: bool,
    /// Workers that share the last hashmap, at most as many as the image has threads
    #[arg(long, default_value = "2")]
    #[arg(value_parser = value_parser!(u8).range(1..=64).try_map(|n| NonZeroUsize::try_from(n as usize)))]
    pub workers: NonZeroUsize,
}

impl Options {
    /// The size of the map: the paper's, unless the run is quick.
    pub fn keys(&self, layout: Layout) -> Capacity {
        let keys = match layout {
            Layout::OneEnclave(_) | Layout::SharedHashmap(_) => 100_000,
            Layout::TwoEnclaves(_) | Layout::TwoEnclavesOneVisited(_) => 20_000,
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
