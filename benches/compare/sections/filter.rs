//! Whether a filtered receive costs more when many messages have been passed over.
//!
//! One thread sends to its own domain, so the time is that of the receive and of nothing else.

use std::ops::Range;
use std::time::{Duration, Instant};

use bench_support::rounds::{alternate, Contender, Plan, Turn};
use fastsgx_untrusted::{initialize, Eid, Mid, Runtime, Worker};

use super::Findings;
use crate::contenders::combinations;
use crate::report::Figure;
use crate::Bench;

const FEW: u64 = 50;
/// Receives between two readings of the clock.
const GROUP: u64 = 32;
/// Receiving it passes over all that was sent before. Other mids are odd, or even and not zero.
const MARKER: Mid = Mid(0);

#[derive(Clone, Copy)]
enum Mids {
    /// The others share one mid, and the wanted messages another.
    Shared,
    /// Every message has its own.
    Distinct,
}

impl Mids {
    fn other(self, number: u64) -> Mid {
        match self {
            Self::Shared => Mid(1),
            Self::Distinct => Mid(2 * number as u32 + 1),
        }
    }

    /// Scattered among the others', so that an ordered index is not always met at its edge.
    fn wanted(self, number: u64) -> Mid {
        match self {
            Self::Shared => Mid(2),
            Self::Distinct => Mid(2 * (number * 7919 % 50_000) as u32 + 2),
        }
    }
}

/// Where the wanted message is when the receive starts.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Queue,
    Backlog,
}

pub fn run(bench: &Bench) -> Findings {
    let many = bench.size(50_000, 500);
    // Sending is off the clock, and takes several times as long as the part that is on it.
    let plan = Plan { turn: bench.plan.turn / 2, ..bench.plan };
    let mids = [(Mids::Shared, "one mid"), (Mids::Distinct, "distinct mids")];
    let places = [(Place::Queue, "fresh"), (Place::Backlog, "from the backlog")];

    println!(
        "  {:<34}{:>14}{:>14}{:>8}",
        "ns a receive",
        format!("behind {FEW}"),
        format!("behind {many}"),
        "ratio"
    );
    let mut figures = Vec::new();
    for ((mids, mids_name), (place, place_name)) in combinations(&mids, &places) {
        let [mut short, mut long] = [FEW, many].map(|others| Filtered::new(others, mids, place));
        let series = alternate(&plan, &mut [&mut short, &mut long]);
        short.check_others();
        long.check_others();

        let case = format!("{mids_name}, {place_name}");
        let ratio = series[1].over(&series[0]).median();
        let (short, long) = (series[0].nanos(), series[1].nanos());
        println!("  {case:<34}{short:>14.1}{long:>14.1}{ratio:>7.2}x");
        let what = format!("Filter, {case}: behind {many} over {FEW}");
        figures.push(Figure::ratio(what, ratio));
    }
    figures.into()
}

struct Filtered {
    worker: Worker,
    others: u64,
    mids: Mids,
    place: Place,
    next_number: u64,
    _runtime: Runtime,
}

impl Filtered {
    fn new(others: u64, mids: Mids, place: Place) -> Self {
        let (runtime, worker) = initialize([]).expect("initialize");
        let mut this = Self { worker, others, mids, place, next_number: 0, _runtime: runtime };
        this.send(0..others, |number| mids.other(number));
        this.pass_over_all();
        this
    }

    fn send(&mut self, numbers: Range<u64>, mid: impl Fn(u64) -> Mid) {
        for number in numbers {
            self.worker.try_send(Eid::HOST, mid(number), number).expect("try_send");
        }
    }

    fn pass_over_all(&mut self) {
        self.send(0..1, |_| MARKER);
        assert_eq!(self.worker.recv(None, MARKER).expect("recv").mid, MARKER);
    }

    fn time_group(&mut self) -> Duration {
        let (mids, first) = (self.mids, self.next_number);
        self.next_number += GROUP;
        self.send(first..self.next_number, |number| mids.wanted(number));
        if self.place == Place::Backlog {
            self.pass_over_all();
        }
        let start = Instant::now();
        for number in first..self.next_number {
            let mid = mids.wanted(number);
            let message = self.worker.recv(None, mid).expect("recv");
            assert_eq!((message.mid, message.value), (mid, number));
        }
        start.elapsed()
    }

    /// Checks that the others, and nothing else, are still there and in order.
    fn check_others(mut self) {
        let mut next = || self.worker.try_recv(None, None).expect("try_recv");
        let left = std::iter::from_fn(&mut next).map(|message| (message.mid, message.value));
        let sent = (0..self.others).map(|number| (self.mids.other(number), number));
        assert!(left.eq(sent), "the messages that were passed over changed");
    }
}

impl Contender for Filtered {
    fn turn(&mut self, count: u64) -> Turn {
        let groups = count.div_ceil(GROUP);
        Turn::new(groups * GROUP, (0..groups).map(|_| self.time_group()).sum())
    }
}
