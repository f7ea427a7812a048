//! The lock-free hashmap with one worker and with two, against the plain hashmap with one.

use std::num::NonZeroUsize;
use std::thread;
use std::time::{Duration, Instant};

use bench_support::cpus::Pinned;
use bench_support::rounds::{alternate, Contender, Turn};
use maps_driver::{Layout, Mix, Puts, Remote, Store, Workload};
use maps_enclave::maps::Capacity;
use maps_enclave::Structure;

use super::Findings;
use crate::report::Figure;
use crate::Bench;

struct Map {
    store: Remote,
    workload: Workload,
    mix: Mix,
}

impl Contender for Map {
    fn turn(&mut self, count: u64) -> Turn {
        let plan = self.workload.plan(self.mix, count as usize);
        let start = Instant::now();
        plan.iter().for_each(|operation| operation.run(&mut self.store).expect("a map failed"));
        self.store.settle().expect("a map lost puts");
        let elapsed = start.elapsed();
        // The workers fall asleep before the next contender starts.
        thread::sleep(Duration::from_millis(12));
        Turn::new(count, elapsed)
    }
}

pub fn run(bench: &Bench) -> Findings {
    let _confined = Pinned::to(&[bench.cpus.leader, bench.cpus.follower]);
    let keys = Capacity::new(bench.size(100_000, 50) as usize).expect("within the limit");
    let shared = |workers| Layout::SharedHashmap(NonZeroUsize::new(workers).expect("not zero"));
    let mut maps = [Layout::OneEnclave(Structure::Hashmap), shared(1), shared(2)].map(|layout| {
        let mut store = Remote::start(layout, keys, Puts::DoNotWait).expect("start");
        let workload = Workload::load(&mut store, keys).expect("a map failed");
        Map { store, workload, mix: Mix::EVEN }
    });
    let mut figures = Vec::new();
    for mix in Mix::ALL {
        maps.iter_mut().for_each(|map| map.mix = mix);
        let mut contenders = maps.each_mut().map(|map| map as &mut dyn Contender);
        let all = alternate(&bench.plan.for_many_threads(), &mut contenders);
        println!("  {mix:<8}{:>6.0} ns an operation on the plain hashmap", all[0].nanos());
        for (workers, series) in [("1 worker", &all[1]), ("2 workers", &all[2])] {
            let what = format!("Lock-free hashmap, {workers}, {mix}: speed over the plain one");
            figures.push(Figure::ratio(what, all[0].over(series).median()));
        }
    }
    for map in &mut maps {
        map.workload.verify(&mut map.store).expect("a map ended up wrong");
    }
    figures.into()
}
