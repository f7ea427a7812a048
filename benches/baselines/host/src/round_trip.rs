//! One word there and back.

use std::ops::Range;

use bench_support::figures::Figure;
use bench_support::rounds::{alternate, Contender};
use bench_support::tuning::{winner, Setting};
use fastsgx_untrusted::{initialize, Eid, Enclave, Runtime, Worker};
use ping_pong_enclave::{start_routine, PING, PONG};

use crate::intel::{Crossing, IntelEnclave};
use crate::player::{Counted, Counts, Job, Placement, Player, Tally};
use crate::report::{print_idle_load, ratio, ratio_cell, served, ECALL, SWITCHLESS};
use crate::Bench;

const ENCLAVE: Eid = Eid(1);

/// Something that answers a number with its successor.
trait Ping: Counted {
    fn ping(&mut self, number: u64) -> u64;
}

impl Ping for IntelEnclave {
    #[inline(always)]
    fn ping(&mut self, number: u64) -> u64 {
        self.ask(self.calls.ping, number)
    }
}

/// The ping_pong example's enclave, with the default configuration.
struct FastSgx {
    host: Worker,
    runtime: Runtime,
}

impl FastSgx {
    fn start(enclave: &Enclave) -> Self {
        let (runtime, host) = initialize([enclave.clone()]).expect("initialize");
        runtime.new_worker(ENCLAVE).expect("new_worker");
        Self { host, runtime }
    }
}

impl Counted for FastSgx {
    fn counts(&self) -> Counts {
        let exits = self.runtime.counters(ENCLAVE).expect("counters").exits;
        Counts { exits, ..Counts::default() }
    }
}

impl Ping for FastSgx {
    #[inline(always)]
    fn ping(&mut self, number: u64) -> u64 {
        self.host.send(ENCLAVE, PING, number).expect("send");
        self.host.recv(ENCLAVE, PONG).expect("recv").value
    }
}

/// Pings with numbers that it never uses twice.
struct Pinger<P> {
    peer: P,
    next: u64,
}

impl<P: Ping> Counted for Pinger<P> {
    fn counts(&self) -> Counts {
        self.peer.counts()
    }
}

impl<P: Ping> Job for Pinger<P> {
    type Batch = Range<u64>;

    fn plan(&mut self, count: u64) -> Range<u64> {
        self.next += count;
        self.next - count..self.next
    }

    fn run(&mut self, numbers: &Range<u64>) {
        for number in numbers.clone() {
            assert!(self.peer.ping(number) == number + 1, "a ping got the wrong answer");
        }
    }
}

fn setting<P: Ping + 'static>(
    bench: &Bench,
    label: impl ToString,
    start: impl Fn() -> P,
) -> (Tally, Setting) {
    let tally = Tally::default();
    let pinger = || Pinger { peer: start(), next: 0 };
    let player = || Player::new(bench, Placement::Pinned, tally.clone(), pinger);
    let setting = Setting::new(&bench.plan, label, player);
    (tally, setting)
}

/// The best of Intel's settings, without the counts from tuning.
fn best_of(bench: &Bench, crossings: &[Crossing]) -> (Tally, Setting) {
    let settings = crossings.iter().map(|&crossing| {
        setting(bench, crossing, || IntelEnclave::create(&bench.kit, crossing, 0))
    });
    let (tally, setting) = winner(&bench.plan, settings);
    tally.take();
    (tally, setting)
}

pub fn run(bench: &Bench) -> Vec<Figure> {
    let mode = bench.kit.mode;
    println!("\nRound trip ({mode})");
    let signed = Enclave::signed(bench.kit.image("ping-pong-enclave")).mode(mode);
    let native = Enclave::native(start_routine);
    let fastsgx = |enclave| setting(bench, "default idle policy", || FastSgx::start(enclave));
    let names = ["FastSGX, signed", "FastSGX, native", ECALL, SWITCHLESS];
    let mut entrants = [
        fastsgx(&signed),
        fastsgx(&native),
        best_of(bench, &Crossing::ECALLS),
        best_of(bench, &Crossing::switchless(bench, 1)),
    ];
    let mut contenders = entrants.each_mut().map(|(_, setting)| setting as &mut dyn Contender);
    let all = alternate(&bench.plan, &mut contenders);

    println!("  {:<18}{:>10}  {:<22}setting", "", "ns a trip", "over signed FastSGX");
    for ((name, (_, setting)), series) in names.iter().zip(&entrants).zip(&all) {
        let over = ratio_cell(series, &all[0]);
        println!("  {name:<18}{:>10.0}  {over:<22}{}", series.nanos(), setting.label);
    }
    let [(signed_tally, signed_setting), _, _, (switchless_tally, _)] = &mut entrants;
    println!("  Intel's workers: {}.", served(SWITCHLESS, switchless_tally.get()));
    print_idle_load(bench);

    let pings = if bench.quick { 1_000 } else { 1_000_000 };
    signed_tally.take();
    signed_setting.turn(pings);
    let exits = signed_tally.get().exits as f64;

    let [signed, native, ecall, switchless] = &all[..] else { unreachable!("there are four") };
    vec![
        Figure::ratio("Round trip: speed over switchless", ratio(switchless, signed)),
        Figure::ratio("Round trip: speed over ECALL", ratio(ecall, signed)),
        Figure::ratio("Round trip: time over native", ratio(signed, native)),
        Figure::count(format!("Exits in {pings} pings, default idle policy"), exits),
    ]
}
