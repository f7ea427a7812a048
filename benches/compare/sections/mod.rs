//! The parts of the benchmark, which can be run by name.

mod buffer;
mod calls;
mod channels;
mod filter;
mod idle;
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

pub struct Section {
    pub name: &'static str,
    pub about: &'static str,
    /// Whether both its threads spin, and so need a CPU each.
    pub spins: bool,
    /// Called on a thread that is pinned to the leader's CPU.
    pub run: fn(&Bench) -> Findings,
}

/// The sections that give the chart a panel.
pub const CHARTED: [&str; 2] = [round_trip::SECTION.name, stream::SECTION.name];

/// In running order. Memory comes first, while the process has no freed pages to reuse.
pub static ALL: [Section; 10] = [
    memory::SECTION,
    round_trip::SECTION,
    stream::SECTION,
    token::SECTION,
    idle::SECTION,
    filter::SECTION,
    buffer::SECTION,
    calls::SECTION,
    pool::SECTION,
    channels::SECTION,
];
