//! A token going round more domains than there are cores, so that workers must give way.

use std::thread;
use std::time::{Duration, Instant};

use bench_support::cpus::Pinned;
use bench_support::rounds::{Contender, Turn};
use bench_support::tuning::Setting;
use fastsgx_untrusted::{initialize, Eid, Enclave, Error, Mid, Worker};

use super::Findings;
use crate::contenders::channel;
use crate::field::Role;
use crate::report::{print_table, Figure};
use crate::work::Packet;
use crate::Bench;

/// The host and four enclaves.
const DOMAINS: u32 = 5;
const TOKEN: Mid = Mid(1);

pub fn run(bench: &Bench) -> Findings {
    let _confined = Pinned::to(&[bench.cpus.leader, bench.cpus.follower]);
    let channels = [Some(0), Some(1), Some(256), None].map(|capacity| {
        let label = capacity.map_or("unbounded".into(), |slots| format!("{slots} slots"));
        Setting::new(&bench.plan, label, || Laps { lap: channel_ring(capacity), value: 0 })
    });
    let domains = Setting::new(&bench.plan, "default", || Laps { lap: domain_ring(), value: 0 });
    let outcomes = bench.compare(&mut [
        bench.enter("crossbeam-channel, blocking", Role::Peer, channels),
        bench.enter("FastSGX", Role::FastSgx, [domains]),
    ]);
    let (channels, domains) = (&outcomes[0], &outcomes[1]);
    print_table("ns a lap", &outcomes, channels);
    let what = "Token round five domains: time over crossbeam-channel";
    vec![Figure::ratio(what, domains.over(channels))].into()
}

fn token(from: u32, value: u64) -> Packet {
    Packet { from, mid: TOKEN.0, value }
}

/// Laps round stations that each add one to the token and pass it on.
struct Laps<L> {
    /// Sends the token to the first station, and receives it from the last.
    lap: L,
    value: u64,
}

impl<L: FnMut(u64) -> Packet> Laps<L> {
    fn time(&mut self, laps: u64) -> Duration {
        let (start, last) = (Instant::now(), DOMAINS - 1);
        for _ in 0..laps {
            let returned = (self.lap)(self.value);
            self.value += u64::from(last);
            returned.must_be(token(last, self.value));
        }
        start.elapsed()
    }
}

impl<L: FnMut(u64) -> Packet> Contender for Laps<L> {
    fn turn(&mut self, count: u64) -> Turn {
        self.time(count.div_ceil(8));
        let elapsed = self.time(count);
        // The stations fall asleep before the next contender starts.
        thread::sleep(Duration::from_millis(2));
        Turn::new(count, elapsed)
    }
}

fn domain_ring() -> impl FnMut(u64) -> Packet {
    fn station(worker: &mut Worker) -> Result<(), Error> {
        let next = Eid((worker.eid().0 + 1) % DOMAINS);
        loop {
            let token = worker.recv(None, None)?;
            worker.send(next, token.mid, token.value + 1)?;
        }
    }
    let enclaves = (1..DOMAINS).map(|_| Enclave::native(station));
    let (runtime, mut main) = initialize(enclaves).expect("initialize");
    for eid in 1..DOMAINS {
        runtime.new_worker(Eid(eid)).expect("new_worker");
    }
    move |value| {
        let _runs_as_long_as_the_ring = &runtime;
        main.send(Eid(1), TOKEN, value).expect("send");
        Packet::from(&main.recv(None, None).expect("recv"))
    }
}

/// Dropping the ring closes its first channel, which ends each station in turn.
fn channel_ring(capacity: Option<usize>) -> impl FnMut(u64) -> Packet {
    let (first, mut last) = channel::open(capacity);
    for station in 1..DOMAINS {
        let (next, receiver) = channel::open(capacity);
        let incoming = std::mem::replace(&mut last, receiver);
        thread::spawn(move || {
            for Packet { value, .. } in incoming {
                next.send(token(station, value + 1)).expect("the ring broke");
            }
        });
    }
    move |value| {
        first.send(token(0, value)).expect("the ring broke");
        last.recv().expect("the ring broke")
    }
}
