//! A request and its reply, against the floor and the peers.

use std::time::Instant;

use bench_support::rounds::{IdleCounts, Turn};
use bench_support::stats::Distribution;
use fastsgx_untrusted::Idle;

use super::Findings;
use crate::chart::Panel;
use crate::contenders::{floor::Floor, peers, wait::Wait};
use crate::field::{Outcome, Role};
use crate::report::{lead, print_table, Figure};
use crate::work::RoundTrip;
use crate::Bench;

pub fn run(bench: &Bench) -> Findings {
    let floors = Wait::TIGHT.map(|wait| bench.linked(wait, RoundTrip, || Floor::link(wait)));
    let mut entrants = vec![
        bench.enter("floor: one cache line each way", Role::Floor, floors),
        bench.fastsgx("FastSGX, spinning", Some(Idle::Spin), RoundTrip),
        bench.fastsgx("FastSGX", None, RoundTrip),
    ];
    entrants.extend(peers(bench, RoundTrip));
    let outcomes = bench.compare_and_sample(&mut entrants);
    let [floor, spinning, default, peers @ ..] = &outcomes[..] else {
        unreachable!("three entrants precede the peers")
    };

    print_table("ns a trip", &outcomes, spinning);
    println!("  p50 and p99 include {:.0} ns of reading the clock.", clock_cost());
    let idle = report_idling(default);
    let papers = peers.iter().filter(|peer| peer.role == Role::Paper);
    let figures = vec![
        Figure::ratio("Round trip, spinning: time over the floor", spinning.over(floor)),
        lead("Round trip, best peer", spinning, peers),
        lead("Round trip", spinning, papers),
        Figure::ratio(
            "Round trip, default idle policy: time over spinning",
            default.over(spinning),
        ),
        Figure::count("Round trip, default idle policy: sleeps and exits", idle as f64),
    ];
    Findings {
        figures,
        panel: Some(Panel::new("Round trip", "nanoseconds there and back", &outcomes, spinning)),
    }
}

/// Prints what was counted in the timed parts, and returns the sum of the sleeps and exits.
fn report_idling(outcome: &Outcome) -> u64 {
    let turns = &outcome.series.0;
    let sum = |count: fn(&Turn) -> u64| turns.iter().map(count).sum::<u64>();
    let (sleeps, exits) = (sum(|turn| turn.idle.sleeps), sum(|turn| turn.idle.exits));
    println!(
        "  Default idle policy: {sleeps} sleeps, {exits} exits in {} timed trips; none in {} of {} rounds.",
        sum(|turn| turn.count),
        turns.iter().filter(|turn| turn.idle == IdleCounts::default()).count(),
        turns.len(),
    );
    sleeps + exits
}

/// What a sample of no work at all comes to, in nanoseconds.
fn clock_cost() -> f64 {
    let empty = |_| Instant::now().elapsed().as_nanos() as f64;
    Distribution::from_iter((0..1000).map(empty)).median()
}
