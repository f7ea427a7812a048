//! The parts of the benchmark, which can be run by name.

mod asynchronous;
mod buffer;
mod calls;
mod channels;
mod filter;
mod idle;
mod many;
mod maps;
mod memory;
mod pool;
mod round_trip;
mod stream;
mod token;

use crate::chart::Panel;
use crate::report::Figure;
use crate::Bench;

/// What a section adds to the summary and to the chart.
pub struct Findings {
    pub figures: Vec<Figure>,
    pub panel: Option<Panel>,
}

impl From<Vec<Figure>> for Findings {
    fn from(figures: Vec<Figure>) -> Self {
        Self { figures, panel: None }
    }
}

// In running order. Memory comes first, while the process has no freed pages to reuse.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Section {
    /// resident memory at the start and over 100 million messages; heap allocations
    Memory,
    /// one word there and back, spinning and with the default idle policy
    RoundTrip,
    /// words one way, one a call and in batches
    Stream,
    /// words from 4 senders to 1 receiver and from 2 to 2, unpinned within the two CPUs
    Many,
    /// a token going round five domains, unpinned within the two CPUs
    Token,
    /// the CPU that eight waiting workers use
    Idle,
    /// a filtered receive behind 50,000 other messages, and behind 50
    Filter,
    /// 32 KiB there and back, copied in and out on each side
    Buffer,
    /// calls with word-sized arguments, one at a time and 32 in flight
    Calls,
    /// an async call beside 20,000 open ones, and alone
    Async,
    /// bursts of calls with pauses: a pool of 1 to 8 workers against fixed numbers
    Pool,
    /// the lock-free hashmap against the plain one, unpinned within the two CPUs
    Maps,
    /// attested channels: a round trip, a stream and a handshake
    Channels,
}

impl Section {
    /// Whether both its threads spin, and so need a CPU each.
    pub fn spins(self) -> bool {
        !matches!(
            self,
            Self::Memory
                | Self::Maps
                | Self::Many
                | Self::Token
                | Self::Idle
                | Self::Filter
                | Self::Pool
        )
    }

    /// Called on a thread that is pinned to the leader's CPU.
    pub fn run(self, bench: &Bench) -> Findings {
        match self {
            Self::Memory => memory::run(bench),
            Self::RoundTrip => round_trip::run(bench),
            Self::Stream => stream::run(bench),
            Self::Many => many::run(bench),
            Self::Token => token::run(bench),
            Self::Idle => idle::run(bench),
            Self::Filter => filter::run(bench),
            Self::Buffer => buffer::run(bench),
            Self::Calls => calls::run(bench),
            Self::Async => asynchronous::run(bench),
            Self::Pool => pool::run(bench),
            Self::Maps => maps::run(bench),
            Self::Channels => channels::run(bench),
        }
    }
}
