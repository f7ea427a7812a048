//! Messages one way, singly and in batches, against the peers.

use fastsgx_untrusted::Idle;

use super::Findings;
use crate::chart::Panel;
use crate::contenders::{combinations, fortanix::Fortanix, peers, wait::Wait, CAPACITIES};
use crate::field::Role;
use crate::report::{lead, print_table};
use crate::work::{Batches, Stream};
use crate::Bench;

const BATCH: usize = 256;

pub fn run(bench: &Bench) -> Findings {
    // No other peer has a call that sends several messages.
    let rings = combinations(&CAPACITIES, &Wait::SPINNING);
    let fortanix = rings.into_iter().map(|(capacity, wait)| {
        let label = format!("{capacity} slots, {wait}, {BATCH} a call");
        bench.linked(label, Batches(BATCH), || Fortanix::link(capacity, wait))
    });
    let mut entrants = vec![
        bench.fastsgx("FastSGX, batched", None, Batches(BATCH)),
        bench.fastsgx("FastSGX, spinning", Some(Idle::Spin), Stream),
        bench.fastsgx("FastSGX", None, Stream),
        bench.enter("Fortanix ipc-queue, batched", Role::Peer, fortanix),
    ];
    entrants.extend(peers(bench, Stream));
    let outcomes = bench.compare(&mut entrants);
    let [batched, _, single, batched_peer, peers @ ..] = &outcomes[..] else {
        unreachable!("four entrants precede the peers")
    };

    print_table("ns a message", &outcomes, single);
    let figures = vec![
        lead("Stream, one a call", single, peers),
        lead("Stream, batched", batched, peers.iter().chain([batched_peer])),
    ];
    Findings {
        figures,
        panel: Some(Panel::new("Stream", "nanoseconds a message, one way", &outcomes, single)),
    }
}
