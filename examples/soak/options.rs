//! The command line.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::scale::Scale;

pub const USAGE: &str = "\
Sends messages between workers that come and go in the host and in native enclaves, with mixed
filters, batches and buffers. It checks that each arrives once, in order and unchanged.

Usage: cargo run --release --example soak -- [OPTIONS]

Options:
      --messages N  How many to send; at least 262_144 times the scale
                    [default: 20_000_000 times the scale]
      --scale N     Multiplies the default limits, from 1 to 16. A run must reach them: 64 enclaves,
                    256 workers, a queue of 65,536 and a buffer of 1 MiB, each times N [default: 1]
      --seed N      Fixes the random choices, but not how threads interleave [default: 1]
      --patience N  Seconds without progress that count as a hang [default: 30]
      --inject KIND Makes one send go wrong, to show that the checks notice:
                    lose, double, reorder, mislabel or corrupt
  -h, --help        Print this text

Progress goes to stderr and the report to stdout. The exit status is 1 after any fault, and 2 if
the command line is wrong.";

const DEFAULT_MESSAGES: u64 = 20_000_000;
const MOST_MESSAGES: u64 = 10_000_000_000_000;

/// What the command line asks for.
pub enum Command {
    Help,
    Run(Options),
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub messages: u64,
    pub scale: Scale,
    pub seed: u64,
    pub patience: Duration,
    pub inject: Option<Injection>,
}

/// A mistake that a sender makes on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Injection {
    Lose,
    Double,
    Reorder,
    Mislabel,
    Corrupt,
}

impl Command {
    /// Parses the arguments after the program's name, or says what is wrong with them.
    pub fn parse(args: impl Iterator<Item = OsString>) -> Result<Self, String> {
        let mut args = args.map(|arg| arg.to_string_lossy().into_owned());
        let (mut messages, mut scale, mut seed, mut patience, mut inject) = (None, 1, 1, 30, None);
        while let Some(arg) = args.next() {
            let (flag, attached) = arg.split_once('=').map_or((&*arg, None), |(a, b)| (a, Some(b)));
            let mut value =
                || attached.map(str::to_owned).or_else(|| args.next()).unwrap_or_default();
            match flag {
                "-h" | "--help" => return Ok(Self::Help),
                "--messages" => messages = Some(value()),
                "--scale" => scale = number(flag, &value(), 1..=Scale::LARGEST)?,
                "--seed" => seed = number(flag, &value(), 0..=u64::MAX)?,
                "--patience" => patience = number(flag, &value(), 1..=86_400)?,
                "--inject" => inject = Some(injection(&value())?),
                _ => return Err(format!("unknown argument '{arg}'")),
            }
        }
        let default = DEFAULT_MESSAGES * scale;
        let scale = Scale::new(scale as usize);
        let messages = messages.map_or(Ok(default), |text| {
            number("--messages", &text, scale.fewest_messages()..=MOST_MESSAGES)
        })?;
        let patience = Duration::from_secs(patience);
        Ok(Self::Run(Options { messages, scale, seed, patience, inject }))
    }
}

fn number(flag: &str, text: &str, range: RangeInclusive<u64>) -> Result<u64, String> {
    text.replace('_', "").parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        format!("{flag} needs a number from {} to {}, got '{text}'", range.start(), range.end())
    })
}

fn injection(text: &str) -> Result<Injection, String> {
    Ok(match text {
        "lose" => Injection::Lose,
        "double" => Injection::Double,
        "reorder" => Injection::Reorder,
        "mislabel" => Injection::Mislabel,
        "corrupt" => Injection::Corrupt,
        _ => return Err(format!("--inject does not know the kind '{text}'")),
    })
}
