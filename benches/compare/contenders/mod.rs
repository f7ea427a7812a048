//! FastSGX and its peers behind the same traits, and the settings that are tried.

pub mod channel;
pub mod fastsgx;
pub mod floor;
pub mod fortanix;
#[cfg(feature = "iceoryx2")]
mod iceoryx;
pub mod memcpy;
mod paper;
pub mod wait;

use self::channel::Channel;
use self::fortanix::Fortanix;
use self::paper::{EpochPort, HazardPort, NodeSource};
use self::wait::Wait;
use crate::field::{Entrant, Role};
use crate::work::Pattern;
use crate::Bench;

/// The capacities that a bounded queue is tried with.
pub const CAPACITIES: [usize; 6] = [1, 16, 256, 4096, 16_384, 65_536];

/// Every combination of two options.
pub fn combinations<A: Copy, B: Copy>(first: &[A], second: &[B]) -> Vec<(A, B)> {
    let with = |&a| second.iter().map(move |&b| (a, b));
    first.iter().flat_map(with).collect()
}

/// Each peer, at its best setting for this work.
pub fn peers(bench: &Bench, work: impl Pattern) -> Vec<Entrant> {
    let rings = combinations(&CAPACITIES, &Wait::ALL);
    let lists = combinations(&NodeSource::ALL, &Wait::SPINNING);

    let bounded = rings.iter().map(|&(capacity, wait)| {
        let link = || Channel::link(Some(capacity), wait);
        bench.linked(format!("{capacity} slots, {wait}"), work, link)
    });
    let unbounded =
        Wait::ALL.iter().map(|&wait| bench.linked(wait, work, || Channel::link(None, wait)));
    let fortanix = rings.iter().map(|&(capacity, wait)| {
        let link = || Fortanix::link(capacity, wait);
        bench.linked(format!("{capacity} slots, {wait}"), work, link)
    });
    let hazards = lists.iter().map(|&(source, wait)| {
        let link = || HazardPort::link(source, wait);
        bench.linked(format!("{source}, {wait}"), work, link)
    });
    let epochs = lists.iter().map(|&(source, wait)| {
        let link = || EpochPort::link(source, wait);
        bench.linked(format!("{source}, {wait}"), work, link)
    });

    vec![
        bench.enter("crossbeam-channel, bounded", Role::Peer, bounded),
        bench.enter("crossbeam-channel, unbounded", Role::Peer, unbounded),
        bench.enter("Fortanix ipc-queue", Role::Peer, fortanix),
        #[cfg(feature = "iceoryx2")]
        bench.enter("iceoryx2", Role::Peer, iceoryx::settings(bench, work)),
        bench.enter("paper's queue, haphazard", Role::Paper, hazards),
        bench.enter("paper's queue, crossbeam-epoch", Role::Paper, epochs),
    ]
}
